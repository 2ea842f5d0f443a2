"""Spells a buffer's length in a case's params. Shapes are flat, since a launch does not show the order of the axes."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from goldendb.drafting.launches import Launch
from goldendb.drafting.terms import Term, combine, constant

_MOST_FACTORS = 7


class Length(NamedTuple):
    elements: int
    spelled: int | float | str
    is_natural: bool  # the sizes alone explain it. One that needs the block's size suggests an overrun


class Lengths:
    def __init__(self, sizes: Sequence[Term], launch: Launch, fixed: Sequence[int] = ()) -> None:
        """`fixed` are the sizes that the kernel has as constants."""
        sizes = [term for term in sizes if term.value > 1][:_MOST_FACTORS]
        subsets = (some for count in range(len(sizes) + 1) for some in itertools.combinations(sizes, count))
        self._sizes, self._products = sizes, [_product(some) for some in subsets]
        self._known: dict[int, Length] = {}
        for term, is_natural in self._formulas(launch):
            self._known.setdefault(int(term.value), _length(term, is_natural))
        for count in fixed_lengths(fixed):
            if count not in self._known or not self._known[count].is_natural:
                self._known[count] = Length(count, count, True)

    def _formulas(self, launch: Launch) -> Iterator[tuple[Term, bool]]:
        """The plainest first."""
        sizes, products, blocks = self._sizes, self._products, _product(launch.grid)
        natural = [
            *products,
            *(term for term in launch.integers.values() if term.names),
            *(_product([size, size]) for size in sizes),
            blocks,
            *(combine("+", size, constant(1)) for size in sizes),
            *(_product([product, constant(times)]) for times in (2, 3, 4) for product in products),
            *(_product([blocks, size]) for size in sizes),
            *(_product([product, size]) for size in sizes for product in products),
        ]
        yield from ((term, True) for term in natural)
        yield _product([blocks, *launch.block]), not sizes
        yield from ((constant(1 << power), not sizes or power < 9) for power in range(2, 25))

    def up_to(self, most: int) -> list[int]:
        return sorted(count for count in self._known if 0 < count < most)

    def holding(self, count: int) -> Length:
        """The least that is known, or else the number itself."""
        longer = (length for length in self._known.values() if length.elements >= count)
        return min(longer, default=Length(count, count, False))

    def exactly(self, count: int) -> Length:
        """For what is written. It is longer only where an array of the sizes has a border that is left alone."""
        if count in self._known:
            return self._known[count]
        if parts := [p for p in self._products[1:] if count % p.value == 0 and count <= 64 * p.value]:
            part = max(parts, key=lambda term: term.value)
            return _length(_product([part, constant(count // part.value)]), True)
        bordered = (_length(term, True) for term in self._products if count < term.value < 1.5 * count)
        return min(
            bordered, key=lambda length: length.elements, default=Length(count, count, not self._sizes)
        )


def fixed_lengths(fixed: Sequence[int]) -> set[int]:
    """Those of the vectors and matrices that have these sizes."""
    return {first * second for first in fixed for second in (1, *fixed)}


def _product(factors: Sequence[Term]) -> Term:
    return reduce(partial(combine, "*"), factors, constant(1))


def _length(term: Term, is_natural: bool) -> Length:
    return Length(int(term.value), term.spelled, is_natural)
