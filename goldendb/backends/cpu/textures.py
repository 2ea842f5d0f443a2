"""Textures and samplers as the plain structs of `compilers/include/slang/texels.h`."""

import ctypes
import math

import numpy as np

from goldendb.backends import Memory
from goldendb.model.dtypes import SCALARS, Array
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Allocation
from goldendb.model.shader import Sampler

_ADDRESS_MODES = ("repeat", "clamp", "mirror", "border", "mirror_once")
_NUMBERS = "fui"
_MAX_EXTENT = 2**31 - 1  # an int


class _Sampler(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("min_linear", "mag_linear", "mip_linear", "address")),
        *((name, ctypes.c_float) for name in ("min_lod", "max_lod", "lod_bias")),
    )


class _Image(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("extent", ctypes.c_int * 3),
        *((name, ctypes.c_int) for name in ("images", "mips", "channels", "bytes", "number", "normalized")),
        ("sampler", _Sampler),
    )


class _Described:
    """Bytes whose handle is the address of their description."""

    def __init__(self, description: ctypes.Structure, data: Array) -> None:
        self._description, self._data = description, data
        self.address = ctypes.addressof(description)

    def write(self, data: Array) -> None:
        self._data[:] = data

    def read(self) -> Array:
        return self._data.copy()

    def close(self) -> None:
        pass


def create(allocation: Allocation) -> Memory:
    sampler, texture = _sampler(allocation.sampler or Sampler("")), allocation.texture
    if texture and (longest := max(*texture.extent, texture.images)) > _MAX_EXTENT:
        raise Unsupported(f"a texture has {longest} texels or layers; this device's limit is {_MAX_EXTENT}")
    try:
        data = np.zeros(allocation.size, np.uint8)
    except MemoryError:
        raise Unsupported(f"cannot allocate {allocation.size} bytes for a texture") from None
    if texture is None:
        return _Described(sampler, data)
    texel = SCALARS[allocation.texel]
    shape = texture.extent, texture.images, texture.mips, texture.channels
    numbers = texel.itemsize, _NUMBERS.index(texel.kind), texture.normalized
    return _Described(_Image(data.ctypes.data, *shape, *numbers, sampler), data)


def _sampler(sampler: Sampler) -> _Sampler:
    filters = (choice == "linear" for choice in (sampler.min_filter, sampler.mag_filter, sampler.mip_filter))
    max_lod = math.inf if sampler.max_lod is None else sampler.max_lod
    return _Sampler(
        *filters, _ADDRESS_MODES.index(sampler.address), sampler.min_lod, max_lod, sampler.lod_bias
    )
