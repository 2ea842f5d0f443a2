"""Backends execute a `Plan`. They return bytes and samples, never verdicts."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Protocol, cast, runtime_checkable

from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.plan import Plan
from goldendb.model.recording import Recording


class Memory(Protocol):
    """One allocation. `write` and `read` span all of it as uint8, guard bands included."""

    @property
    def address(self) -> int:
        """Of the first byte after the leading guard band; for a texture or sampler, its handle."""

    def write(self, data: Array) -> None: ...

    def read(self) -> Array: ...

    def close(self) -> None: ...


class Program(Protocol):
    """A loaded build with its memory, which the caller fills before each `launch`."""

    @property
    def memory(self) -> Mapping[str, Memory]: ...

    @property
    def timing_method(self) -> str: ...

    def launch(self, reorder: bool = False) -> None:
        """Runs every dispatch and waits. With `reorder`, threads run in another order where we choose it.

        A kernel's variables start from their initial values, here and in `time`, unless they are in `memory`.
        """

    def checkpoint(self, names: Collection[str]) -> None:
        """Remembers what these allocations hold now."""

    def time(self, count: int) -> list[float]:
        """The seconds of `count` launches. Each starts from the checkpoint, which is restored untimed."""

    def close(self) -> None: ...


@runtime_checkable
class Calls(Protocol):
    """A program that may allocate memory of its own, and return arrays."""

    def call(self, reorder: bool, poison: int) -> Mapping[str, Array]:
        """As `launch`, with this byte in its fresh allocations. It may also raise `CallFailed`."""


class Device(Protocol):
    @property
    def info(self) -> DeviceInfo: ...

    @property
    def uuid(self) -> str | None:
        """Of a GPU, in hex, which CUDA and Vulkan give alike. It names a machine, so it is not part of `info`."""

    def load(self, build: Build | Recording, plan: Plan) -> Program:
        """Here and in `Program`, errors are `CaseError`, `Unsupported` or `KernelFault`."""


class Host(Device, Protocol):
    """A device whose memory can be handed to a function."""

    @property
    def stream(self) -> int:
        """The handle of one that a function may use."""

    def allocate(self, size: int, guard: int) -> Memory: ...

    def synchronize(self) -> None: ...


@runtime_checkable
class TimesSteps(Protocol):
    """A program of several steps, such as a recording."""

    def time_steps(self, count: int) -> list[list[float]]:
        """The seconds of each step, `count` times, unless there is only one or there are very many."""


@runtime_checkable
class Throttles(Protocol):
    """A device that can tell when its clocks are held down."""

    def throttling(self) -> str | None:
        """The reason, if they are now."""


def open_device(backend: str) -> Device:
    """Raises `DeviceUnavailable`, with the remedy. Only worker processes call this."""
    return cast(Device, import_module(f"{__name__}.{backend}").open_device())
