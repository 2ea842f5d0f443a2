"""Describes PyCUDA's launches, all of which end in `Function._launch_kernel`."""

import functools
import inspect
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from goldendb.capturing import hooks
from goldendb.capturing.launch import Argument, GpuMemory, SeenLaunch, Source, dimensions, whole_array
from goldendb.interop.arrays import Strided

_NO_SOURCE = "its module is not a SourceModule, or was built before the capture began"

_call = threading.local()  # the arguments of the call in progress, which know more than their packed bytes


def hook_compiler(compiler: ModuleType, undo: ExitStack) -> None:
    signature = inspect.signature(compiler.SourceModule.__init__)

    def build(original: Any, self: Any, *args: Any, **keywords: Any) -> None:
        original(self, *args, **keywords)
        given = signature.bind(self, *args, **keywords).arguments
        options = compiler.DEFAULT_NVCC_FLAGS if given.get("options") is None else given["options"]
        folders = [*(given.get("include_dirs") or ()), Path(compiler.__file__ or "").parent / "cuda"]
        architecture = [f"-arch={given['arch']}"] if given.get("arch") else []
        is_generated = sys._getframe(2).f_globals.get("__name__", "").startswith("pycuda.")
        self.module._goldendb_source = Source(
            str(given["source"]),
            (*options, *architecture, *(f"-I{folder}" for folder in folders)),
            "PyCUDA" if is_generated else "",
        )

    _wrap(compiler.SourceModule, "__init__", build, undo)


def hook_driver(cuda: ModuleType, undo: ExitStack) -> None:
    def get_function(original: Any, module: Any, name: str) -> Any:
        function = original(module, name)
        function._goldendb_home = module, name
        return function

    def plain_call(original: Any, function: Any, *args: Any, **keywords: Any) -> Any:
        _call.arguments = args
        try:
            return original(function, *args, **keywords)
        finally:
            _call.arguments = None

    def launch(
        original: Any, function: Any, grid: Any, block: Any, packed: Any, shared: int, stream: Any
    ) -> None:
        module, name = vars(function).get("_goldendb_home", (None, "a PyCUDA kernel"))

        def describe() -> SeenLaunch:
            given = getattr(_call, "arguments", None)
            arguments = (
                _prepared(function.arg_format, packed) if given is None else _plain(cuda, given, packed)
            )
            memory = GpuMemory(0 if stream is None else stream.handle, module.get_global)
            return SeenLaunch(
                dimensions(grid), dimensions(block), arguments, memory, int(shared), is_packed=True
            )

        run = functools.partial(original, function, grid, block, packed, shared, stream)
        if recorder := hooks.current():
            recorder.record(getattr(module, "_goldendb_source", _NO_SOURCE), name, describe, run)
        else:
            run()

    _wrap(cuda.Module, "get_function", get_function, undo)
    _wrap(cuda.Function, "__call__", plain_call, undo)
    _wrap(cuda.Function, "_launch_kernel", launch, undo)


def _wrap(owner: type, name: str, wrapper: Callable[..., Any], undo: ExitStack) -> None:
    original = vars(owner)[name]
    undo.callback(setattr, owner, name, original)
    setattr(
        owner, name, functools.wraps(original)(lambda *args, **keywords: wrapper(original, *args, **keywords))
    )


def _plain(cuda: ModuleType, given: tuple[Any, ...], packed: bytes) -> tuple[Argument, ...]:
    """By the rules of PyCUDA's `_build_arg_buf`."""
    codes: list[str] = []
    facts: list[dict[str, Any]] = []
    for argument in given:
        is_managed = isinstance(argument, np.ndarray) and isinstance(
            argument.base, cuda.ManagedAllocationOrStub
        )
        if isinstance(argument, np.generic | np.ndarray) and not is_managed:
            codes.append(argument.dtype.char if isinstance(argument, np.number) else f"{argument.nbytes}s")
            facts.append({"dtype": argument.dtype})
            continue
        codes.append("P")
        if is_managed:
            facts.append(
                {"array": Strided(int(argument.base), argument.dtype, argument.shape, argument.strides)}
            )
        elif isinstance(argument, cuda.ArgumentHandler):
            host = argument.array
            array = Strided(int(argument.get_device_alloc()), host.dtype, host.shape, host.strides)
            facts.append({"array": array, "is_output": isinstance(argument, cuda.Out)})
        else:
            facts.append({"array": whole_array(argument)})
    return tuple(Argument(data, **known) for data, known in zip(_split(codes, packed), facts, strict=True))


def _prepared(format: str, packed: bytes) -> tuple[Argument, ...]:
    codes = [
        code
        for count, letter in re.findall(r"(\d*)([^\s\d@])", format)
        for code in ([count + letter] if letter in "sx" else [letter] * int(count or 1))
    ]
    return tuple(map(Argument, _split(codes, packed)))


def _split(codes: list[str], packed: bytes) -> Iterator[bytes]:
    size_of = sys.modules["pycuda._pvt_struct"].calcsize
    for count, code in enumerate(codes, 1):
        end = size_of("".join(codes[:count]))
        if not code.endswith("x"):
            yield bytes(packed[end - size_of(code) : end])
