"""What `bisect` searches: a list of toolchains, or the commits between two revisions."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from goldendb.checkout import checked_out, commit_named
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.formats.sources import SourceTree
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case, Unrunnable
from goldendb.model.errors import UsageError
from goldendb.model.run import short
from goldendb.pool.machine import Machine
from goldendb.project import Project
from goldendb.runner.toolchains import names_of


class Version(NamedTuple):
    """A file's cases under one suspect, and how to build them."""

    cases: Sequence[Case | Unrunnable]
    tree: SourceTree
    toolchain: ToolchainSpec | None
    commit: str | None = None


class Suspects(Protocol):
    """Each has a key. Older ones come first."""

    noun: str

    def ends(self) -> tuple[Sequence[str], Sequence[str]]:
        """Those that may serve as the oldest and as the newest, the outermost first."""

    def between(self, old: Collection[str], new: str) -> list[str]:
        """Those after all of `old` and before `new`. The one whose answer tells most comes first."""

    def before(self, key: str, old: Sequence[str]) -> str:
        """The nearest of `old`, which are in the order in which they were tried."""

    def label(self, key: str) -> str: ...

    def version(self, key: str) -> AbstractContextManager[Version]:
        """Raises `UsageError` if it cannot be had."""


@dataclass(frozen=True)
class Toolchains:
    machine: Machine
    file: Path
    context: ReadContext
    specs: dict[str, ToolchainSpec]  # by the user's spelling
    noun = "toolchain"

    def ends(self) -> tuple[Sequence[str], Sequence[str]]:
        return list(self.specs), list(self.specs)[::-1]

    def between(self, old: Collection[str], new: str) -> list[str]:
        keys = list(self.specs)
        first, last = max(map(keys.index, old)), keys.index(new)
        return [keys[i] for i in sorted(range(first + 1, last), key=lambda i: abs(2 * i - first - last))]

    def before(self, key: str, old: Sequence[str]) -> str:
        return max(old, key=list(self.specs).index)

    def label(self, key: str) -> str:
        return key

    @contextmanager
    def version(self, key: str) -> Iterator[Version]:
        names_of(self.machine, spec := self.specs[key], None, [self.context.device.backend])
        cases = read_cases(self.file, dataclasses.replace(self.context, toolchain=spec))
        yield Version(cases, self.context.sources.tree, spec)


@dataclass(frozen=True)
class Commits:
    """Git does the choosing, so that merges are followed as `git bisect` follows them."""

    project: Project
    file: Path
    context: ReadContext
    good: str
    bad: str
    lends_file: bool = False  # whether every commit gets today's test file
    skips_older_branches: bool = False  # whether only descendants of `good` are searched
    noun = "commit"

    @staticmethod
    def of(project: Project, file: Path, context: ReadContext, good: str, bad: str) -> "Commits":
        first, last = commit_named(project, good), commit_named(project, bad)
        if first == last:
            raise UsageError(f"{good} and {bad} are the same commit. Name an earlier one with --good")
        if project.git("merge-base", "--is-ancestor", first, last) is None:
            raise UsageError(f"{good} is not an ancestor of {bad}. Try --good $(git merge-base {good} {bad})")
        return Commits(project, file, context, first, last)

    def ends(self) -> tuple[Sequence[str], Sequence[str]]:
        return [self.good], [self.bad]

    def between(self, old: Collection[str], new: str) -> list[str]:
        listing = self.project.git("rev-list", "--bisect-all", new, *(f"^{commit}" for commit in old), "--")
        if listing is None:
            raise UsageError(f"git cannot list the commits before {short(new)}")
        found = [commit for line in listing.splitlines() if (commit := line.split()[0]) != new]
        return [commit for commit in found if not self.skips_older_branches or commit in self._descendants]

    @cached_property
    def _descendants(self) -> set[str]:
        listing = self.project.git("rev-list", "--ancestry-path", self.bad, f"^{self.good}", "--")
        return {self.good, *(listing or "").split()}

    def parents(self, key: str) -> list[str]:
        return (self.project.git("rev-parse", f"{key}^@") or "").split()

    def hides_branch(self, key: str) -> bool:
        """Whether it merges commits that are not searched."""
        return self.skips_older_branches and not self._descendants.issuperset(self.parents(key))

    def before(self, key: str, old: Sequence[str]) -> str:
        return next((parent for parent in self.parents(key) if parent in old), old[-1])

    def label(self, key: str) -> str:
        return (
            f"{short(key)} {self.project.git('log', '-1', '--no-show-signature', '--format=%s', key, '--')}"
        )

    @contextmanager
    def version(self, key: str) -> Iterator[Version]:
        path = self.context.relative(self.file)
        with checked_out(self.project, key, self.context.toolchain) as checkout:
            if self.lends_file:
                checkout.renames.pop(path, None)  # or the file that it once was would be read
                with suppress(OSError):  # the commit then has no such case
                    checkout.lend(path)
            cases = checkout.cases(path, self.context.device, self.context.ignore_conditions)
            yield Version(cases, checkout.tree, self.context.toolchain, key)
