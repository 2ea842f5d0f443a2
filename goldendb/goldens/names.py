"""The names of cases: what `mv OLD NEW` means, and which names one case may have had."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from os.path import lexists, relpath
from pathlib import Path

from goldendb.formats import SUFFIXES
from goldendb.model.errors import UsageError
from goldendb.model.hints import command
from goldendb.project import name_from

_WITH_VARIANT = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))(\[.*\])")


def new_names(root: Path, paths: Mapping[str, str], old: str, new: str) -> dict[str, tuple[str, str]]:
    """The new name and file of each case that `old` means, given all the cases' files by name.

    Both are read from the working directory, or failing that as goldendb prints them, from the project's root.
    """
    source, heir = _from_root(root, old, paths), _from_root(root, new)
    if not any(_is_within(name, source) for name in paths):
        source, heir = old.rstrip("/"), new.rstrip("/")
    if not (names := sorted(name for name in paths if _is_within(name, source))):
        raise UsageError(f"no current or former case is in {old}. See: {command('prune')}")
    is_file = any(paths[name].partition("::")[0] == source for name in names)
    if is_file and (root / heir).is_dir():
        heir = posixpath.normpath(f"{heir}/{posixpath.basename(source)}")
    if source in paths and source != heir != file_of(
        heir
    ):  # the case that has its file's name, and not the variants
        return {source: (heir, file_of(heir))}
    if not is_file and _has_moved_into(root, {paths[name] for name in names}, source, heir):
        heir = posixpath.normpath(f"{heir}/{posixpath.basename(source)}")
    if _is_within(heir, source) and (heir == source or any(_is_within(name, heir) for name in paths)):
        raise UsageError(f"{old} cannot be moved onto itself")
    if is_file and source.endswith(SUFFIXES) and not file_of(heir).endswith(SUFFIXES):
        raise UsageError(f"{new} is not the name of a case file. Case files end in {', '.join(SUFFIXES)}")
    if file_of(heir) != heir and names != [source]:
        raise UsageError(f"{old} has several variants, but {new} names only one. Move them one by one")

    def moved(text: str) -> str:
        return (heir + text.removeprefix(source)).removeprefix("./")

    return {
        name: (moved(name), file_of(moved(paths[name]) if _is_within(paths[name], source) else heir))
        for name in names
    }


def _has_moved_into(root: Path, files: Iterable[str], folder: str, new: str) -> bool:
    """As `git mv` moves a folder into one that exists."""
    rests = [file.partition("::")[0].removeprefix(f"{folder}/") for file in files]
    inside, instead = (
        any((root / place / rest).is_file() for rest in rests)
        for place in (f"{new}/{posixpath.basename(folder)}", new)
    )
    return inside and not instead


def relatives(name: str, others: Iterable[str]) -> list[str]:
    """Those of a file's names that spell other params than this one and contradict none, the nearest first."""
    own, keys = params_of(name), keys_of(name)

    def is_related(other: str) -> bool:
        theirs, shared = params_of(other), keys & keys_of(other)
        is_other_spelling = (
            keys != keys_of(other) and len(own & theirs) == len(shared) and are_params(name, other)
        )
        return is_other_spelling or theirs < own or theirs > own

    return sorted(filter(is_related, others), key=lambda other: (len(params_of(other) ^ own), other))


def are_params(*names: str) -> bool:
    """The variants of upstream's formats are not, and may differ in more than their launches show."""
    return all("=" in param for name in names for param in params_of(name))


def is_same_case(
    name: str, fixed: Mapping[str, str], other: str, other_fixed: Mapping[str, str]
) -> bool | None:
    """Whether two relatives agree in the params that only one of them spells. None if the other lacks one."""
    answers = {
        None if (found := theirs.get(key)) is None else found == value
        for one, another, theirs in ((name, other, other_fixed), (other, name, fixed))
        for key, _, value in (param.partition("=") for param in params_of(one) - params_of(another))
    }
    return False if False in answers else None if None in answers else True


@lru_cache(maxsize=1 << 14)
def params_of(name: str) -> frozenset[str]:
    variant = name.removeprefix(file_of(name))[1:-1]
    return frozenset(re.split(r",(?=\w+=)", variant)) - {""}


@lru_cache(maxsize=1 << 14)
def keys_of(name: str) -> frozenset[str]:
    return frozenset(param.partition("=")[0] for param in params_of(name))


def _is_within(name: str, place: str) -> bool:
    return name == place or name.startswith((f"{place}/", f"{place}[", f"{place}::"))


def file_of(name: str) -> str:
    return match[1] if (match := _WITH_VARIANT.fullmatch(name)) else name


def file_is_gone(root: Path, path: str) -> bool:
    """A case that was made in Python has a file only if a test made it."""
    file, in_python, _ = path.partition("::")
    return file.endswith(".py" if in_python else SUFFIXES) and not lexists(root / file)


def _from_root(root: Path, text: str, known: Iterable[str] = ()) -> str:
    """A link into the project is followed, unless a `known` name goes through it."""
    file = file_of(text).partition("::")[0]
    literal = Path(relpath(file or ".", root)).as_posix()
    is_known = any(_is_within(name, literal) for name in known)
    return (literal if is_known else name_from(root, file)) + text.removeprefix(file)
