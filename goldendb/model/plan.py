"""A case bound to a build: all that a backend needs, and what is stored as the run's bindings."""

from goldendb.model.base import Data
from goldendb.model.case import Dim3, Packed
from goldendb.model.pipeline import Descriptor, Draw
from goldendb.model.recording import Recording
from goldendb.model.shader import Sampler, Texture

# The byte that unset memory holds, in one launch after another. In every float type these are tiny, huge and a NaN,
# and as integers they have both signs. A maximum hides all but the second, and a factor of zero all but the third.
TINY, HUGE, NAN = POISONS = (0xA5, 0x5A, 0xFF)
STREAM = "<stream>"  # as a pointer's target: the handle of the stream that a function is given


class Allocation(Data, frozen=True):
    """Memory for the case's buffer of this name, or for a block that the binder made."""

    name: str
    size: int
    guard: int = 0  # further bytes on each side
    contents: Packed | None = None  # of a block
    symbol: str | None = None  # the binary's own variable, in place of new memory
    texture: Texture | None = None
    texel: str = ""  # a texture's scalar dtype
    sampler: Sampler | None = None  # with no texture, the allocation is the sampler itself


class Dispatch(Data, frozen=True):
    symbol: str
    grid: Dim3
    block: Dim3
    parameters: tuple[Packed, ...] = ()
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False
    draw: Draw | None = None
    push_constants: Packed | None = None
    specialization: tuple[tuple[int, bytes], ...] = ()  # constant id, value
    result: str | None = None  # the dtype of the number that a host function returns


class Binding(Data, frozen=True):
    """Where one parameter went, for people to read."""

    path: str
    block: str  # what `offset` counts from
    offset: int
    resource: str | None  # None for plain bytes


class Plan(Data, frozen=True):
    allocations: tuple[Allocation, ...]
    dispatches: tuple[Dispatch, ...]
    bindings: tuple[Binding, ...] = ()
    descriptors: tuple[Descriptor, ...] = ()
    recording: Recording | None = None  # of a function, once that has reproduced its outputs
