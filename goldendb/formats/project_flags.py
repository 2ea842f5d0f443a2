"""Gives a CUDA source the flags that the project's own build compiles it with."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary, proxy

from goldendb.compilers.command_lines import case_options
from goldendb.compilers.nvcc_options import Role, escaped, parse
from goldendb.formats.compile_commands import (
    Command,
    Commands,
    is_left_over,
    is_outdated_copy,
    newer_input,
    read_commands,
)
from goldendb.formats.includes import includes
from goldendb.formats.sources import BUILD_FOLDER, Sources, is_within
from goldendb.model.errors import CaseError
from goldendb.model.text import FEW, listed

# All that sets a shared library's command apart from a static one's.
_OF_LIBRARY_KIND = re.compile(r"-Xcompiler=-fPI[CE]|-D\w+_EXPORTS")


@dataclass(frozen=True)
class Flags:
    options: tuple[str, ...] = ()  # a word each, with absolute paths
    origin: str = ""  # the listed source that they are for, from the project's root
    target: str = ""
    doubt: str = ""  # why they may not be the ones that are meant
    places: dict[str, str] = field(default_factory=dict)  # as in `Kernel`


def flags_for(source: Path, sources: Sources, target: str = "", usual_target: str = "") -> Flags:
    """Among several commands for the source, `target` must name one, and `usual_target` may."""
    if not sources.tree.compile_commands:
        return Flags()
    if sources not in _batches:
        _batches[sources] = _Chooser(proxy(sources))
    try:
        return _batches[sources].flags(sources.locate(source), target, usual_target)
    except CaseError as error:
        raise CaseError(f"{_batches[sources].name}: {error}") from None


class _Chooser:
    """It serves one batch, as its `Sources` does."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self._path = sources, sources.tree.compile_commands
        self.name = self._from_root(self._path) if is_within(self._path, sources.top) else self._path
        self._options: dict[Command, tuple[list[str], set[str]]] = {}  # with the options files that they need
        self._chosen: dict[tuple[str, str, str], tuple[Command | None, str, str]] = {}

    @cached_property
    def _commands(self) -> Commands | CaseError:
        real = self._sources.resolve(self._path).path
        try:
            if is_outdated_copy(self._path, self._sources.build_folder):
                raise CaseError(
                    "it is an old copy of the one in "
                    f"{self._sources.build_folder}. Set `compile_commands` to "
                    "that one"
                )
            if is_left_over(self._path, self._sources.build_folder, self._sources.top):
                raise CaseError(
                    "the last configure step did not write it. Configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
                )
            return read_commands(str(self._sources.file_for(Path(self._path))), posixpath.dirname(real))
        except CaseError as error:
            return error

    def flags(self, source: str, target: str, usual_target: str) -> Flags:
        if isinstance(commands := self._commands, CaseError):
            raise commands
        if (key := (source, target, usual_target)) not in self._chosen:
            self._chosen[key] = self._choose(commands, *key)
        command, origin, doubt = self._chosen[key]
        self._sources.options_files.add(self._path)
        if not command:
            return Flags(doubt=doubt)
        self._sources.options_files.update(self._options_of(command)[1])
        options = tuple(self._in_build_folder(word, source) for word in self._options_of(command)[0])
        target = next(iter(command.targets), "")
        return Flags(options, self._from_root(origin), target, doubt, self._places(command, origin, options))

    def _choose(
        self, commands: Commands, source: str, target: str, usual_target: str
    ) -> tuple[Command | None, str, str]:
        sources, name = self._sources, self._from_root(source)
        real = posixpath.join(sources.resolve(posixpath.dirname(source)).path, posixpath.basename(source))
        own = [path for path in (real, sources.resolve(source).path) if path in commands.by_source][:1]
        alike = own or self._relatives(commands, real)
        if changed := newer_input(self._path, sources.build_folder, sources.top, (alike or [real])[0]):
            raise CaseError(f"it is older than {self._from_root(changed)}. Configure the project again")
        found = [(command, path) for path in alike for command in commands.by_source[path]]
        if target and not any(target in command.targets for command, _ in found):
            known = listed(dict.fromkeys(c.targets[0] for c, _ in found if c.targets), FEW, target) or "none"
            raise CaseError(
                f"`flags_from` is neither a file nor a target of {name}, whose targets are: {known}"
            )
        if not found:
            return None, "", f"{name} has none of the project's flags, since {self.name} lists no CUDA source"
        if wanted := target or usual_target:
            found = [pair for pair in found if wanted in pair[0].targets] or found
        command, path = found[0]
        if not (others := next(filter(None, (self._differences(command, c) for c, _ in found[1:])), None)):
            return command, path, ""
        if own:
            doubt = f"{self.name} has {len(found)} commands for {name}, and the first is used"
            choices = listed(list(dict.fromkeys(c.targets[0] for c, _ in found if c.targets)))
        else:
            doubt = f"{name} is not in {self.name}, and has the flags of {self._from_root(path)}"
            choices = "a source"
        remedy = f"Set `flags_from` to choose{f' ({choices})' * bool(choices)}"
        return command, path, f"{doubt}. Another differs in {listed(others)}. {remedy}"

    def _relatives(self, commands: Commands, source: str) -> list[str]:
        """Of a file that is not listed: the sources that it includes, that include it, or that lie nearest."""
        sources = self._sources
        area = sources.top if is_within(source, sources.top) else posixpath.commonpath([source, sources.top])
        ours = [path for path in commands.by_source if is_within(path, area)]
        if not ours:
            example = next((f", such as {path}" for path in commands.by_source), "")
            raise CaseError(f"it lists only the sources of another checkout{example}. Configure this one")
        if included := [
            path for name in self._includes(source) for path in ours if _may_mean(name, source, path)
        ]:
            return included
        cuda = [path for path in commands.cuda_sources if is_within(path, area)]
        users = [path for path in cuda if any(_may_mean(name, path, source) for name in self._includes(path))]
        ranks = {
            path: (len(posixpath.commonpath([path, source])), Path(path).stem == Path(source).stem)
            for path in users or cuda
        }
        best = max(ranks.values(), default=None)
        return sorted(path for path, rank in ranks.items() if rank == best)

    def _includes(self, path: str) -> list[str]:
        is_there = self._sources.resolve(path).kind == "file"
        return includes(self._sources.read(path)) if is_there else []

    def _options_of(self, command: Command) -> tuple[list[str], set[str]]:
        if command not in self._options:
            files = set()

            def read(name: str) -> str:
                files.add(path := self._sources.locate(name))
                if self._sources.resolve(path).kind != "file":
                    raise CaseError(f"its options file {path} is missing. Configure the project again")
                return self._sources.read(path).text

            self._options[command] = case_options(command.words, command.directory, read), files
        return self._options[command]

    def _differences(self, first: Command, second: Command) -> list[str]:
        words = set(self._options_of(first)[0]) ^ set(self._options_of(second)[0])
        return sorted(word for word in words if not _OF_LIBRARY_KIND.fullmatch(word))

    def _in_build_folder(self, word: str, source: str) -> str:
        """A generated header has one name in a kernel, wherever the project is built."""
        sources, (given,) = self._sources, parse([word])
        build = sources.build_folder
        if given.role is not Role.HEADERS or not build or is_within(sources.resolve(source).path, build):
            return word
        if posixpath.isabs(path := given.values[0]):
            for form in (path, sources.resolve(path).path):
                if is_within(form, build):
                    alias = posixpath.join(sources.root, BUILD_FOLDER) + form.removeprefix(build)
                    return word.removesuffix(given.value) + escaped(alias)
        return word

    def _places(self, command: Command, source: str, options: tuple[str, ...]) -> dict[str, str]:
        """The build system may have reached the checkout through a link, and then spells it that way."""
        top, build = self._sources.top, self._sources.build_folder
        names = {
            top: "<checkout>",
            posixpath.normpath(command.file).removesuffix(source.removeprefix(top)): "<checkout>",
        }
        if build and not is_within(source, build):
            within = self._sources.resolve(command.directory).path.removeprefix(build)
            names |= dict.fromkeys([build, command.directory.removesuffix(within)], "<build>")
        kept = [each.words[0] for each in parse(options) if each.role is not Role.HEADERS]
        return {path: name for path, name in names.items() if len(path) > 1 and any(path in w for w in kept)}

    def _from_root(self, path: str) -> str:
        build = self._sources.build_folder
        is_generated = build and is_within(path, build) and not is_within(build, self._sources.top)
        return path if is_generated else os.path.relpath(path, self._sources.root)


_batches = WeakKeyDictionary[Sources, _Chooser]()


def _may_mean(name: str, including: str, path: str) -> bool:
    """Whether an `#include` of that name could lead to the path, by some include folder."""
    if not path.endswith(name.rpartition("/")[2]):  # as for nearly all
        return False
    return path.endswith(f"/{name}") or path == posixpath.normpath(f"{posixpath.dirname(including)}/{name}")
