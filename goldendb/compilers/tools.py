"""The programs and libraries that compile, each known by its content, and what all their builds share."""

import fcntl
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from goldendb.compilers.probes import Answers, answers_to, digest_of, file_digest, version_of, writable_cache
from goldendb.compilers.trace import Argument, Trace, why_untraced
from goldendb.model.errors import Outdated, Unsupported

# Left out of a compiler's name, or each update of the system would be blamed on it. Builds still depend on them.
_RUNTIME = re.compile(r"ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|zstd|tinfo)[.-]|(d?a|ba)?sh$")
_TRIAL_SECONDS = 20.0


def short_digest(files: Iterable[str | Path]) -> str:
    """For a toolchain's name. It is independent of where the files are."""
    own = (str(file) for file in files if not _RUNTIME.match(os.path.basename(file)))
    return "#" + digest_of(sorted(set(map(file_digest, own))))[:8]


class _Mark(NamedTuple):
    """Says how an entry of the user's cache was made."""

    batch: str
    files: dict[str, list[int]]  # the size and time of each
    answers: Answers
    is_whole: bool
    is_steady: bool

    def is_intact(self, folder: Path) -> bool:
        with suppress(OSError):
            return self.is_steady and _sizes_and_times(folder, self.files) == self.files
        return False


@lru_cache(maxsize=1)
def _checked_marks(_batch: str) -> dict[Path, _Mark]:
    """A process checks each entry once a batch, as that takes a thousand probes."""
    return {}


@dataclass(frozen=True)
class UserCache:
    """Files that many builds need, such as precompiled headers, as one batch may use them."""

    batch: str = field(default_factory=lambda: secrets.token_hex(8))
    rebuild: bool = False  # only what this batch made counts

    def entry(self, key: Sequence[object], make: Callable[[Path, Trace], None], user: Trace | None) -> Path:
        """The folder that `make` fills, once more whenever something that it read has changed."""
        folder, checked = writable_cache("entries") / digest_of(key)[:32], _checked_marks(self.batch)
        mark = (
            checked[folder]
            if folder in checked and checked[folder].is_intact(folder)
            else self._valid_mark(folder)
        )
        if not mark:
            folder.mkdir(exist_ok=True)
            with (folder / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                mark = self._valid_mark(folder) or self._make(folder, make)
        checked[folder] = mark
        if user:
            # Another process may make it again while it is in use.
            user.rely_on(mark.answers, folder, partial(mark.is_intact, folder))
            user.is_whole &= mark.is_whole
        return folder

    def check_again(self) -> None:
        _checked_marks(self.batch).clear()

    def _valid_mark(self, folder: Path) -> _Mark | None:
        with suppress(OSError, ValueError, TypeError):
            mark = _Mark(*json.loads((folder / "mark").read_bytes()))
            may_use = mark.batch == self.batch or (mark.is_whole and not self.rebuild)
            if may_use and mark.is_intact(folder) and answers_to(mark.answers) == mark.answers:
                return mark
        return None

    def _make(self, folder: Path, make: Callable[[Path, Trace], None]) -> _Mark:
        """Each file is replaced in one step, since other processes may be using the old one."""
        shutil.rmtree(draft := folder / "draft", ignore_errors=True)
        draft.mkdir()
        trace = Trace(draft)
        trace.rely_on({}, folder)
        make(draft, trace)
        (draft / "trace").unlink()
        files, answers = _sizes_and_times(draft, os.listdir(draft)), trace.answers()
        mark = _Mark(self.batch, files, answers, trace.is_whole, trace.is_steady)
        (draft / "mark").write_text(json.dumps(mark))
        for name in (*files, "mark"):
            (draft / name).replace(folder / name)
        return mark


def _sizes_and_times(folder: Path, names: Iterable[str]) -> dict[str, list[int]]:
    return {name: [(status := (folder / name).stat()).st_size, status.st_mtime_ns] for name in names}


class Survey(NamedTuple):
    outputs: list[str]  # of each question
    digest: str  # of all the programs that answered
    is_traced: bool


class Trial(NamedTuple):
    """A compile that a survey only watches. A compiler under test may fail it, or hang."""

    arguments: Sequence[str]
    file: str
    text: str

    def watch(self, command: Sequence[str], folder: Path, trace: Trace) -> None:
        (folder / self.file).write_text(self.text)
        try:
            trace.run([*command, *self.arguments], folder, {}, preload=trace.is_whole, timeout=_TRIAL_SECONDS)
        except subprocess.TimeoutExpired:
            trace.is_whole = False


class Program(ABC):
    """A compiler that runs in processes of its own."""

    def __init__(self, command: Sequence[str], cache: UserCache, remedy: str) -> None:
        self.command, self._cache, self._remedy = tuple(command), cache, remedy

    def survey(self, *questions: Sequence[str], trial: Trial | None = None) -> Survey:
        """Runs it with each list of arguments. One may compile `probe.cpp`, so that all its parts are seen."""

        def ask(folder: Path, trace: Trace, preload: bool) -> list[subprocess.CompletedProcess[str]]:
            (folder / "probe.cpp").write_text('#include "witness.h"\n')
            (folder / "witness.h").write_text("")
            return [
                trace.run([*self.command, *words], folder, {}, "/witness.h" * ("probe.cpp" in words), preload)
                for words in questions
            ]

        def make(folder: Path, trace: Trace) -> None:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                results = ask(Path(scratch), trace, preload=True)
                if any(result.returncode for result in results):  # it may not tolerate a preloaded library
                    results = ask(Path(scratch), trace, preload=False)
                if trial:
                    trial.watch(self.command, Path(scratch), trace)
            if failed := next((result for result in results if result.returncode), None):
                raise self._broken(failed.stdout.strip()[-300:])
            trace.is_whole &= bool(trace.programs())
            digest = short_digest({self.command[0], *trace.programs()})
            survey = Survey([result.stdout for result in results], digest, trace.is_whole)
            (folder / "survey").write_text(json.dumps(survey))

        try:
            entry = self._cache.entry(["survey", self.command, questions, *[trial] * bool(trial)], make, None)
        except OSError as error:
            raise self._broken(str(error)) from None
        return Survey(*json.loads((entry / "survey").read_bytes()))

    def _broken(self, cause: str) -> Unsupported:
        return Unsupported(
            f"{shlex.join(self.command)} does not work as a compiler. {self._remedy}\n{cause}".strip()
        )

    @cached_property
    @abstractmethod
    def identity(self) -> Survey:
        """A survey that compiles."""

    @property
    def untraced(self) -> str:
        return "" if self.identity.is_traced else why_untraced(is_library=False)

    def run(
        self,
        arguments: Sequence[Argument],
        trace: Trace,
        cwd: Path,
        variables: Mapping[str, str],
        witness: str | None = None,
    ) -> subprocess.CompletedProcess[str]:
        return trace.run([*self.command, *arguments], cwd, variables, witness, self.identity.is_traced)


class Library:
    """A compiler in this process. Once loaded it stays, whatever becomes of its files."""

    def __init__(self, files: Iterable[Path], variables: str = "") -> None:
        """`variables` matches the names of those that it may read once and remember."""
        self._versions = {file: version_of(file.stat()) for file in files}
        self._variables = sorted(
            f"{k}={v}" for k, v in os.environ.items() if variables and re.match(variables, k)
        )

    def check(self) -> None:
        with suppress(OSError):
            if all(version_of(file.stat()) == version for file, version in self._versions.items()):
                return
        raise Outdated(f"{next(iter(self._versions))} has changed since it was loaded")

    @cached_property
    def digest(self) -> str:
        return short_digest(self._versions)

    @property
    def settings(self) -> list[str]:
        return [self.digest, *self._variables]
