"""Explores one case: draws inputs in rounds, and shrinks the first that fails.

What is drawn depends on the seed and on earlier rounds' results, never on the clock.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from goldendb.formats.native import Template
from goldendb.formats.native.limits import KINDS
from goldendb.formats.native.params import Params
from goldendb.model.case import Buffer, Random
from goldendb.model.errors import CaseError
from goldendb.model.inputs import materialize
from goldendb.pool.steps import Steps, together
from goldendb.search.contents import Pattern, Range, declared_range, patterns_for, with_pattern
from goldendb.search.sides import Input
from goldendb.search.sizes import Point, Sizes
from goldendb.search.trials import Dropped, Failure, Patterns, Trials

_SHRINK_SECONDS = 10.0

_FIRST_ROUND, _FULL_ROUND = 4, 48  # inputs
_ROUND_BYTES = 64 << 20
_ROUNDS_BEFORE_COMPILING = 12
_SEEDS_TO_SHRINK = 3


@dataclass
class Explored:
    """What `explore` made of one case."""

    name: str
    status: Literal["clean", "found", "skip", "error"] = "clean"
    message: str = ""  # what was found, or why the case was not explored
    against: str | None = None  # the golden, a revision or the reference
    tried: int = 0  # inputs, besides the case's own
    dropped: int = 0  # of those
    input: str = ""  # that shows what was found
    file: Path | None = None  # the case file that holds that input
    notes: list[str] = field(default_factory=list)


class Recipe(NamedTuple):
    """All that makes an input."""

    point: Point = ()
    patterns: Patterns = ()
    seed: int = 0

    def __str__(self) -> str:
        parts = [", ".join(f"{name} = {value}" for name, value in self.point), *map(str, self.patterns)]
        return "; ".join(filter(None, parts)) or ("other random numbers" if self.seed else "the case's own")


class Explorer:
    def __init__(
        self, template: Template, trials: Trials, report: Explored, seed: int, most_inputs: int | None
    ) -> None:
        self.report, self._template, self.trials = report, template, trials
        self.found: tuple[Recipe, Failure] | None = None
        self.first_drop = ""
        self.error = ""  # why it cannot be explored
        self._most_inputs = most_inputs or sys.maxsize
        self.sizes = Sizes(template, trials.old)
        self._rng = random.Random(f"{seed} {report.name}")
        self._points: list[Point] = [()]  # those that the old side takes
        self._rounds = 0
        self._materialized = lru_cache(maxsize=16)(materialize)
        own = template.case({})
        self.patterns = [pattern for buffer in own.buffers for pattern in self._patterns_for(buffer)]
        self.untried = set(self.patterns)
        self._deck = self._dealt()
        self._most = max(1, min(_FULL_ROUND, _ROUND_BYTES // max(1, sum(b.size for b in own.buffers))))

    def _patterns_for(self, buffer: Buffer) -> list[Pattern]:
        limits = self._template.limits
        if limits.args.get(buffer.name, True) is None:
            return []
        kinds = KINDS if limits.contents is None else limits.contents
        patterns = patterns_for(buffer, kinds, self._range(buffer, ()))
        if self.trials.old or not self.report.against or limits.contents is not None:
            return patterns
        # A reference has a wider range than the kernel's types, and rules of its own for NaN.
        return [p for p in patterns if not p.is_extreme and p.kind != "subnormals" and p.number < np.inf]

    def _range(self, buffer: Buffer, point: Point) -> Range | None:
        if not (limits := self._template.limits.args.get(buffer.name)):
            return declared_range(buffer)
        params = Params(self.sizes.own | dict(point), [])
        return params.number(limits.low), params.number(limits.high)

    def _dealt(self) -> Iterator[Pattern]:
        """Every pattern in turn, with the kinds mixed so that a short search meets them all."""
        while self.patterns:
            kinds: dict[str, list[Pattern]] = {}
            for pattern in self._rng.sample(self.patterns, len(self.patterns)):
                kinds.setdefault(pattern.kind, []).append(pattern)
            for turn in range(max(map(len, kinds.values()))):
                yield from (patterns[turn] for patterns in kinds.values() if turn < len(patterns))

    def input_of(self, recipe: Recipe) -> Input:
        case = self.sizes.case(recipe.point)
        assert case
        rng = np.random.default_rng(recipe.seed)
        widths = [v for v in (self.sizes.own | dict(recipe.point)).values() if type(v) is int]
        buffers = []
        for buffer in case.buffers:
            plain = buffer
            if isinstance(buffer.contents, Random) and self._template.limits.args.get(buffer.name, True):
                # A few seeds serve, as the patterns vary the rest, and drawing takes as long as a launch.
                seed = buffer.contents.seed + 1009 * (recipe.seed % 4)
                plain = replace(buffer, contents=replace(buffer.contents, seed=seed))
            filled = replace(buffer, contents=self._materialized(plain))
            for pattern in (pattern for pattern in recipe.patterns if pattern.buffer == buffer.name):
                filled = with_pattern(filled, pattern, self._range(buffer, recipe.point), widths, rng)
            buffers.append(filled)
        return Input(dict(recipe.point), replace(case, buffers=tuple(buffers)))

    def _attempt(self, recipe: Recipe) -> Steps[Failure | Dropped | None]:
        try:
            given = self.input_of(recipe)
        except CaseError as error:
            return Dropped(str(error))
        return (yield from self.trials.attempt(given, recipe.patterns))

    def try_own_input(self) -> Steps[None]:
        outcome = (yield from self._attempt(Recipe())) or (
            yield from self.trials.on_own_input(self.input_of(Recipe()))
        )
        if isinstance(outcome, Failure):
            self.found = Recipe(), outcome
        elif isinstance(outcome, str):
            self.report.notes.append(outcome)
        elif outcome:
            self.error = f"on the case's own input, {outcome.reason}"

    def _check_old_side(self) -> Steps[None]:
        """One that fails a check on any input would have every difference dropped."""
        outcome = yield from self.trials.check_old(self.input_of(Recipe()), ())
        if isinstance(outcome, Dropped):
            self.error = f"on the case's own input, {outcome.reason}"

    def _draw(self) -> list[Recipe]:
        """New params are tried with plain contents, so that a drop shows which of the two is to blame."""
        rng, count = self._rng, min(_FIRST_ROUND << min(self._rounds // 2, 8), self._most)
        may_compile = self._rounds >= _ROUNDS_BEFORE_COMPILING
        wanted = max(1, count // 4) if self.patterns else count
        points = (self.sizes.draw(rng, may_compile) for _ in range(wanted))
        recipes = [Recipe(point, (), rng.getrandbits(32)) for point in points if point is not None]
        while self.patterns and len(recipes) < max(count, 2):
            patterns = [next(self._deck)]
            other = rng.choice(self.patterns)
            if other.is_ordinary and other.buffer != patterns[0].buffer and rng.random() < 0.5:
                patterns.append(other)
            point = () if rng.random() < 0.1 else min(rng.choices(self._points, k=2), key=self._size_at)
            recipes.append(Recipe(point, tuple(patterns), rng.getrandbits(32)))
        return recipes

    def _size_at(self, point: Point) -> float:
        return float(
            np.prod([v for v in (self.sizes.own | dict(point)).values() if type(v) is int and v], dtype=float)
        )

    def round(self, has_time: Callable[[], bool]) -> Steps[bool]:
        """Whether there was anything left to try."""
        failures: dict[int, tuple[Recipe, Failure]] = {}

        def counted(index: int, recipe: Recipe) -> Steps[bool]:
            outcome = yield from self._attempt(recipe)
            self.report.tried += 1
            self.untried.difference_update(recipe.patterns)
            if isinstance(outcome, Failure):
                failures[index] = recipe, outcome
                self.found = failures[min(failures)]
            elif isinstance(outcome, Dropped):
                self.report.dropped += 1
                self.first_drop = self.first_drop or f"{recipe}: {outcome.reason}"
            return outcome is None

        recipes = self._draw()[: self._most_inputs - self.report.tried]
        self._rounds += 1
        had_drops = bool(self.report.dropped)
        # Inputs start in order, so the first to fail is the same however many are under way.
        jobs = (counted(*item) for item in enumerate(recipes) if has_time() and not failures)
        taken = yield from together(jobs, self.trials.width)
        for recipe, is_taken in zip(recipes, taken, strict=False):
            if not recipe.patterns:
                self.sizes.learn(recipe.point, is_taken)
                self._points += [recipe.point] * is_taken
        if self.found:
            yield from self._shrink()
        elif self.trials.old and self.report.dropped and not had_drops:
            yield from self._check_old_side()
        has_more = bool(recipes) or self._rounds <= _ROUNDS_BEFORE_COMPILING
        return has_more and not self.error and self.report.tried < self._most_inputs

    def _shrink(self) -> Steps[None]:
        """Takes away patterns and makes params smaller, for as long as the failure stays of its kind."""
        end = time.monotonic() + _SHRINK_SECONDS

        def first_to_fail(candidates: list[Recipe]) -> Steps[None]:
            assert self.found
            kind = self.found[1].finding.verdict, self.found[1].finding.check
            for recipe in (recipe for recipe in candidates if time.monotonic() < end):
                outcome = yield from self._attempt(recipe)
                if isinstance(outcome, Failure) and (outcome.finding.verdict, outcome.finding.check) == kind:
                    self.found = recipe, outcome
                    return

        before = None
        while self.found and before != self.found[0]:
            before = self.found[0]
            for pattern in before.patterns:
                now = self.found[0]
                yield from first_to_fail(
                    [now._replace(patterns=tuple(p for p in now.patterns if p is not pattern))]
                )
            for name in self.sizes.varied:
                now = self.found[0]
                seeds = range(now.seed, now.seed + (_SEEDS_TO_SHRINK if now.patterns else 1))
                points = self.sizes.smaller(now.point, name)
                yield from first_to_fail([Recipe(p, now.patterns, seed) for p in points for seed in seeds])
