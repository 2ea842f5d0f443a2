"""How the tensor memory accelerator sees a buffer: the arguments of `cuTensorMapEncodeTiled`."""

from typing import Literal

from goldendb.model.base import Data

TENSOR_MAP_BYTES = 128

Interleave = Literal["none", "16B", "32B"]
Swizzle = Literal["none", "32B", "64B", "128B", "128B_atom_32B", "128B_atom_32B_flip_8B", "128B_atom_64B"]
Promotion = Literal["none", "64B", "128B", "256B"]


class TensorMap(Data, frozen=True):
    """Its axes are in C order, which is the reverse of the driver's."""

    dtype: str  # as in CUtensorMapDataType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, of all axes but the last
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: Interleave = "none"
    swizzle: Swizzle = "none"
    l2_promotion: Promotion = "none"
    fill: Literal["zero", "nan"] = "zero"
