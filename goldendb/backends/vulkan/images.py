"""Images. They stay in the general layout, so no later command needs a transition."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import vulkan as vk

from goldendb.backends.vulkan.context import Context, cannot_allocate
from goldendb.backends.vulkan.formats import texel_size, vulkan_format
from goldendb.model.errors import Unsupported
from goldendb.model.shader import Texture

GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_USAGES = {
    "sampled_image": vk.VK_IMAGE_USAGE_SAMPLED_BIT,
    "combined_image_sampler": vk.VK_IMAGE_USAGE_SAMPLED_BIT,
    "storage_image": vk.VK_IMAGE_USAGE_STORAGE_BIT,
    "color_attachment": vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
    "depth_attachment": vk.VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT,
}


def subresources(texture: Texture) -> Any:
    aspect = vk.VK_IMAGE_ASPECT_DEPTH_BIT if texture.depth else vk.VK_IMAGE_ASPECT_COLOR_BIT
    return vk.VkImageSubresourceRange(aspect, 0, texture.mips, 0, texture.images)


def new_image(
    context: Context, owned: ExitStack, texture: Texture, format: str, uses: Collection[str]
) -> tuple[Any, Any]:
    """An image, and a view of all of it."""
    usage = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
    for use in uses:
        code = vulkan_format(context, format, use)
        usage |= _USAGES[use]
    is_cube = texture.kind == "cube"
    kind = getattr(vk, f"VK_IMAGE_TYPE_{'2D' if is_cube else texture.kind.upper()}")
    flags = vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * is_cube
    try:
        offered = vk.vkGetPhysicalDeviceImageFormatProperties(
            context.physical, code, kind, vk.VK_IMAGE_TILING_OPTIMAL, usage, flags
        )
    except vk.VkErrorFormatNotSupported:
        raise Unsupported(
            f"this Vulkan device has no {texture.kind} texture of the format {format}"
        ) from None
    _check_limits(context, texture, format, offered)
    image = context.create(
        owned,
        "Image",
        flags=flags,
        imageType=kind,
        format=code,
        extent=vk.VkExtent3D(*texture.extent),
        mipLevels=texture.mips,
        arrayLayers=texture.images,
        samples=texture.samples,
        usage=usage,
    )
    memory = context.allocate(owned, vk.vkGetImageMemoryRequirements(context.device, image))
    vk.vkBindImageMemory(context.device, image, memory, 0)
    whole, stages = subresources(texture), vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
    transition = vk.VkImageMemoryBarrier(newLayout=GENERAL, image=image, subresourceRange=whole)
    context.execute(
        lambda commands: vk.vkCmdPipelineBarrier(
            commands, stages, stages, 0, 0, None, 0, None, 1, [transition]
        )
    )
    shape = getattr(vk, f"VK_IMAGE_VIEW_TYPE_{texture.kind.upper()}{'_ARRAY' * bool(texture.layers)}")
    return image, context.create(
        owned, "ImageView", image=image, viewType=shape, format=code, subresourceRange=whole
    )


def _check_limits(context: Context, texture: Texture, format: str, offered: Any) -> None:
    """Beyond them, a driver need not report an error."""
    most = offered.maxExtent
    for size, limit in zip(texture.extent, (most.width, most.height, most.depth), strict=True):
        if size > limit:
            raise Unsupported(f"a texture is {size} texels across; this device's limit is {limit}")
    for what, count, limit in (
        ("layers", texture.images, offered.maxArrayLayers),
        ("mip levels", texture.mips, offered.maxMipLevels),
    ):
        if count > limit:
            raise Unsupported(f"a texture has {count} {what}; this device's limit is {limit}")
    if texture.kind == "cube" and texture.layers and "imageCubeArray" not in context.enabled:
        raise Unsupported("a texture needs imageCubeArray, which this Vulkan device lacks")
    if not texture.samples & offered.sampleCounts:
        raise Unsupported(f"this Vulkan device has no such texture with {texture.samples} samples")
    if (size := texture.texels * texture.samples * texel_size(format)) > offered.maxResourceSize:
        raise cannot_allocate(size)
