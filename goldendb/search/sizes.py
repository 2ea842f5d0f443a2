"""The other values of a case's params that `explore` tries."""

import math
import random
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple, cast

from goldendb.formats.native import Template
from goldendb.formats.native.limits import ParamRange
from goldendb.formats.native.params import Param, Params
from goldendb.model.case import Case
from goldendb.model.errors import CaseError
from goldendb.search.sides import Old, compiled_as, reference_of

Point = tuple[tuple[str, Param], ...]  # the params that differ from the case's own, by name

_EDGES = (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)  # of vectors, warps, tiles and blocks
_SMALL_BYTES, _FEW_THREADS = 256 << 10, 8192  # any case may grow to these
_DROPS_TO_AVOID = 2
_ATTEMPTS = 12


class _Effects(NamedTuple):
    """What changes with a param."""

    inputs: frozenset[str]  # the buffers whose shape does
    outputs: frozenset[str]
    arguments: bool
    grid: bool
    block: bool
    build: bool


class Sizes:
    """Draws points, and learns from those that the old build cannot take, since each may cost a worker."""

    def __init__(self, template: Template, old: Old | None) -> None:
        self._template, self._old = template, old
        self.own = template.params
        self.case = lru_cache(maxsize=256)(self._read)
        self._base = template.case({})
        self._effects = {name: self._effects_of(name) for name in self.own if type(self.own[name]) is int}
        self.varied = [name for name in self.own if self._is_varied(name)]
        self._numbers = {name: cast(int, self.own[name]) for name in self._effects}
        self._compiled = [n for n in self.varied if (effects := self._effects.get(n)) and effects.build]
        self._seen: set[Point] = {()}
        self._taken, self._dropped = Counter[Hashable](), Counter[Hashable]()

    @property
    def fixed(self) -> list[str]:
        """The integer params that keep their values."""
        return [name for name in self._effects if name not in self.varied]

    def _read(self, point: Point) -> Case | None:
        try:
            return self._template.case(dict(point))
        except CaseError:
            return None

    def _effects_of(self, name: str) -> _Effects | None:
        base, value = self._base, cast(int, self.own[name])
        nearby = (
            self.case(((name, other),)) for other in (value + 1, 2 * value, value // 2) if other != value
        )
        if not (cases := [case for case in nearby if case]):
            return None
        buffers = [pair for case in cases for pair in zip(base.buffers, case.buffers, strict=True)]
        launches = [pair for case in cases for pair in zip(base.launches, case.launches, strict=True)]
        resized = [a for a, b in buffers if a.shape != b.shape and a.access != "scratch"]
        return _Effects(
            frozenset(buffer.name for buffer in resized if buffer.contents),
            frozenset(buffer.name for buffer in resized if not buffer.contents),
            any(case.values != base.values for case in cases) or base.kernel.runs_in_place,
            any(a.grid != b.grid for a, b in launches),
            any(a.block != b.block for a, b in launches),
            any(compiled_as(case) != compiled_as(base) for case in cases),
        )

    def _is_varied(self, name: str) -> bool:
        """Tuning params are not: a kernel with a block of 33 threads is often wrong, and fails no check."""
        effects = self._effects.get(name)
        if self._old and not self._old.can_vary(name, self.own[name], bool(effects and effects.build)):
            return False
        if (limits := self._template.limits.params.get(name)) is not None:
            return limits != []
        if not effects:
            return False
        if effects.block or effects.build:
            return bool(effects.inputs and self._old)
        if not (effects.arguments or effects.grid):  # the kernel is not told, so its data must say
            return False
        return bool(effects.inputs or effects.outputs or (effects.arguments and self._old))

    def draw(self, rng: random.Random, may_compile: bool) -> Point | None:
        """One that has not been drawn before, or None if none came up."""
        names = [name for name in self.varied if may_compile or name not in self._compiled]
        for _ in range(_ATTEMPTS if names else 0):
            values = dict(self.own)
            for name in rng.sample(names, rng.randint(1, len(names))):
                values[name] = self._value(name, values, rng)
            if rng.random() < 0.5:
                self._keep_order(values, names, rng)
            point = self._point(values)
            if point not in self._seen and not self._is_avoided(point) and self.allows(point):
                self._seen.add(point)
                return point
        return None

    def _value(self, name: str, values: dict[str, Param], rng: random.Random) -> Param:
        limits = self._template.limits.params.get(name)
        if isinstance(limits, list):
            return rng.choice(limits)
        own = self._numbers[name]
        if name in self._compiled:  # each value costs two builds
            choices = [own, own, own + 1, max(own // 2, 1)]
        else:
            blocks = [math.prod(launch.block) for launch in self._base.launches if launch.block]
            edge = rng.choice([*_EDGES, *(threads * n for threads in blocks for n in (1, 1, 2, 4))])
            other = values[rng.choice(list(self._numbers))]
            choices = [
                *(1, rng.randint(1, 4), rng.randint(2, 40), rng.randint(1, max(2 * own, 8))),
                *(
                    edge - 1,
                    edge,
                    edge + 1,
                    edge + rng.randint(-3, 3),
                    rng.choice(_EDGES) * rng.randint(1, 7),
                ),
                own + rng.randint(-3, 3),
                cast(int, other) + rng.choice([0, 1, 3, 4, 32]),
            ]
        value = max(rng.choice(choices), min(own, 1))
        if limits:
            with suppress(CaseError):
                low, high, step = _bounds(limits, values)
                value = rng.choice([value] * 6 + [int(end) for end in (low, high) if math.isfinite(end)])
                if not low <= value <= high:
                    value = int(low + value % (high - low + 1) if math.isfinite(low) else high)
                value = -(-value // step) * step
        return value

    def _keep_order(self, values: dict[str, Param], names: list[str], rng: random.Random) -> None:
        """Lets a stride follow its width."""
        free = [name for name in names if name in self._numbers and name not in self._compiled]
        for larger, smaller in permutations(rng.sample(free, len(free)), 2):
            gap = self._numbers[larger] - self._numbers[smaller]
            if 0 <= gap <= self._numbers[smaller] and cast(int, values[larger]) < cast(int, values[smaller]):
                values[larger] = cast(int, values[smaller]) + rng.choice([0, 1, gap])

    def _point(self, values: dict[str, Param]) -> Point:
        return tuple((name, value) for name, value in values.items() if value != self.own[name])

    def allows(self, point: Point) -> bool:
        values = self.own | dict(point)
        if not self._is_declared(values) or (self._old and not self._old.can_take(self.own, values)):
            return False
        if not self._old and any(self._may_bound(*pair) for pair in self._reversed(values)):
            return False
        if not (case := self.case(point)):
            return False
        if all(self._has_bound(name) for name, _ in point):
            return True
        return _bytes(case) <= max(2 * _bytes(self._base), _SMALL_BYTES) and _threads(case) <= max(
            2 * _threads(self._base), _FEW_THREADS
        )

    def _has_bound(self, name: str) -> bool:
        """Whether the case itself says how large it may be."""
        limits = self._template.limits.params.get(name)
        return isinstance(limits, list) or (isinstance(limits, ParamRange) and limits.high is not None)

    def _is_declared(self, values: dict[str, Param]) -> bool:
        for name, limits in self._template.limits.params.items():
            if isinstance(limits, ParamRange):
                try:
                    low, high, step = _bounds(limits, values)
                except CaseError:
                    return False
                if not low <= (value := cast(int, values[name])) <= high or value % step:
                    return False
        return True

    def _reversed(self, values: dict[str, Param]) -> Iterator[tuple[str, str]]:
        """The pairs of which the first is no longer at least the second."""
        for a, b in permutations(self._numbers, 2):
            if self._numbers[a] >= self._numbers[b] and cast(int, values[a]) < cast(int, values[b]):
                yield a, b

    def _may_bound(self, larger: str, smaller: str) -> bool:
        """As a stride does a width, which no old build is there to show. Two extents of one buffer do not."""
        a, b = self._effects[larger], self._effects[smaller]
        declared = self._template.limits.params
        if not (a and b and (a.inputs or a.outputs)) or larger in declared:
            return False
        # Of two that are equal, either may be the stride. A range says which, or a reference refuses the other.
        if self._numbers[larger] == self._numbers[smaller] and (
            smaller in declared or reference_of(self._base)
        ):
            return False
        return not (a.inputs | a.outputs) & (b.inputs | b.outputs) and not (b.block or b.build)

    def _traits(self, point: Point) -> Iterator[Hashable]:
        """The ways in which it may break a rule that the case's own values keep."""
        yield from self._reversed(self.own | dict(point))
        for name, value in point:
            if (own := self._numbers.get(name)) is not None and isinstance(value, int):
                yield name, value > own
                yield from ((name, "%", step) for step in (2, *_EDGES) if value % step and not own % step)
                yield from ((name, ">", edge) for edge in _EDGES if own <= edge < value)

    def _is_avoided(self, point: Point) -> bool:
        """A trait gets another chance now and then, as another may have been to blame."""
        patience = _DROPS_TO_AVOID + len(self._seen).bit_length() // 3
        return any(self._dropped[t] >= patience * (1 + self._taken[t]) for t in self._traits(point))

    def learn(self, point: Point, is_taken: bool) -> None:
        (self._taken if is_taken else self._dropped).update(self._traits(point))

    def smaller(self, point: Point, name: str) -> Iterator[Point]:
        """With smaller values of one param, the smallest first."""
        values = self.own | dict(point)
        limits = self._template.limits.params.get(name)
        if isinstance(limits, list) or name in self._compiled:
            candidates = [self.own[name]] * (values[name] != self.own[name])
        else:
            now = cast(int, values[name])
            steps = {1, 2, 3, 5, now // 2, *(edge + more for edge in _EDGES for more in (0, 1))}
            candidates = [step for step in sorted(steps) if 0 < step < now]
        yield from filter(self.allows, (self._point(values | {name: value}) for value in candidates))


def _bounds(limits: ParamRange, values: dict[str, Param]) -> tuple[float, float, int]:
    params = Params(values, [])
    low = -math.inf if limits.low is None else params.integer(limits.low)
    high = math.inf if limits.high is None else params.integer(limits.high)
    if low > high:
        raise CaseError("the range is empty")
    return low, high, params.integer(limits.multiple_of, 1)


def _bytes(case: Case) -> int:
    return sum(buffer.size for buffer in case.buffers)


def _threads(case: Case) -> int:
    return sum(math.prod(launch.grid) * math.prod(launch.block or (32,)) for launch in case.launches)
