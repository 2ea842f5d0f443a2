"""Buffers, textures and samplers. Textures stay in the general layout, so no command needs a transition."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import slangpy
import vulkan as vk

from goldendb.backends.vulkan.context import Context, handle, translated_errors
from goldendb.backends.vulkan.formats import (
    format_of,
    largest_texture,
    slangpy_format,
    texel_size,
    vulkan_format,
)
from goldendb.model.dtypes import Array, view
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Allocation
from goldendb.model.shader import Sampler, Texture

GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_BUFFER_USES = {"uniform_buffer": "constant_buffer", "vertex_buffer": "vertex_buffer"}
_TEXTURE_USES = {"storage_image": "unordered_access", "color_attachment": "render_target"}
_ADDRESSES = {
    "repeat": "wrap",
    "clamp": "clamp_to_edge",
    "mirror": "mirror_repeat",
    "border": "clamp_to_border",
}


@contextmanager
def _allocating(what: str) -> Iterator[None]:
    """slangpy gives one code, in words, for whatever Vulkan refuses. Its own checks fail otherwise."""
    try:
        yield
    except RuntimeError as error:
        if "SLANG_FAIL" not in str(error):
            raise
        raise Unsupported(f"the Vulkan device cannot allocate {what}") from None


def _new_buffer(context: Context, size: int, uses: Collection[str] = ()) -> Any:
    usage = slangpy.BufferUsage.copy_source | slangpy.BufferUsage.copy_destination
    for name in (
        "shader_resource",
        "unordered_access",
        *(_BUFFER_USES[u] for u in uses if u in _BUFFER_USES),
    ):
        usage |= slangpy.BufferUsage[name]
    with _allocating(f"{size} bytes"):
        return context.slang.create_buffer(size=max(size, 1), usage=usage)


class BufferMemory:
    def __init__(self, context: Context, allocation: Allocation, uses: Collection[str]) -> None:
        self.allocation = allocation
        self._context, self._span = context, allocation.size + 2 * allocation.guard
        self._buffer, self._saved = _new_buffer(context, self._span, uses), None
        self.handle = handle(self._buffer.native_handle)
        self.address: int = self._buffer.device_address + allocation.guard

    def write(self, data: Array) -> None:
        if data.size:
            with translated_errors(f"writing {self.allocation.name}"):
                self._buffer.copy_from_numpy(np.require(data, requirements=["C", "W"]))

    def read(self) -> Array:
        with translated_errors(f"reading {self.allocation.name}"):
            return np.asarray(self._buffer.to_numpy())[: self._span]

    def save(self, commands: Any) -> None:
        self._saved = self._saved or _new_buffer(self._context, self._span)
        _copy(commands, self._buffer, self._saved)

    def restore(self, commands: Any) -> None:
        _copy(commands, self._saved, self._buffer)

    def close(self) -> None:
        self._buffer = self._saved = None


def _copy(commands: Any, source: Any, target: Any) -> None:
    region = vk.VkBufferCopy(size=source.size)
    vk.vkCmdCopyBuffer(commands, handle(source.native_handle), handle(target.native_handle), 1, [region])


class SamplerMemory:
    address = 0

    def __init__(self, context: Context, sampler: Sampler) -> None:
        def filtering(name: str) -> Any:
            return slangpy.TextureFilteringMode["point" if name == "nearest" else name]

        address = slangpy.TextureAddressingMode[_ADDRESSES.get(sampler.address, sampler.address)]
        self._sampler = context.slang.create_sampler(
            min_filter=filtering(sampler.min_filter),
            mag_filter=filtering(sampler.mag_filter),
            mip_filter=filtering(sampler.mip_filter),
            reduction_op=slangpy.TextureReductionOp["comparison" if sampler.compare else "average"],
            comparison_func=slangpy.ComparisonFunc[sampler.compare or "never"],
            address_u=address,
            address_v=address,
            address_w=address,
            border_color=slangpy.float4(0),
            mip_lod_bias=sampler.lod_bias,
            min_lod=sampler.min_lod,
            max_lod=vk.VK_LOD_CLAMP_NONE if sampler.max_lod is None else sampler.max_lod,
        )
        self.handle = handle(self._sampler.native_handle)

    def write(self, data: Array) -> None:
        """A sampler has no bytes."""

    def read(self) -> Array:
        return np.zeros(0, np.uint8)

    def close(self) -> None:
        self._sampler = None


class TextureMemory:
    address = 0

    def __init__(
        self, context: Context, allocation: Allocation, texture: Texture, uses: Collection[str]
    ) -> None:
        self.allocation, self.texture, self._context = allocation, texture, context
        self.format = format_of(texture, allocation.texel)
        usage = slangpy.TextureUsage.copy_source | slangpy.TextureUsage.copy_destination
        for use in uses or ["sampled_image"]:
            vulkan_format(context, self.format, use)
            usage |= slangpy.TextureUsage[_TEXTURE_USES.get(use, "shader_resource")]
        self._texture = new_texture(context, texture, self.format, usage)
        self._view = self._texture.create_view()
        self.view = handle(self._view.native_handle)
        self._image = handle(self._texture.native_handle)
        self.sampler = SamplerMemory(context, allocation.sampler or Sampler(""))
        self._staging, self._saved = _new_buffer(context, allocation.size), None

    def write(self, data: Array) -> None:
        with translated_errors(f"writing {self.allocation.name}"):
            self._staging.copy_from_numpy(np.require(data, requirements=["C", "W"]))
            if self.texture.samples > 1:
                self._context.execute(lambda commands: self._clear(commands, data))
            else:
                self._context.execute(lambda commands: self._upload(commands, self._staging))

    def read(self) -> Array:
        with translated_errors(f"reading {self.allocation.name}"):
            self._context.execute(lambda commands: self._download(commands, self._staging))
            return np.asarray(self._staging.to_numpy())

    def save(self, commands: Any) -> None:
        self._saved = self._saved or _new_buffer(self._context, self.allocation.size)
        self._download(commands, self._saved)

    def restore(self, commands: Any) -> None:
        self._upload(commands, self._saved)

    def close(self) -> None:
        self._view = self._texture = self._staging = self._saved = None
        self.sampler.close()

    def _upload(self, commands: Any, buffer: Any) -> None:
        if regions := self._regions():
            source = handle(buffer.native_handle)
            vk.vkCmdCopyBufferToImage(commands, source, self._image, GENERAL, len(regions), regions)

    def _download(self, commands: Any, buffer: Any) -> None:
        if regions := self._regions():
            target = handle(buffer.native_handle)
            vk.vkCmdCopyImageToBuffer(commands, self._image, GENERAL, target, len(regions), regions)

    @property
    def _aspect(self) -> int:
        return int(vk.VK_IMAGE_ASPECT_DEPTH_BIT if self.texture.depth else vk.VK_IMAGE_ASPECT_COLOR_BIT)

    def _regions(self) -> list[Any]:
        """None for a multisampled texture, which Vulkan cannot copy to or from a buffer."""
        regions, offset = [], 0
        for layer in range(self.texture.images if self.texture.samples == 1 else 0):
            for mip, (width, height, depth) in enumerate(self.texture.level_extents):
                part, extent = (
                    vk.VkImageSubresourceLayers(self._aspect, mip, layer, 1),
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
            raise Unsupported(f"the multisampled texture {self.allocation.name} must have one colour")
        color = texels[0] / np.iinfo(texels.dtype).max if self.texture.normalized else texels[0]
        whole = vk.VkImageSubresourceRange(self._aspect, 0, 1, 0, self.texture.images)
        if self.texture.depth:
            depth = vk.VkClearDepthStencilValue(depth=float(color[0]))
            vk.vkCmdClearDepthStencilImage(commands, self._image, GENERAL, depth, 1, [whole])
        else:
            member = {"f": "float32", "i": "int32", "u": "uint32"}[color.dtype.kind]
            value = vk.VkClearColorValue(**{member: color.tolist()})
            vk.vkCmdClearColorImage(commands, self._image, GENERAL, value, 1, [whole])


def new_texture(context: Context, texture: Texture, format: str, usage: Any) -> Any:
    width, height, depth = texture.extent
    limit = getattr(
        context.limits, f"maxImageDimension{'Cube' if texture.kind == 'cube' else texture.kind.upper()}"
    )
    if max(texture.extent) > limit:
        raise Unsupported(f"a texture is {max(texture.extent)} texels across; this device's limit is {limit}")
    limits = context.limits
    if texture.images > (limit := limits.maxImageArrayLayers):
        raise Unsupported(f"a texture has {texture.images} layers; this device's limit is {limit}")
    counts = limits.storageImageSampleCounts if texture.writable else limits.sampledImageColorSampleCounts
    if not texture.samples & counts:
        raise Unsupported(f"this Vulkan device has no such texture with {texture.samples} samples")
    size = texture.texels * texture.samples * texel_size(format)
    # Every device takes 2 GiB. Beyond its own limit, a driver need not report an error.
    if size > 2**31 and size > (limit := largest_texture(context, texture, format)):
        raise Unsupported(
            f"the Vulkan device cannot allocate a texture of {size} bytes; its limit is {limit}"
        )
    kind = f"texture_{texture.kind}{'_ms' * (texture.samples > 1)}{'_array' * bool(texture.layers)}"
    with _allocating(f"a texture of {size} bytes"):
        return context.slang.create_texture(
            type=slangpy.TextureType[kind],
            format=slangpy_format(format),
            width=width,
            height=height,
            depth=depth,
            array_length=texture.layers or 1,
            mip_count=texture.mips,
            sample_count=texture.samples,
            usage=usage,
            default_state=slangpy.ResourceState.general,
        )


Memory = BufferMemory | TextureMemory | SamplerMemory


def allocate(context: Context, allocation: Allocation, uses: Collection[str]) -> Memory:
    if allocation.texture:
        return TextureMemory(context, allocation, allocation.texture, uses)
    if allocation.sampler:
        return SamplerMemory(context, allocation.sampler)
    return BufferMemory(context, allocation, uses)
