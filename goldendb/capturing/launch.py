"""A launch, as a hook describes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from goldendb.interop import driver
from goldendb.interop.arrays import Strided, on_device
from goldendb.model.case import Dim3
from goldendb.model.dtypes import Array
from goldendb.model.errors import Unsupported


@dataclass(frozen=True)
class Source:
    text: str
    options: tuple[str, ...] = ()  # with those that the library adds
    generated_by: str = ""  # the library, where the program did not write it


@dataclass(frozen=True)
class Argument:
    data: bytes
    dtype: np.dtype[Any] | None = None  # of what is passed by value
    array: Strided | None = None  # all of the array that a pointer leads into
    is_output: bool = False  # by the program's own word


class Memory(Protocol):
    """The memory that a launch works on."""

    @property
    def target(self) -> str: ...

    def settle(self) -> None:
        """Waits for all queued work."""

    def read(self, address: int, size: int) -> Array: ...

    def allocation_at(self, address: int) -> tuple[int, int] | None: ...

    def variable(self, symbol: str) -> tuple[int, int]: ...


@dataclass(frozen=True)
class SeenLaunch:
    grid: Dim3
    block: Dim3
    arguments: tuple[Argument, ...]
    memory: Memory
    shared_bytes: int = 0
    cooperative: bool = False
    is_packed: bool = False  # into one block, where an argument that is too wide displaces the next
    cluster: Dim3 | None = None


@dataclass(frozen=True)
class GpuMemory:
    stream: int
    find_variable: Callable[[str], tuple[int, int]]

    @property
    def target(self) -> str:
        with driver.context_of():
            return driver.current_device().target

    def settle(self) -> None:
        with driver.context_of():
            if driver.is_building_graph(self.stream):  # a wait would ruin the graph
                raise Unsupported("it is being recorded into a CUDA graph, not executed")
            driver.synchronize()

    def read(self, address: int, size: int) -> Array:
        with driver.context_of():
            return driver.read(address, size)

    def allocation_at(self, address: int) -> tuple[int, int] | None:
        with driver.context_of():
            return driver.allocation_at(address)

    def variable(self, symbol: str) -> tuple[int, int]:
        with driver.context_of():
            return self.find_variable(symbol)


def dimensions(extents: Sequence[int]) -> Dim3:
    return cast(Dim3, (*map(int, extents), 1, 1, 1)[:3])


def whole_array(array: Any) -> Strided | None:
    """What a view is a view of, since a kernel may reach beyond the view, as into a halo."""
    while hasattr(base := getattr(array, "base", None), "__cuda_array_interface__"):
        array = base
    return on_device(array)


def address_bytes(address: int) -> bytes:
    return address.to_bytes(8, "little")
