"""The results that a case's author expects, which are checked apart from the golden."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.tolerance import Tolerance


class Printed(Data, frozen=True):
    buffer: str
    scalar: str = ""  # as the `type:` line names it; the binder fills it in. Without one, words print in hex


class SlangExpectation(Data, frozen=True, tag="SlangExpectation"):
    """The text that Slang's runner would print, compared with a file of values or FileCheck's patterns."""

    printed: tuple[Printed, ...]
    text: Blob
    origin: str  # the file that `text` came from
    prefix: str | None = None  # FileCheck's; None when `text` is the output itself
    typed: bool = False  # -output-using-type
    console: bool = False  # whether it is about what the kernel printed, and not its buffers
    warnings: str = ""  # the compiler's, which console patterns may match; the binder fills them in


class SlangcExpectation(Data, frozen=True, tag="SlangcExpectation"):
    """The exit status and output of slangc, as Slang's runner writes them down."""

    text: Blob
    origin: str  # the file that `text` came from
    prefix: str | None = None  # FileCheck's; None when `text` is the output itself
    hides_source: bool = False  # that which SPIR-V embeds, where patterns would match themselves


FORMAT_DTYPES = {
    "Hex8": "uint8",
    **{f"Hex{bits}": f"uint{bits}" for bits in (16, 32, 64)},
    **{
        f"{kind}{bits}": f"{kind.lower()}{bits}" for kind in ("Int", "UInt", "Float") for bits in (16, 32, 64)
    },
    "Depth32": "float32",
    "Bool": "uint32",
}


class PipelineBuffer(Data, frozen=True):
    """An entry of the pipeline's `Buffers`."""

    name: str
    format: str  # a key of FORMAT_DTYPES
    # For each member of a resource array, the name of the case's output, or bytes that no shader writes.
    members: tuple[tuple[str | None, Blob | None], ...]
    counters: tuple[str, ...] = ()  # names of outputs
    channels: int = 1
    stride: int = 0
    extent: tuple[int, int, int] = (0, 0, 0)  # width, height, depth
    mips: int = 1


class ResultRule(Data, frozen=True):
    label: str
    rule: Literal["BufferExact", "BufferFloatULP", "BufferFloatEpsilon"]
    actual: str
    expected: str
    ulp: int = 0
    epsilon: float = 0.0
    zero_tolerance: float = 0.0
    any_denormal: bool = True  # an expected subnormal may come out as zero


class OffloadExpectation(Data, frozen=True, tag="OffloadExpectation"):
    buffers: tuple[PipelineBuffer, ...] = ()
    results: tuple[ResultRule, ...] = ()
    patterns: Blob | None = None  # FileCheck's directives, on the lines where the file has them
    prefix: str = "CHECK"
    before_buffers: str = ""  # the other blocks of the pipeline, as they are printed
    after_buffers: str = ""
    must_fail: bool = False  # the RUN line starts with `not`
    refusal: str = ""  # the message for a pipeline that is refused before it runs


class ExpectedValues(Data, frozen=True, tag="ExpectedValues"):
    buffer: str
    data: Blob  # of the buffer's dtype and shape
    tolerance: Tolerance
    origin: str = "expect"


class Reference(Data, frozen=True, tag="Reference"):
    """A Python function. It is replaced by the `ExpectedValues` that it gives, so it is never stored."""

    file: str
    function: str
    label: str  # as the case file spells it
    params: dict[str, int | float | str | bool]
    tolerances: dict[str, Tolerance]


Expectation = ExpectedValues | Reference | SlangExpectation | SlangcExpectation | OffloadExpectation
