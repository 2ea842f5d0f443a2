"""Tells a kernel's faults from launches that the driver refuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from goldendb.model.errors import CaseError, KernelFault, Unsupported


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a call through NVIDIA's bindings, which fails as a call through PyCUDA does."""
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        kind = cuda.MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else cuda.Error
        raise kind(driver.cuGetErrorString(status)[1].decode())
    return values[0] if len(values) == 1 else values


@contextmanager
def translated_errors(action: str) -> Iterator[None]:
    try:
        yield
    except cuda.Error as error:
        # A fault is sticky: every later call in the context reports it.
        (status,) = driver.cuCtxSynchronize()
        if status != driver.CUresult.CUDA_SUCCESS:
            raise KernelFault(driver.cuGetErrorString(status)[1].decode()) from None
        if isinstance(error, cuda.MemoryError):
            raise Unsupported(f"the GPU has too little free memory to {action}") from None
        raise CaseError(f"the driver refuses to {action}: {str(error).rpartition('failed: ')[2]}") from None
