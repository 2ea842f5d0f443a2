"""Poisons the host memory that a Python function allocates."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object
from functools import cache

import numpy as np

_M_PERTURB = -6  # of glibc's mallopt, which then fills what malloc gives with the complement of a byte
_SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's C interface
_RAW_DOMAIN = 0  # of Python's allocators, the one that is malloc

_libc = ctypes.CDLL(None)


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler. Its allocator has the layout of Python's."""

    _fields_ = (("name", ctypes.c_char * 127), ("version", ctypes.c_uint8), ("allocator", c_void_p * 5))


_UNCACHED, _CAPSULE_NAME = _Handler(b"goldendb", 1), b"mem_handler"


@contextmanager
def poisoning(poison: int) -> Iterator[None]:
    """A negative poison does nothing."""
    if poison < 0 or not hasattr(_libc, "mallopt"):
        yield
        return
    set_handler, uncached = _numpys_handlers()
    usual = set_handler(uncached)  # NumPy's own hands out small blocks again as they were left
    _libc.mallopt(_M_PERTURB, 0x100 | poison ^ 0xFF)  # it takes the low byte, and zero would turn it off
    try:
        yield
    finally:
        _libc.mallopt(_M_PERTURB, 0)
        set_handler(usual)


@cache
def _numpys_handlers() -> tuple[Callable[[object], object], object]:
    """The function that replaces NumPy's allocator, and an allocator that calls malloc each time."""
    python = ctypes.pythonapi
    pointer_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", python))
    capsule_of = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", python))
    interface = pointer_of(np._core.multiarray._ARRAY_API, None)  # type: ignore[attr-defined]
    set_handler = PYFUNCTYPE(py_object, py_object)(
        ctypes.cast(interface, ctypes.POINTER(c_void_p))[_SET_HANDLER]
    )
    python.PyMem_GetAllocator(_RAW_DOMAIN, _UNCACHED.allocator)
    return set_handler, capsule_of(ctypes.addressof(_UNCACHED), _CAPSULE_NAME, None)
