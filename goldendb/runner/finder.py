"""The options of a batch, and the cases and devices that they choose."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from goldendb.formats import read_cases, unchecked_parts
from goldendb.formats.context import ReadContext
from goldendb.goldens.baselines import Baselines
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import OTHER_API, Case, Unchecked, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import DeviceUnavailable, UsageError
from goldendb.model.overrides import Override
from goldendb.model.text import FEW, escaped, listed
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.project import Project
from goldendb.runner.read_ahead import Readings, read_files
from goldendb.runner.rivals import case_among
from goldendb.runner.sanitizing import Sanitize
from goldendb.runner.selection import Selected

Placed = list[tuple[Case | Unrunnable, DeviceInfo]]  # one case, as each backend reads it


@dataclass(frozen=True)
class RunOptions:
    backends: Sequence[str] = ()
    wanted: Callable[[Case | Unrunnable], bool] = lambda _: True
    timeout: float | None = None
    launches: int = 2
    ignore_conditions: bool = False
    cross_check: bool = False
    against: str | None = None  # a git revision, whose cases stand in for the goldens
    rebuild: bool = False
    needed: Callable[[Placed], bool] = lambda _: True
    sanitize: Sanitize = "usual"
    folders: Sequence[Path] = ()  # in which the files were sought
    toolchain: ToolchainSpec | None = None
    timed: bool = True
    against_toolchain: ToolchainSpec | None = None  # whose runs stand in for the goldens
    labels: Mapping[str, str] | None = None
    expected_failures: Sequence[Override] = ()

    def context(self, project: Project, device: DeviceInfo) -> ReadContext:
        return project.context(device, self.ignore_conditions, self.toolchain, self.expected_failures)


def open_devices(
    machine: Machine, options: RunOptions, project: Project
) -> tuple[list[DeviceInfo], dict[str, str]]:
    """A stand-in for each missing device, whose cases are then skipped, and the reasons."""
    devices, missing = [], {}
    for backend in chosen_backends(options.backends, project):
        device = machine.device(backend)
        if isinstance(device, str):
            if not (options.backends or project.settings.backends):
                # Falling back would turn a broken GPU machine's CI green.
                raise DeviceUnavailable(
                    f"this machine's GPU cannot be used: {device}. Or run with --backend cpu"
                )
            missing[backend] = device
            device = DeviceInfo.missing(backend)
        devices.append(device)
    return devices, missing


def stands_for_file(case: Case | Unrunnable) -> bool:
    """Whether it may take the place of variants that could not be read."""
    return isinstance(case, Unrunnable) and not case.variant


@dataclass
class CaseFinder:
    project: Project
    options: RunOptions
    devices: Sequence[DeviceInfo]
    missing: dict[str, str] = field(default_factory=dict)
    baselines: Baselines | None = None
    incomplete: set[str] = field(default_factory=set)  # the groups of which a case was not selected

    @cached_property
    def _contexts(self) -> list[ReadContext]:
        return [self.options.context(self.project, device) for device in self.devices]

    @cached_property
    def _old_contexts(self) -> dict[DeviceInfo, ReadContext]:
        return {
            c.device: dataclasses.replace(c, toolchain=self.options.against_toolchain) for c in self._contexts
        }

    def require_variants(self, sources: Sequence[Selected | Case]) -> None:
        """Refuses a named variant that its file lacks."""
        for file in (source for source in sources if isinstance(source, Selected) and source.variants):
            cases = [case for context in self._contexts for case in read_cases(file.path, context)]
            found = dict.fromkeys(case.variant for case in cases)
            if (absent := file.variants - found.keys()) and not any(map(stands_for_file, cases)):
                names = listed([f"[{variant}]" for variant in found if variant], FEW, f"[{min(absent)}]")
                raise UsageError(
                    f"{self._contexts[0].relative(file.path)} has no case [{min(absent)}]. "
                    f"Its variants are: {names or 'none'}"
                )

    def cases(self, sources: Sequence[Selected | Case], jobs: int) -> Iterator[list[Placed]]:
        """Those of each source in turn."""
        paths = [source.path for source in sources if isinstance(source, Selected)]
        with closing(read_files(paths, self._contexts, jobs)) as readings:
            for source in sources:
                if isinstance(source, Case):
                    yield self._placed([[source]] * len(self.devices))
                else:
                    read = zip(next(readings), self._contexts, strict=True)
                    found = (cases or self._lost(source, context) for cases, context in read)
                    yield self._placed([[c for c in cases if self._is_wanted(c, source)] for cases in found])

    def for_old_toolchain(self, case: Case | Unrunnable, device: DeviceInfo) -> Case | Unrunnable:
        """A test's lines and its overrides may depend on the compiler."""
        if isinstance(case, Unrunnable) or not (file := self.project.root / case.path).is_file():
            return case
        return case_among(read_cases(file, self._old_contexts[device]), case.path, case.variant)

    def is_wanted_whole(self, path: Path) -> bool:
        return self.options.wanted(Unrunnable(self._contexts[0].relative(path), "", "skip", ""))

    def unchecked(self, path: Path) -> list[Unchecked]:
        """What no backend of the batch has a case for."""
        readings = [unchecked_parts(path, context) for context in self._contexts]
        everywhere = set.intersection(*({part.line for part in parts} for parts in readings))
        # The backend that a line is for knows best why it does not run.
        parts = [part for parts in readings for part in parts if part.line in everywhere]
        explained = {part.line for part in parts if part.kind != OTHER_API}
        kept = (part for part in parts if part.kind != OTHER_API or part.line not in explained)
        return list({(part.line, part.kind): part for part in kept}.values())

    def _lost(self, file: Selected, context: ReadContext) -> list[Case | Unrunnable]:
        """A file without tests is passed over, as a module is, unless it has had some."""
        path = escaped(context.relative(file.path))
        has_had = self.baselines and self.baselines.has_cases(path, context.device)
        return [Unrunnable(path, "", "skip", "the file has no test any more")] if has_had else []

    def _is_wanted(self, case: Case | Unrunnable, file: Selected) -> bool:
        is_named = file.is_whole or case.variant in file.variants or stands_for_file(case)
        is_wanted = is_named and self.options.wanted(case)
        if not is_wanted and isinstance(case, Case) and case.tuning:
            self.incomplete.add(case.group)
        return is_wanted

    def _placed(self, readings: Readings) -> list[Placed]:
        by_name: dict[str, Placed] = {}
        for device, cases in zip(self.devices, readings, strict=True):
            for case in cases:
                is_error = isinstance(case, Unrunnable) and case.verdict == "error"
                if device.backend in self.missing and not is_error:
                    case = Unrunnable(case.path, case.variant, "skip", self.missing[device.backend])
                by_name.setdefault(case.name, []).append((case, device))
        needed = {group_of(placed) for placed in by_name.values() if self.options.needed(placed)}
        return [placed for placed in by_name.values() if group_of(placed) in needed]


def group_of(placed: Placed) -> tuple[str, bool]:
    """Its name, and whether `same_across` made it."""
    tuned = next((case for case, _ in placed if isinstance(case, Case) and case.tuning), None)
    return (tuned.group, True) if tuned else (placed[0][0].name, False)
