"""Encodes tensor maps. Each holds its buffer's address, and so is made whenever a case is loaded."""

import ctypes
from collections.abc import Callable

from cuda.bindings import driver

from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.model.case import Packed
from goldendb.model.tensor_map import TENSOR_MAP_BYTES

_FILLS = {"zero": "NONE", "nan": "NAN_REQUEST_ZERO_FMA"}


def parameter_bytes(parameter: Packed, address_of: Callable[[str], int]) -> bytes:
    if not (found := parameter.tensor_map):
        return parameter.resolve(address_of)
    (pointer,) = parameter.pointers
    promotion = "NONE" if found.l2_promotion == "none" else f"L2_{found.l2_promotion}"
    with translated_errors(f"encode the tensor map of {pointer.target}"):
        encoded = checked(
            driver.cuTensorMapEncodeTiled(
                getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{found.dtype.upper()}"),
                len(found.shape),
                address_of(pointer.target) + pointer.offset,
                [driver.cuuint64_t(n) for n in reversed(found.shape)],
                [driver.cuuint64_t(n) for n in reversed(found.strides or (0,))],  # it refuses a null pointer
                [driver.cuuint32_t(n) for n in reversed(found.box)],
                [driver.cuuint32_t(n) for n in reversed(found.element_strides)],
                getattr(driver.CUtensorMapInterleave, f"CU_TENSOR_MAP_INTERLEAVE_{found.interleave.upper()}"),
                getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{found.swizzle.upper()}"),
                getattr(driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
                getattr(driver.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{_FILLS[found.fill]}"),
            )
        )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
