"""The options of a batch, which the command line, the library and the pytest fixture share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from goldendb.formats.native.tables import unknown
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import MAX_TIMEOUT_SECONDS
from goldendb.model.errors import UsageError
from goldendb.model.targets import BACKENDS
from goldendb.model.text import listed
from goldendb.pool.machine import chosen_backends
from goldendb.project import Project, is_in_ci
from goldendb.runner.selection import keyword_filter, shard_filter
from goldendb.runner.toolchains import backends_for

if TYPE_CHECKING:
    from goldendb.runner.sanitizing import Sanitize

PathName = str | os.PathLike[str]
_LIMITS = {"jobs": 1024, "repeat": 1_000_000}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `goldendb run`."""

    paths: Sequence[str] = ()
    backends: Sequence[str] = ()
    keywords: str | None = None
    last_failed: bool = False
    shard: str | None = None
    scheduler: str | None = None
    jobs: int | None = None
    timeout: float | None = None
    repeat: int = 2
    strict: bool | None = None
    ignore_conditions: bool = False
    cross_check: bool = False
    against: str | None = None
    rebuild: bool = False
    sanitize: bool | None = None
    toolchain: str | None = None
    against_toolchain: str | None = None
    timing: bool = True
    expected_failures: Sequence[PathName] = ()
    labels: Mapping[str, str] | None = None
    json: PathName | None = None
    junit: PathName | None = None
    markdown: PathName | None = None

    def check(self, project: Project) -> None:
        if self.timeout is not None and not 0 < self.timeout <= MAX_TIMEOUT_SECONDS:
            raise UsageError(
                f"timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS} seconds, not {self.timeout}"
            )
        for name, most in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not 1 <= value <= most:
                raise UsageError(f"{name} must be from 1 to {most:,}, not {value}")
        if strangers := [backend for backend in self.backends if backend not in BACKENDS]:
            raise UsageError(str(unknown("backend", str(strangers[0]), BACKENDS)))
        keyword_filter(self.keywords)  # each refuses what it cannot read
        shard_filter(self.shard)
        if self.against and self.against_toolchain:
            raise UsageError("--against and --against-toolchain cannot be used together. Choose one")
        if self.cross_check and len(chosen_backends(self.backends_in(project), project)) < 2:
            raise UsageError("--cross-check needs two backends, as in --backend cuda --backend cpu")

    @property
    def has_stand_in(self) -> bool:
        """Whether runs are compared with something other than their goldens."""
        return bool(self.against or self.against_toolchain)

    def no_case(self, hint: str = "") -> UsageError:
        """The error for a request that selects nothing."""
        which = f"matches -k {self.keywords!r}" if self.keywords else "was found"
        shard = f"shard {self.shard} of " if self.shard else ""
        return UsageError(f"no case {which} in {shard}{listed(self.paths) or 'no path at all'}{hint}")

    def toolchains(self, project: Project) -> tuple[ToolchainSpec | None, ToolchainSpec | None]:
        """The one under test, and the one that it is compared with."""
        new, old = (
            None if text is None else project.toolchain(text)
            for text in (self.toolchain, self.against_toolchain)
        )
        return new, old

    def backends_in(self, project: Project) -> Sequence[str]:
        return backends_for(self.backends, project, self.toolchains(project))

    def sanitizing(self, project: Project) -> "Sanitize":
        choice = project.settings.sanitize if self.sanitize is None else self.sanitize
        return "usual" if choice is None else "full" if choice else "off"

    def is_strict(self, project: Project) -> bool:
        if self.strict is not None or self.has_stand_in:  # nobody can approve a case into an old revision
            return bool(self.strict)
        if project.settings.strict is not None:
            return project.settings.strict
        return is_in_ci()
