"""Whether a result that changed is nearer to its reference than its golden was."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from goldendb.compare.numbers import absolute_error
from goldendb.compare.outputs import columns
from goldendb.model.outcome import Output
from goldendb.model.tolerance import EXACT

RELATIONS = {
    "nearer": "nearer to the reference than",
    "further": "further from the reference than",
    "as near": "about as near to the reference as",
}
_CLEARLY = 1.1  # the ratio of two mean errors, below which another seed could reverse their order


@dataclass(frozen=True)
class Accuracy:
    """Mean absolute errors against the reference."""

    golden: float
    actual: float

    @property
    def trend(self) -> Literal["nearer", "further", "as near"]:
        if self.actual > _CLEARLY * self.golden:
            return "further"
        return "nearer" if self.golden > _CLEARLY * self.actual else "as near"

    def __str__(self) -> str:
        return f"{RELATIONS[self.trend]} the golden (mean error {self.actual:.2g}; the golden's is {self.golden:.2g})"


def accuracy(reference: Output, golden: Output, actual: Output, unordered: bool) -> Accuracy | None:
    """None where both have a NaN or an infinity that the reference lacks."""
    found = Accuracy(*(_mean_error(reference, side, unordered) for side in (golden, actual)))
    return found if math.isfinite(min(found.golden, found.actual)) else None


def _mean_error(reference: Output, output: Output, unordered: bool) -> float:
    total, fields = 0.0, columns(reference, output, unordered, by_writes=False)
    for column in fields:
        for positions in column.differing(EXACT):
            errors = absolute_error(column.expected[positions], column.actual[positions])
            total += float(np.where(np.isnan(errors), np.inf, errors).sum())
    return total / max(sum(len(column.actual) for column in fields), 1)
