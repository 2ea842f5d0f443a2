"""Encodes tensor maps. Each holds its buffer's address, and so is made whenever a case is loaded."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver

from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.model.case import Packed
from goldendb.model.tensor_map import TENSOR_MAP_BYTES, TensorMap

_FILLS = {"zero": "NONE", "nan": "NAN_REQUEST_ZERO_FMA"}


def parameter_bytes(parameter: Packed, address_of: Callable[[str], int]) -> bytes:
    if not parameter.tensor_map:
        return parameter.resolve(address_of)
    (pointer,) = parameter.pointers
    # NVIDIA's bindings do not align the result as the driver requires.
    room = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
    result = ctypes.byref(room, -ctypes.addressof(room) % TENSOR_MAP_BYTES)
    arguments = _arguments(parameter.tensor_map, address_of(pointer.target) + pointer.offset)
    with translated_errors(f"encode the tensor map of {pointer.target}"):
        checked((driver.CUresult(ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled(result, *arguments)),))
    return ctypes.string_at(result, TENSOR_MAP_BYTES)


def _arguments(found: TensorMap, address: int) -> list[Any]:
    def axes(kind: Any, numbers: Sequence[int]) -> Any:
        return (kind * len(found.shape))(*reversed(numbers))

    promotion = "NONE" if found.l2_promotion == "none" else f"L2_{found.l2_promotion}"
    return [
        int(getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{found.dtype.upper()}")),
        len(found.shape),
        ctypes.c_void_p(address),
        axes(ctypes.c_uint64, found.shape),
        axes(ctypes.c_uint64, found.strides),
        axes(ctypes.c_uint32, found.box),
        axes(ctypes.c_uint32, found.element_strides),
        int(getattr(driver.CUtensorMapInterleave, f"CU_TENSOR_MAP_INTERLEAVE_{found.interleave.upper()}")),
        int(getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{found.swizzle.upper()}")),
        int(getattr(driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}")),
        int(getattr(driver.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{_FILLS[found.fill]}")),
    ]
