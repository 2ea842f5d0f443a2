"""What a run gave, and what is made of it."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.dtypes import Array, DType, view

Verdict = Literal[
    "skip", "error", "crash", "timeout", "fail", "flaky", "stale", "diff", "new", "pass", "xfail", "xpass"
]
Check = Literal[
    "setup",
    "execution",
    "memory",
    "sanitizer",
    "repeat",
    "golden",
    "expectation",
    "cross-check",
    "database",
    "toolchain",
]
MEMORY_CHECKS = ("memory", "sanitizer")


class Finding(Data, frozen=True):
    verdict: Verdict | Literal["warning"]
    check: Check
    message: str
    buffer: str | None = None

    @property
    def is_golden_warning(self) -> bool:
        """Whether it says that the golden vouches for less than the verdict suggests. Even `-q` shows that."""
        return (self.verdict, self.check) == ("warning", "golden")


NO_GOLDEN = Finding("new", "golden", "it has no golden yet")
# Stored runs are recognized by these, so their words must stay.
OF_XFAIL_TEST = Finding("warning", "setup", "its test is expected to fail")
OF_FAILED_TEST = Finding("warning", "setup", "a test that ran it failed by itself")
COLLECTED = Finding("warning", "database", "its sources and buffers are gone: `goldendb gc` dropped them")
NOT_ALL_VARIANTS = Finding(
    "warning", "golden", "same_across did not compare it with the variants that were not selected"
)
NEWLY_FAILS = Finding("warning", "toolchain", "it does not fail with the old toolchain")
FAILS_WITH_BOTH = Finding("warning", "toolchain", "it fails with the old toolchain too")
FIXED = Finding("warning", "toolchain", "it fails only with the old toolchain")
OTHER_CODE = Finding("warning", "toolchain", "its machine code has changed")


class Output(Data, frozen=True):
    """A buffer after the launches, with zeros in its padding."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    data: Blob
    # One byte a number, in the order of `leaves`: 1 where the kernel wrote nothing. `data` has zeros there.
    unwritten: Blob | None = None

    @property
    def array(self) -> Array:
        return view(self.data.array, self.dtype, self.shape)


class Timing(Data, frozen=True):
    metric: str  # `run`, `compile`, or `compile.` and a stage
    method: str  # samples are comparable only within one method
    seconds: tuple[float, ...]


class Element(Data, frozen=True):
    """One number that differs, as text, so that nothing is lost to rounding."""

    index: tuple[int, ...]  # in the buffer's shape
    field: str  # within a struct or complex number, such as `.pos[1]`
    expected: str
    actual: str
    expected_hex: str
    actual_hex: str

    @property
    def place(self) -> str:
        return (str(list(self.index)) if self.index else "") + self.field


class Difference(Data, frozen=True):
    """How a buffer differs, beyond its tolerance. An error is infinite where one side is NaN or infinite."""

    buffer: str
    count: int  # of elements
    total: int
    first: Element
    worst: Element  # by absolute error
    max_abs: float
    max_rel: float
    max_ulp: float
