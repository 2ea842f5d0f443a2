"""A case: one thing to run, as plain data."""

import json
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import DType, has_floats, is_packed, size_of
from goldendb.model.expectations import Expectation
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Output
from goldendb.model.pipeline import Draw, RegisterBindings
from goldendb.model.shader import PathBindings, Sampler, Texture
from goldendb.model.tensor_map import TensorMap
from goldendb.model.tolerance import EXACT, Tolerance

Access = Literal["in", "out", "inout", "scratch"]
Dim3 = tuple[int, int, int]

MAX_BUFFER_BYTES = 32 << 30
MAX_TIMEOUT_SECONDS = 86400


class Pointer(Data, frozen=True):
    """The eight bytes at `at` receive the address of `target` plus `offset`, or a texture's handle."""

    at: int
    target: str
    offset: int = 0


class Packed(Data, frozen=True):
    """Bytes that hold addresses, which are not known until memory is allocated."""

    data: Blob
    pointers: tuple[Pointer, ...] = ()
    tensor_map: TensorMap | None = None  # which the driver encodes in place of `data`, for the one pointer

    def resolve(self, address_of: Callable[[str], int]) -> bytes:
        if not self.pointers:
            return self.data.data
        data = bytearray(self.data.data)
        for pointer in self.pointers:
            address = address_of(pointer.target) + pointer.offset
            data[pointer.at : pointer.at + 8] = address.to_bytes(8, "little")
        return bytes(data)


class Bytes(Data, frozen=True, tag="Bytes"):
    data: Blob


class Fill(Data, frozen=True, tag="Fill"):
    element: bytes  # repeated to the end


class Arange(Data, frozen=True, tag="Arange"):
    pass


class Random(Data, frozen=True, tag="Random"):
    seed: int
    distribution: Literal["uniform", "integer", "normal"]
    parameters: tuple[int | float, int | float]  # low and exclusive high, or mean and standard deviation


Contents = Bytes | Fill | Arange | Random


class Buffer(Data, frozen=True):
    """Device memory: an array, a texture, or with `symbol` the module's variable of this name."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    access: Access = "in"
    contents: Contents | None = None  # without any, it starts as poison
    pointers: tuple[Pointer, ...] = ()
    tolerance: Tolerance = EXACT
    partial: bool = False
    unordered: bool = False
    symbol: bool = False
    texture: Texture | None = None
    returned: bool = False  # by a function, which gave it its type. No memory is made for it

    @property
    def size(self) -> int:
        return size_of(self.dtype, self.shape)

    @property
    def device_size(self) -> int:
        """Packed numbers take a byte each everywhere else, as in NumPy."""
        return (self.size + 1) // 2 if is_packed(self.dtype) else self.size

    @property
    def is_output(self) -> bool:
        return self.access in ("out", "inout")


class Value(Data, frozen=True):
    """A scalar, vector, struct or pointer that is passed by value."""

    name: str
    dtype: DType
    data: bytes
    shape: tuple[int, ...] = ()
    pointers: tuple[Pointer, ...] = ()
    is_pointer: bool = False  # an address or null, and nothing else
    is_stream: bool = False
    tensor_map: TensorMap | None = None  # of what its one pointer points to


class Return(Data, frozen=True):
    """How to judge an array that a function returns, whose type is not known until it has run."""

    name: str
    tolerance: Tolerance = EXACT
    partial: bool = False
    unordered: bool = False
    expected: Output | None = None  # in a type of its own
    expect_tolerance: Tolerance = EXACT
    origin: str = "expect"


class Launch(Data, frozen=True):
    entry: str
    grid: Dim3
    block: Dim3 | None = None  # a shader states its own
    arguments: tuple[str, ...] = ()  # of a CUDA kernel: names of buffers and values
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False
    draw: Draw | None = None
    arrays: str | None = None  # the library whose arrays a Python function gets
    by_name: bool = False  # whether it gets them by name, where it has those names
    # Those that it may ask for. As Python's JSON, which keeps an infinity apart from the text "inf".
    params: str = ""

    @property
    def keywords(self) -> dict[str, int | float | str | bool]:
        return dict(json.loads(self.params or "{}"))


class Rules(NamedTuple):
    """What a format lets its tests do."""

    may_overrun: bool = False  # guard bands hold zeros, and a memory check that trips is a warning
    may_write_inputs: bool = False
    may_rely_on_order: bool = False  # of threads, so that no launch reorders them
    may_leave_unused: bool = False  # a resource that no parameter takes
    may_fail_to_build: bool = False  # under `xfail`
    untyped_buffers: bool = False  # they hold words in the shader's layout, and get their types from it


_OWN_RULES, _UPSTREAM_RULES = Rules(), Rules(*[True] * len(Rules._fields))


def case_name(path: str, variant: str) -> str:
    return f"{path}[{variant}]" if variant else path


class Tuning(Data, frozen=True):
    """The cases of a file that have the same one must agree."""

    params: tuple[str, ...]  # those of `same_across`
    others: str  # the rest, with their values


class Case(Data, frozen=True):
    path: str  # from the project root, with forward slashes
    variant: str
    kernel: Kernel
    launches: tuple[Launch, ...]
    buffers: tuple[Buffer, ...]
    values: tuple[Value, ...] = ()
    samplers: tuple[Sampler, ...] = ()
    bindings: PathBindings | RegisterBindings | None = None
    expectations: tuple[Expectation, ...] = ()
    timeout: float | None = None
    xfail: str | None = None
    lenient: bool = False  # it is in one of upstream's formats; ask `rules` what that allows
    bytes_moved: int | None = None  # as the author counts them, to show GB/s and FLOP/s
    flops: int | None = None
    slowdown_percent: float | None = None  # in place of the project's threshold
    fixed_params: dict[str, str] = {}  # noqa: RUF012 (those that `variant` does not spell)
    returns: tuple[Return, ...] = ()
    allowed_races: dict[str, str] = {}  # noqa: RUF012 (the reasons, by variable)
    tolerance: Tolerance | None = None  # an override's: see `with_tolerance`
    xfail_origin: str = ""  # the override or the list that gave `xfail`, unless its own file did
    tuning: Tuning | None = None

    @property
    def name(self) -> str:
        return case_name(self.path, self.variant)

    @property
    def group(self) -> str:
        """A name that it shares with the cases that it must agree with."""
        return case_name(self.path, self.tuning.others) if self.tuning else self.name

    @property
    def rules(self) -> Rules:
        return _UPSTREAM_RULES if self.lenient else _OWN_RULES

    def buffer(self, name: str) -> Buffer:
        return next(buffer for buffer in self.buffers if buffer.name == name)

    def obstacle(self, device: DeviceInfo) -> str | None:
        """Why the device cannot take its arguments. That is known before the source, which would not compile."""
        if any(value.tensor_map for value in self.values):
            number = re.search(r"\d+", device.architecture)
            if device.backend != "cuda" or (number and int(number[0]) < 90):
                return "tensor maps need the cuda backend, and sm_90 or later"
        if device.backend != "cuda" and not self.kernel.is_shader and any(b.texture for b in self.buffers):
            return "the textures and surfaces of CUDA C++ need the cuda backend"
        return None

    def with_tolerance(self) -> "Case":
        """Hands `tolerance` to the outputs, once they have their types.

        It is written for many files at once, so an integer may be off only by an `atol` that reaches 1.
        """
        if (given := self.tolerance) is None:
            return self

        def tolerance_of(buffer: Buffer) -> Tolerance:
            if has_floats(buffer.dtype):
                return given
            return Tolerance(atol=given.atol) if given.atol >= 1 else buffer.tolerance

        buffers = (replace(b, tolerance=tolerance_of(b)) if b.is_output else b for b in self.buffers)
        return replace(self, buffers=tuple(buffers))


OTHER_API = "line for another API"  # a kind of `Unchecked`


class Unchecked(Data, frozen=True):
    """A line, a picture or a whole file that no case stands for."""

    path: str
    line: int  # 0 for the whole file
    kind: str  # a noun that a count can precede, such as `SIMPLE line`
    reason: str


class Unrunnable(Data, frozen=True):
    """A case whose verdict is known from reading alone."""

    path: str
    variant: str
    verdict: Literal["skip", "error"]
    reason: str

    @property
    def name(self) -> str:
        return case_name(self.path, self.variant)

    group = name
