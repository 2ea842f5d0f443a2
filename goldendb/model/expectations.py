"""The results that a case's author expects, which are checked apart from the golden."""

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.offload_expectation import OffloadExpectation
from goldendb.model.slang_expectation import SlangExpectation
from goldendb.model.tolerance import Tolerance


class ExpectedValues(Data, frozen=True, tag=True):
    buffer: str
    data: Blob  # of the buffer's dtype and shape
    tolerance: Tolerance
    origin: str = "expect"


class Reference(Data, frozen=True, tag=True):
    """A Python function. It is replaced by the `ExpectedValues` that it gives, so it is never stored."""

    file: str
    function: str
    label: str  # as the case file spells it
    params: dict[str, int | float | str | bool]
    tolerances: dict[str, Tolerance]


Expectation = ExpectedValues | Reference | SlangExpectation | OffloadExpectation
