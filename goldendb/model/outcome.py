"""What a run gave, and what is made of it."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.dtypes import Array, DType, view

Verdict = Literal[
    "skip", "error", "crash", "timeout", "fail", "flaky", "stale", "diff", "new", "pass", "xfail", "xpass"
]
Check = Literal["setup", "execution", "memory", "repeat", "golden", "expectation"]


class Finding(Data, frozen=True):
    verdict: Verdict | Literal["warning"]
    check: Check
    message: str
    buffer: str | None = None


class Output(Data, frozen=True):
    """A buffer after the launches, with zeros in its padding."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    data: Blob
    # One byte a number, in the order of `leaves`: 1 where a `partial` buffer was left as poison.
    unwritten: Blob | None = None

    @property
    def array(self) -> Array:
        return view(self.data.data, self.dtype, self.shape)


class Timing(Data, frozen=True):
    metric: str  # `run`, `compile`, or `compile.` and a stage
    method: str  # samples are comparable only within one method
    seconds: tuple[float, ...]
