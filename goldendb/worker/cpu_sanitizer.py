"""Checks a case on the cpu backend with its sanitized build. docs/sanitizer.md has the rules."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from goldendb.backends.cpu.hazards import Describer
from goldendb.backends.cpu.sanitizer import NOWHERE, Kind, Report, Trait, Watch, WatchedDevice, is_shared
from goldendb.binding import bind
from goldendb.binding.bound import Bound
from goldendb.compare.outputs import compare
from goldendb.compilers.host.sanitized import Layout, Variable
from goldendb.model.blob import Blob
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Case
from goldendb.model.dtypes import Array
from goldendb.model.errors import CallFailed, KernelFault, Unsupported
from goldendb.model.hazards import findings_of
from goldendb.model.outcome import Finding, Output
from goldendb.model.plan import POISONS
from goldendb.worker import supervision, tasks
from goldendb.worker.loaded_case import LoadedCase

USUAL_WORK, ALL_WORK = 40_000_000, 1 << 62  # in accesses, or what takes about as long as one
_GARBAGE = (0xFF, 0x7B, 0xFB)  # as floats: a NaN, and a huge number of each sign
_MOST_PLACES = 8  # that are tried one by one with garbage
_NEVER_HARMLESS = Trait.VOLATILE | Trait.ATOMIC | Trait.IN_FLIGHT  # these are meant to be shared
_SLOWDOWN = 100  # times the case's timeout


@dataclass(frozen=True)
class _Launch:
    reports: list[Report]
    outputs: list[tuple[Buffer, Output]] | None  # none unless it ended
    stop: str  # why it did not end, unless a report says so
    watch: Watch  # for its numbers, as its pointers went with the program
    contested: Array


def check_on_cpu(case: Case, build: Build, timeout: float, most_work: int) -> tuple[tuple[Finding, ...], str]:
    """A worker's task. Also says why the launch stopped early, if no finding does."""
    assert build.reflection
    bound = bind(tasks.resolve(replace(case, expectations=())), build, "cpu")
    layout = msgspec.json.decode(build.reflection.data, type=Layout)
    regions: list[Variable | Buffer] = [b for b in bound.case.buffers if not (b.symbol or b.returned)]
    regions += layout.variables
    checker = _Checker(build, bound, regions, timeout * _SLOWDOWN, most_work)
    first = checker.launch()
    # The first thread to take a lock needs no fence, so another one must come first too.
    second = checker.launch(reorder=True).reports if first.watch.relies_on_fences else []
    supervision.stage("reading the sanitizer's report", tasks.COMPILE_SECONDS)
    describer = Describer(build, layout, regions)
    reports = [r for r in first.reports + second if r.kind != Kind.UNSET and not describer.is_excused(r)]
    harmless = checker.harmless_races(reports, first)
    # A read that comes too early is a race, and one finding is enough.
    racing = {report.region for report in reports if report.kind == Kind.RACE and report not in harmless}
    unset = [
        r for r in first.reports if r.kind == Kind.UNSET and (r.region not in racing or case.allowed_races)
    ]
    reports += checker.that_matter(unset, first)
    supervision.stage("reading the sanitizer's report", tasks.COMPILE_SECONDS)
    findings = findings_of(describer.hazards(reports, harmless), case)
    if first.watch.is_cut_short:
        done, blocks = first.watch.blocks_checked, first.watch.blocks
        message = (
            f"it is too large for the sanitizer, which stopped after {done:,} of a launch's {blocks:,} blocks"
            + " and checked no later launch" * (case.kernel.is_function or len(case.launches) > 1)
            + ". "
            + ("Use a smaller case" if most_work == ALL_WORK else "To check all of it, run with --sanitize")
        )
        findings += (Finding("warning", "sanitizer", message),)
    return findings, first.stop


@dataclass(frozen=True)
class _Checker:
    build: Build
    bound: Bound
    regions: list[Variable | Buffer]
    timeout: float
    most_work: int

    def launch(
        self, garbage: int = 0, place: int = 0, reorder: bool = False, spoiled: Array | None = None
    ) -> _Launch:
        """A read of unset memory, or else of `spoiled` bytes, gets `garbage` at that place or at all of them."""
        watch = Watch(most_work=self.most_work, garbage=garbage, garbage_place=place)
        if spoiled is not None:
            watch.spoiled, watch.spoiled_count = spoiled.ctypes.data, len(spoiled)
        device = WatchedDevice(self.regions, watch)
        with closing(LoadedCase(device, self.build, self.bound, self.timeout)) as loaded:
            outputs, stop = None, ""
            try:
                seen = loaded.observe(POISONS[0], reorder).outputs
                outputs = [
                    (b, Output(b.name, b.dtype, b.shape, Blob(seen[b.name])))
                    for b in loaded.case.buffers
                    if b.is_output
                ]
            except (KernelFault, CallFailed, Unsupported) as failure:
                supervision.take_output()
                stop = str(failure)
            reports, contested = watch.reports(), watch.contested_bytes()
        bad = [report for report in reports if report.kind == Kind.BOUNDS]
        if stop and not watch.is_cut_short and all(report.region == NOWHERE for report in bad):
            supervision.retire()  # no check has stopped a stray write before it happened
        stop = "" if bad or watch.is_cut_short else stop
        return _Launch(reports, outputs, stop, watch, contested)

    def harmless_races(self, reports: list[Report], first: _Launch) -> list[Report]:
        """Those whose value is never used, as after a load whose index is clamped. Once one matters, all do."""
        races = [report for report in reports if report.kind == Kind.RACE]
        if first.outputs is None or len(races) > _MOST_PLACES:
            return []
        return races if all(self._is_harmless(race, first) for race in races) else []

    def _is_harmless(self, race: Report, first: _Launch) -> bool:
        steps = [step for step in (race.first, race.second) if step]
        reads = [step.place for step in steps if Trait.WRITES not in step.traits]
        if race not in first.reports or any(step.traits & _NEVER_HARMLESS for step in steps):
            return False
        spoiled = first.contested[first.contested[:, 0] == first.reports.index(race)]
        # What two writes leave in global memory outlasts the launch.
        if not (len(spoiled) and (reads or is_shared(race.region, self.regions))):
            return False
        launches = (self.launch(value, reads[0] if reads else 0, spoiled=spoiled) for value in (*_GARBAGE, 0))
        return all(
            launch.outputs is not None and launch.watch.stored == first.watch.stored for launch in launches
        )

    def that_matter(self, unset: list[Report], first: _Launch) -> Iterator[Report]:
        """The reads of unset memory whose value reaches an output. Much sound code reads some and drops it."""
        if not unset or first.outputs is None:
            return
        garbage = next((value for value in _GARBAGE if _differ(first, self.launch(value))), None)
        if garbage is None:
            return
        for report in unset[:_MOST_PLACES]:
            if report.first and _differ(first, self.launch(garbage, report.first.place)):
                yield report


def _differ(first: _Launch, second: _Launch) -> bool:
    assert first.outputs is not None
    if second.outputs is None:
        return not second.watch.is_cut_short
    return any(
        compare(ours, theirs, buffer.tolerance, buffer.unordered)
        for (buffer, ours), (_, theirs) in zip(first.outputs, second.outputs, strict=True)
    )
