"""Times a case: alone, for its history, or in a rematch against another build on today's device."""

import math
import statistics
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from goldendb.backends import Device
from goldendb.binding.bound import Bound
from goldendb.compare.speed import LOOKS, Estimate, estimate, typical
from goldendb.model.build import Build
from goldendb.model.outcome import Timing
from goldendb.model.recording import Recording
from goldendb.model.run import Speed
from goldendb.worker.loaded_case import LoadedCase

# A host's launches take the cores from other cases, and only the rematch decides anything.
_BUDGET_SECONDS, _HOST_BUDGET_SECONDS = 0.02, 0.005
_FEWEST, _USUAL, _MOST = 3, 8, 64
_WANTED_ERROR, _RESOLUTION_SECONDS = 0.01, 2e-7  # of the median: the larger of the two will do


def measure(loaded: LoadedCase, launch_seconds: float) -> Timing:
    """The checked launches were the warm-up, and `launch_seconds` bounds what one costs."""
    loaded.prepare_timing()
    start = time.perf_counter()
    budget = _HOST_BUDGET_SECONDS if loaded.program.timing_method == "thread-time" else _BUDGET_SECONDS
    affordable = int(budget / launch_seconds)
    samples = loaded.time(1 if loaded.launch_seconds > 1 else max(_FEWEST, min(_USUAL, affordable)))
    while len(samples) < _MOST and 2 * (time.perf_counter() - start) < budget and not _is_settled(samples):
        samples += loaded.time(min(len(samples), _MOST - len(samples)))
    return Timing("run", loaded.program.timing_method, tuple(samples))


def measure_steps(loaded: LoadedCase) -> list[Timing]:
    """After `measure`. A lone step has the time of the whole."""
    each, method = loaded.time_steps(), loaded.program.timing_method
    return [Timing(f"step.{number}", method, tuple(samples)) for number, samples in enumerate(each, 1)]


def _is_settled(samples: list[float]) -> bool:
    if len(samples) < _USUAL:
        return False
    median = statistics.median(samples)
    deviation = 1.4826 * statistics.median(abs(sample - median) for sample in samples)
    error: float = 1.2533 * deviation / len(samples) ** 0.5
    return error <= max(_WANTED_ERROR * median, _RESOLUTION_SECONDS)


Contender = tuple[Build | Recording, Bound]
Observation = tuple[str, float, float]  # its method, and the new and the old side's seconds

_REMATCH_SECONDS = 3.0
_TURN_SECONDS, _MOST_PER_TURN = 0.002, 8
_LONG_SECONDS = 0.05  # beside such a launch, where its buffers lie no longer matters


@dataclass(frozen=True)
class Rematch:
    estimate: Estimate
    method: str
    new: tuple[float, ...]  # one figure for each observation
    old: tuple[float, ...]
    is_disputed: bool = False  # another rematch of the two found otherwise

    def speed(self, baseline: str, threshold: float, *notes: str) -> Speed:
        found = self.estimate
        verdict = "unsure" if self.is_disputed else found.verdict(threshold)
        if verdict == "unsure":
            doubt = (
                f"{len(self.new)} measurements are not enough to tell "
                f"whether the change exceeds {threshold:g}%"
            )
            notes += ("two rematches disagree" if self.is_disputed else doubt,)
        return Speed(verdict, baseline, found.ratio, found.low, found.high, "; ".join(notes))

    def timings(self, metric: str) -> tuple[Timing, Timing]:
        return Timing(f"{metric}.new", self.method, self.new), Timing(f"{metric}.old", self.method, self.old)


def rematch(
    device: Device, new: Contender, old: Contender, seconds: float, threshold: float, timeout: float
) -> Rematch:
    """`seconds` is roughly what a launch takes."""
    return observe(_observations(device, (new, old), seconds, timeout), threshold)


def observe(
    observations: Generator[Observation, None, None],
    threshold: float,
    suspect_seconds: float = _REMATCH_SECONDS,
) -> Rematch:
    """Until the verdict is sure or the budget is spent, which is `suspect_seconds` while it looks like a change."""
    start = time.monotonic()
    pairs: list[tuple[float, float]] = []
    with closing(observations):
        for count in LOOKS:
            while len(pairs) < count:
                method, new_seconds, old_seconds = next(observations)
                pairs.append((new_seconds, old_seconds))
            found = estimate([math.log(a / b) for a, b in pairs])
            is_suspect = abs(math.log(found.ratio)) > math.log1p(threshold / 100)
            budget = suspect_seconds if is_suspect else _REMATCH_SECONDS
            if found.verdict(threshold) != "unsure" or time.monotonic() - start > budget:
                break
    return Rematch(found, method, tuple(a for a, _ in pairs), tuple(b for _, b in pairs))


def _observations(
    device: Device, contenders: Sequence[Contender], seconds: float, timeout: float
) -> Generator[Observation, None, None]:
    """Each side's time, with every advantage given to both sides once.

    Which program is loaded first decides where its code and buffers lie, and that alone moves a 4 µs kernel
    by 3%. So an observation loads the two in both orders.
    """
    per_turn = max(1, min(_MOST_PER_TURN, int(_TURN_SECONDS / max(seconds, 1e-9))))
    if seconds > _LONG_SECONDS:
        with _loaded(device, contenders, timeout) as programs:
            while True:
                new, old = _alternate(programs, per_turn)
                yield programs[0].program.timing_method, typical(new), typical(old)
    while True:
        with _loaded(device, contenders, timeout) as programs:
            _held = [program.inputs for program in programs]  # or large ones would be made anew for each load
            new, old = _alternate(programs, per_turn)
        with _loaded(device, contenders[::-1], timeout) as programs:
            old_again, new_again = _alternate(programs, per_turn)
        yield programs[0].program.timing_method, typical(new + new_again), typical(old + old_again)


@contextmanager
def _loaded(device: Device, contenders: Sequence[Contender], timeout: float) -> Iterator[list[LoadedCase]]:
    with ExitStack() as stack:
        programs = [
            stack.enter_context(closing(LoadedCase(device, *contender, timeout))) for contender in contenders
        ]
        for program in programs:
            program.prepare_timing(warm_up=True)
        yield programs


def _alternate(programs: Sequence[LoadedCase], per_turn: int) -> tuple[list[float], list[float]]:
    """In the order ABBA, which cancels a steady drift of the clock."""
    samples: tuple[list[float], list[float]] = [], []
    for turn in (0, 1, 1, 0):
        samples[turn].extend(programs[turn].time(per_turn))
    return samples
