"""Texture and surface objects, which PyCUDA lacks. Both live in its primary context."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pycuda.driver as cuda
from cuda.bindings import driver

from goldendb.backends import Memory
from goldendb.backends.cuda.errors import checked, translated_errors
from goldendb.backends.cuda.texture_limits import extents_with_limits
from goldendb.model.dtypes import Array, size_of
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Allocation
from goldendb.model.shader import Sampler, Texture

_FORMATS = {
    "float16": "HALF",
    "float32": "FLOAT",
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
}
_ADDRESS_MODES = {"repeat": "WRAP", "clamp": "CLAMP", "mirror": "MIRROR", "border": "BORDER"}


def create(allocation: Allocation, allocate: Callable[[int], Memory]) -> Memory:
    assert allocation.texture, "on cuda a sampler is part of its texture"
    description = allocation.texture, allocation.texel, allocation.sampler or Sampler("")
    if allocation.texture.linear_memory:
        return LinearTexture(*description, allocate(allocation.size))
    return TextureMemory(*description)


class LinearTexture:
    """Plain memory, which a kernel reads by index."""

    def __init__(self, texture: Texture, texel: str, sampler: Sampler, memory: Memory) -> None:
        with ExitStack() as resources:
            resources.callback(memory.close)
            self.write, self.read = memory.write, memory.read
            source = driver.CUDA_RESOURCE_DESC()
            source.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
            linear = source.res.linear
            linear.devPtr, linear.sizeInBytes = (
                memory.address,
                texture.texels * texture.channels * size_of(texel),
            )
            linear.format, linear.numChannels = _format(texel), texture.channels
            self.address = _texture_object(source, texture, texel, sampler, resources)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()


class TextureMemory:
    def __init__(self, texture: Texture, texel: str, sampler: Sampler) -> None:
        self._texture, self._texel_size = texture, size_of(texel) * texture.channels
        with ExitStack() as resources:
            array = _new_array(texture, texel)
            resources.callback(driver.cuMipmappedArrayDestroy, array)
            self._levels = [checked(driver.cuMipmappedArrayGetLevel(array, n)) for n in range(texture.mips)]
            source = driver.CUDA_RESOURCE_DESC()
            if texture.writable or not sampler.normalized_coordinates:  # which a mipmapped array must have
                source.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
                source.res.array.hArray = self._levels[0]
            else:
                source.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
                source.res.mipmap.hMipmappedArray = array
            if texture.writable:
                handle = checked(driver.cuSurfObjectCreate(source))
                resources.callback(driver.cuSurfObjectDestroy, handle)
                self.address = int(handle)
            else:
                self.address = _texture_object(source, texture, texel, sampler, resources)
            self._resources = resources.pop_all()

    def write(self, data: Array) -> None:
        data = np.ascontiguousarray(data)
        with translated_errors("write a texture"):
            for copy in self._copies(data, array="dst", host="src"):
                checked(driver.cuMemcpy3D(copy))
            checked(driver.cuCtxSynchronize())  # a copy from pageable memory may return before it lands

    def read(self) -> Array:
        data = np.empty(self._texture.texels * self._texel_size, np.uint8)
        with translated_errors("read a texture"):
            for copy in self._copies(data, array="src", host="dst"):
                checked(driver.cuMemcpy3D(copy))
        return data

    def _copies(self, data: Array, array: str, host: str) -> Iterator[Any]:
        """One for each level of each image. CUDA counts layers and faces along z."""
        address = data.ctypes.data
        for image in range(self._texture.images):
            for level, (width, height, depth) in zip(self._levels, self._texture.level_extents, strict=True):
                copy = driver.CUDA_MEMCPY3D()
                copy.WidthInBytes, copy.Height, copy.Depth = width * self._texel_size, height, depth
                fields = {
                    f"{array}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_ARRAY,
                    f"{array}Array": level,
                    f"{array}Z": image,
                    f"{host}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_HOST,
                    f"{host}Host": address,
                    f"{host}Pitch": copy.WidthInBytes,
                    f"{host}Height": height,
                }
                for name, value in fields.items():
                    setattr(copy, name, value)
                yield copy
                address += copy.WidthInBytes * height * depth

    def close(self) -> None:
        self._resources.close()


def _texture_object(source: Any, texture: Texture, texel: str, sampler: Sampler, resources: ExitStack) -> int:
    handle = checked(driver.cuTexObjectCreate(source, _describe_sampling(texture, texel, sampler), None))
    resources.callback(driver.cuTexObjectDestroy, handle)
    return int(handle)


def _format(texel: str) -> Any:
    return getattr(driver.CUarray_format, f"CU_AD_FORMAT_{_FORMATS[texel]}")


def _new_array(texture: Texture, texel: str) -> Any:
    try:
        return checked(driver.cuMipmappedArrayCreate(_describe_array(texture, texel), texture.mips))
    except cuda.Error:
        # The driver only says "invalid argument". It is asked first, since it may allow more than it declares.
        device = checked(driver.cuCtxGetDevice())
        for size, unit, attribute in extents_with_limits(texture):
            limit = checked(
                driver.cuDeviceGetAttribute(getattr(driver.CUdevice_attribute, attribute), device)
            )
            if size > limit:
                raise Unsupported(f"a texture has {size} {unit}; this device's limit is {limit}") from None
        raise


def _describe_array(texture: Texture, texel: str) -> Any:
    width, height, depth = texture.extent
    array = driver.CUDA_ARRAY3D_DESCRIPTOR()
    array.Width, array.Height = width, 0 if texture.kind == "1d" else height
    stacked = texture.layers or texture.kind == "cube"
    array.Depth = texture.images if stacked else depth if texture.kind == "3d" else 0
    array.Format = _format(texel)
    array.NumChannels = texture.channels
    array.Flags = (
        driver.CUDA_ARRAY3D_LAYERED * bool(texture.layers)
        | driver.CUDA_ARRAY3D_CUBEMAP * (texture.kind == "cube")
        | driver.CUDA_ARRAY3D_SURFACE_LDST * texture.writable
    )
    return array


def _describe_sampling(texture: Texture, texel: str, sampler: Sampler) -> Any:
    if sampler.address not in _ADDRESS_MODES or sampler.min_filter != sampler.mag_filter:
        raise Unsupported(
            "CUDA has no mirror_once addressing, and uses the same filter for minification and magnification"
        )
    as_integers = "int" in texel and not texture.normalized
    modes = driver.CUfilter_mode.CU_TR_FILTER_MODE_POINT, driver.CUfilter_mode.CU_TR_FILTER_MODE_LINEAR
    sampling = driver.CUDA_TEXTURE_DESC()
    address = getattr(driver.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{_ADDRESS_MODES[sampler.address]}")
    sampling.addressMode = [address] * 3
    sampling.filterMode = modes[sampler.mag_filter == "linear" and not as_integers]
    sampling.mipmapFilterMode = modes[sampler.mip_filter == "linear" and not as_integers]
    sampling.flags = (
        driver.CU_TRSF_NORMALIZED_COORDINATES * sampler.normalized_coordinates
        | driver.CU_TRSF_READ_AS_INTEGER * as_integers
    )
    sampling.mipmapLevelBias = sampler.lod_bias
    sampling.minMipmapLevelClamp = sampler.min_lod
    sampling.maxMipmapLevelClamp = texture.mips - 1 if sampler.max_lod is None else sampler.max_lod
    return sampling
