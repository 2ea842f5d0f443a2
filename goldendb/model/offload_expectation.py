"""What an offload-test-suite file expects. `compare.offload` checks it."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob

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


class OffloadExpectation(Data, frozen=True, tag=True):
    buffers: tuple[PipelineBuffer, ...] = ()
    results: tuple[ResultRule, ...] = ()
    patterns: Blob | None = None  # FileCheck's directives, on the lines where the file has them
    prefix: str = "CHECK"
    before_buffers: str = ""  # the other blocks of the pipeline, as they are printed
    after_buffers: str = ""
    must_fail: bool = False  # the RUN line starts with `not`
    refusal: str = ""  # the message for a pipeline that is refused before it runs
