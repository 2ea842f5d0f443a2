"""Calls a library's entries by the convention of `compilers/include/goldendb/launch.h`."""

import ctypes
import tempfile
from collections.abc import Callable
from contextlib import ExitStack

from goldendb.model.dtypes import Array, size_of, view
from goldendb.model.errors import CallFailed, CaseError, KernelFault, Unsupported
from goldendb.model.plan import Dispatch

_ERRORS = {1: KernelFault, 2: Unsupported, 3: CaseError, 4: CallFailed}
_ALIGNMENT = 64


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("cooperative", ctypes.c_uint),
        ("reorder", ctypes.c_uint),
        ("parameters", ctypes.POINTER(ctypes.c_void_p)),
        ("message", ctypes.c_char * 512),
        ("poison", ctypes.c_uint),
        ("result", ctypes.c_uint8 * 8),
        ("watch", ctypes.c_void_p),
    )


class LibraryEntry:
    def __init__(
        self, library: ctypes.CDLL, dispatch: Dispatch, address_of: Callable[[str], int], watch: int = 0
    ) -> None:
        self._function, self._result = library[dispatch.symbol], dispatch.result
        self._values = [parameter.resolve(address_of) for parameter in dispatch.parameters]
        self._arguments = list(map(_aligned, self._values))
        addresses = (ctypes.c_void_p * len(self._arguments))(*map(ctypes.addressof, self._arguments))
        self._launch = _Launch(
            dispatch.grid,
            dispatch.block,
            dispatch.shared_bytes,
            dispatch.cooperative,
            0,
            addresses,
            watch=watch,
        )

    def __call__(self, reorder: bool, poison: int) -> dict[str, Array]:
        """Gives the number that a host function returns."""
        launch = self._launch
        for argument, value in zip(self._arguments, self._values, strict=True):
            argument.raw = value
        launch.reorder, launch.poison = reorder, poison
        if status := self._function(ctypes.byref(launch)):
            raise _ERRORS[status](launch.message.decode(errors="replace"))
        dtype = self._result
        return {"result": view(bytes(launch.result)[: size_of(dtype)], dtype, ())} if dtype else {}


def _aligned(value: bytes) -> "ctypes.Array[ctypes.c_char]":
    room = ctypes.create_string_buffer(len(value) + _ALIGNMENT)
    return (ctypes.c_char * len(value)).from_buffer(room, -ctypes.addressof(room) % _ALIGNMENT)


def load_library(binary: bytes, resources: ExitStack) -> ctypes.CDLL:
    # The file stays while it is loaded, for the loader takes a reused inode for the same library.
    file = resources.enter_context(tempfile.NamedTemporaryFile(prefix="goldendb-", suffix=".so"))  # noqa: SIM115
    file.write(binary)
    file.flush()
    try:
        library = ctypes.CDLL(file.name)
    except OSError as error:
        raise CaseError(f"the build cannot be loaded: {str(error).replace(file.name + ': ', '')}") from None
    resources.callback(ctypes.CDLL(None).dlclose, ctypes.c_void_p(library._handle))
    return library
