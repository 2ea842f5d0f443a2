"""Describes the launches of CuPy's `RawKernel`, which is also what a `RawModule` hands out."""

import ctypes
import functools
import gc
import sys
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from goldendb.capturing import hooks
from goldendb.capturing.launch import (
    Argument,
    GpuMemory,
    SeenLaunch,
    Source,
    address_bytes,
    dimensions,
    whole_array,
)
from goldendb.interop import driver
from goldendb.interop.arrays import Strided
from goldendb.model.errors import Unsupported

_NO_SOURCE = "its module was loaded from a binary, so there is no source"
_LIBRARY = ("cupy.", "cupyx.")


def hook(cupy: ModuleType, undo: ExitStack) -> None:
    """A `RawKernel` launches by calling its `kernel`, so that is what is replaced."""
    original = vars(cupy.RawKernel)["kernel"]

    class Recorded(cupy.cuda.Function):  # type: ignore[name-defined, misc]
        def __call__(
            self,
            grid: Any,
            block: Any,
            args: Any,
            shared_mem: int = 0,
            stream: Any = None,
            enable_cooperative_groups: bool = False,
        ) -> None:
            def describe() -> SeenLaunch:
                handle = (cupy.cuda.get_current_stream() if stream is None else stream).ptr
                memory = GpuMemory(handle, functools.partial(driver.variable, self.module.ptr))
                blocks, threads = (dimensions([max(1, n) for n in given]) for given in (grid, block))
                arguments = tuple(_argument(cupy, given) for given in args)
                return SeenLaunch(
                    blocks, threads, arguments, memory, int(shared_mem), enable_cooperative_groups
                )

            run = functools.partial(
                super().__call__, grid, block, args, shared_mem, stream, enable_cooperative_groups
            )
            if recorder := hooks.current():
                is_generated = sys._getframe(1).f_globals.get("__name__", "").startswith(_LIBRARY)
                recorder.record(_source(cupy, self.raw, is_generated), self.raw.name, describe, run)
            else:
                run()

    def kernel(raw: Any) -> Any:
        function = Recorded(original.__get__(raw).module, raw.name)
        function.raw = raw
        return function

    _set(cupy.RawKernel, "kernel", property(kernel), undo)


def _set(owner: type, name: str, value: object, undo: ExitStack) -> None:
    """Cython's classes refuse `setattr`, and a subclass would miss the kernels that the program has already."""

    def put(value: object) -> None:
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))

    undo.callback(put, vars(owner)[name])
    put(value)


def _source(cupy: ModuleType, raw: Any, is_generated: bool) -> Source | str:
    if raw.code is None:
        return _NO_SOURCE
    return Source(raw.code, (*raw.options, *_implied(cupy, raw.backend)), "CuPy" if is_generated else "")


@functools.cache
def _implied(cupy: ModuleType, backend: str) -> tuple[str, ...]:
    """The options that CuPy adds to every compile."""
    headers = Path(cupy.__file__ or "").parent / "_core" / "include"
    return "-ftz=true", *(["-default-device"] if backend == "nvrtc" else []), f"-I{headers}"


def _argument(cupy: ModuleType, given: Any) -> Argument:
    """By the rules of CuPy's `_pointer`."""
    if given is None:
        return Argument(bytes(8))
    if isinstance(given, cupy.ndarray):
        return Argument(address_bytes(given.data.ptr), array=whole_array(given))
    if isinstance(given, cupy.cuda.MemoryPointer):  # the driver knows only the pool's whole block
        block = Strided(given.mem.ptr, np.dtype("V1"), (given.mem.size,)) if given.mem.size else None
        return Argument(address_bytes(given.ptr), array=block)
    if not isinstance(given, int | float | complex | np.generic | np.ndarray):
        raise Unsupported(f"it takes a {type(given).__name__}, which a case file cannot hold")
    value = np.asarray(given)
    return Argument(value.tobytes(), value.dtype)
