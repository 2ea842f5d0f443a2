"""What one call of a function asked of the GPU, in a form that can be repeated without the function."""

from msgspec.structs import replace

from goldendb.model.base import Data
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.case import Dim3, Packed
from goldendb.model.dtypes import DType


class Address(Data, frozen=True):
    target: str  # a buffer of the case, or a region
    offset: int = 0


class Region(Data, frozen=True):
    """Memory that is no buffer of the case. With no contents it starts as zeros, or as its module has it."""

    name: str
    size: int
    contents: Packed | None = None
    is_fresh: bool = False  # the call allocated it, so it starts as poison
    variable: tuple[int, str] | None = None  # a module, and its symbol


class KernelLaunch(Data, frozen=True, tag="KernelLaunch"):
    module: int
    symbol: str
    name: str  # demangled
    code: str  # a digest of its instructions
    grid: Dim3
    block: Dim3
    parameters: Packed  # all of them, at their offsets
    shared_bytes: int = 0  # dynamic
    cluster: Dim3 | None = None
    cooperative: bool = False
    overlaps: bool = False  # it may start before the previous kernel ends
    carveout: int | None = None
    registers: int = 0
    local_bytes: int = 0
    static_shared_bytes: int = 0
    library: str = ""  # such as cuBLAS, if that launched it

    @property
    def short_name(self) -> str:
        """Without its types and template arguments."""
        name = self.name.replace("(anonymous namespace)::", "").removeprefix("void ")
        return name.partition("<")[0].partition("(")[0]


class Copy(Data, frozen=True, tag="Copy"):
    """One from the host is repeated from a region that holds its bytes."""

    destination: Address
    source: Address
    size: int


class Memset(Data, frozen=True, tag="Memset"):
    destination: Address
    value: int
    width: int  # of the value, in bytes
    count: int


Step = KernelLaunch | Copy | Memset


class Returned(Data, frozen=True):
    """Where an array that the function returned lies."""

    name: str
    first: Address  # of its first element
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None


class Recording(Data, frozen=True):
    modules: tuple[Blob, ...]  # cubins as zstd, with zeros for the kernels that are not launched
    regions: tuple[Region, ...]
    steps: tuple[Step, ...]
    returned: tuple[Returned, ...] = ()

    @property
    def launches(self) -> list[KernelLaunch]:
        return [step for step in self.steps if isinstance(step, KernelLaunch)]

    @property
    def digest(self) -> str:
        """Equal for recordings that execute the same instructions in the same steps, on the same memory."""
        steps = [
            replace(step, module=0, symbol="", name="", library="")
            if isinstance(step, KernelLaunch)
            else step
            for step in self.steps
        ]
        return fingerprint([steps, [replace(region, variable=None) for region in self.regions]])
