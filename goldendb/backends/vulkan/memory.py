"""Buffers, textures and samplers."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import vulkan as vk

from goldendb.backends.vulkan.context import Context, copy, translated_errors
from goldendb.backends.vulkan.formats import format_of, texel_size
from goldendb.backends.vulkan.images import GENERAL, new_image, subresources
from goldendb.model.dtypes import Array, view
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Allocation
from goldendb.model.shader import Sampler, Texture

_ADDRESSES = {
    "repeat": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "clamp": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "mirror": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
    "border": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
    "mirror_once": vk.VK_SAMPLER_ADDRESS_MODE_MIRROR_CLAMP_TO_EDGE,
}
_COMPARISONS = {"less_equal": "less_or_equal", "greater_equal": "greater_or_equal"}


class BufferMemory:
    def __init__(self, context: Context, allocation: Allocation, uses: Collection[str]) -> None:
        self.allocation = allocation
        self._context, self._span = context, allocation.size + 2 * allocation.guard
        usage = vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        for use in uses:
            usage |= getattr(vk, f"VK_BUFFER_USAGE_{use.upper()}_BIT")
        with ExitStack() as owned:
            self.handle, self._saved = context.new_buffer(owned, self._span, usage), None
            self._owned = owned.pop_all()
        # The bindings' own wrapper drops the result.
        info = vk.VkBufferDeviceAddressInfo(buffer=self.handle)
        start = vk.lib.vkGetBufferDeviceAddress(context.device, vk.ffi.addressof(info))
        self.address: int = start + allocation.guard

    def write(self, data: Array) -> None:
        with translated_errors(f"writing {self.allocation.name}"):
            self._context.upload(data, self.handle)

    def read(self) -> Array:
        with translated_errors(f"reading {self.allocation.name}"):
            return self._context.download(self.handle, self._span)

    def save(self, commands: Any) -> None:
        self._saved = self._saved or self._context.new_buffer(self._owned, self._span)
        copy(commands, self.handle, self._saved, self._span)

    def restore(self, commands: Any) -> None:
        copy(commands, self._saved, self.handle, self._span)

    def close(self) -> None:
        self._owned.close()


class SamplerMemory:
    address = 0

    def __init__(self, context: Context, sampler: Sampler) -> None:
        if sampler.address == "mirror_once" and "samplerMirrorClampToEdge" not in context.enabled:
            raise Unsupported("a sampler needs samplerMirrorClampToEdge, which this Vulkan device lacks")
        if abs(sampler.lod_bias) > (limit := context.limits.maxSamplerLodBias):
            raise Unsupported(f"a sampler's bias is {sampler.lod_bias:g}; this device's limit is {limit:g}")
        address, comparison = _ADDRESSES[sampler.address], sampler.compare or "never"
        least = max(sampler.min_lod, 0.0)
        self._owned = ExitStack()
        self.handle = context.create(
            self._owned,
            "Sampler",
            minFilter=getattr(vk, f"VK_FILTER_{sampler.min_filter.upper()}"),
            magFilter=getattr(vk, f"VK_FILTER_{sampler.mag_filter.upper()}"),
            mipmapMode=getattr(vk, f"VK_SAMPLER_MIPMAP_MODE_{sampler.mip_filter.upper()}"),
            compareEnable=bool(sampler.compare),
            compareOp=getattr(vk, f"VK_COMPARE_OP_{_COMPARISONS.get(comparison, comparison).upper()}"),
            addressModeU=address,
            addressModeV=address,
            addressModeW=address,
            borderColor=vk.VK_BORDER_COLOR_FLOAT_TRANSPARENT_BLACK,
            mipLodBias=sampler.lod_bias,
            minLod=least,
            maxLod=max(vk.VK_LOD_CLAMP_NONE if sampler.max_lod is None else sampler.max_lod, least),
        )

    def write(self, data: Array) -> None:
        """A sampler has no bytes."""

    def read(self) -> Array:
        return np.zeros(0, np.uint8)

    def close(self) -> None:
        self._owned.close()


class TextureMemory:
    address = 0

    def __init__(
        self, context: Context, allocation: Allocation, texture: Texture, uses: Collection[str]
    ) -> None:
        self.allocation, self.texture, self._context = allocation, texture, context
        self.format = format_of(texture, allocation.texel)
        with ExitStack() as owned:
            self._image, self.view = new_image(
                context, owned, texture, self.format, uses or ["sampled_image"]
            )
            self.sampler = owned.enter_context(
                closing(SamplerMemory(context, allocation.sampler or Sampler("")))
            )
            self._packed, self._saved = context.new_buffer(owned, allocation.size), None
            self._owned = owned.pop_all()

    def write(self, data: Array) -> None:
        with translated_errors(f"writing {self.allocation.name}"):
            self._context.upload(data, self._packed)
            if self.texture.samples > 1:
                self._context.execute(lambda commands: self._clear(commands, data))
            else:
                self._context.execute(lambda commands: self._upload(commands, self._packed))

    def read(self) -> Array:
        with translated_errors(f"reading {self.allocation.name}"):
            self._context.execute(lambda commands: self._download(commands, self._packed))
            return self._context.download(self._packed, self.allocation.size)

    def save(self, commands: Any) -> None:
        self._saved = self._saved or self._context.new_buffer(self._owned, self.allocation.size)
        self._download(commands, self._saved)

    def restore(self, commands: Any) -> None:
        self._upload(commands, self._saved)

    def close(self) -> None:
        self._owned.close()

    def _upload(self, commands: Any, buffer: Any) -> None:
        if regions := self._regions():
            vk.vkCmdCopyBufferToImage(commands, buffer, self._image, GENERAL, len(regions), regions)

    def _download(self, commands: Any, buffer: Any) -> None:
        if regions := self._regions():
            vk.vkCmdCopyImageToBuffer(commands, self._image, GENERAL, buffer, len(regions), regions)

    def _regions(self) -> list[Any]:
        """None for a multisampled texture, which Vulkan cannot copy to or from a buffer."""
        regions, offset, aspect = [], 0, subresources(self.texture).aspectMask
        for layer in range(self.texture.images if self.texture.samples == 1 else 0):
            for mip, (width, height, depth) in enumerate(self.texture.level_extents):
                part, extent = (
                    vk.VkImageSubresourceLayers(aspect, mip, layer, 1),
                    vk.VkExtent3D(width, height, depth),
                )
                regions.append(
                    vk.VkBufferImageCopy(bufferOffset=offset, imageSubresource=part, imageExtent=extent)
                )
                offset += width * height * depth * texel_size(self.format)
        return regions

    def _clear(self, commands: Any, data: Array) -> None:
        texels = view(data, self.allocation.texel, (-1, self.texture.channels))
        if (texels != texels[0]).any():
            raise Unsupported(
                f"the multisampled texture {self.allocation.name} must be filled with a single colour"
            )
        color = texels[0] / np.iinfo(texels.dtype).max if self.texture.normalized else texels[0]
        whole = subresources(self.texture)
        if self.texture.depth:
            depth = vk.VkClearDepthStencilValue(depth=float(color[0]))
            vk.vkCmdClearDepthStencilImage(commands, self._image, GENERAL, depth, 1, [whole])
        else:
            member = {"f": "float32", "i": "int32", "u": "uint32"}[color.dtype.kind]
            value = vk.VkClearColorValue(**{member: color.tolist()})
            vk.vkCmdClearColorImage(commands, self._image, GENERAL, value, 1, [whole])


Memory = BufferMemory | TextureMemory | SamplerMemory


def allocate(context: Context, allocation: Allocation, uses: Collection[str]) -> Memory:
    if allocation.texture:
        return TextureMemory(context, allocation, allocation.texture, uses)
    if allocation.sampler:
        return SamplerMemory(context, allocation.sampler)
    return BufferMemory(context, allocation, uses)
