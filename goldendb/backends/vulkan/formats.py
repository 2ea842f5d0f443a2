"""Texel formats, which the model spells like RGBA32Float."""

import re

import vulkan as vk

from goldendb.backends.vulkan.context import Context
from goldendb.model.errors import Unsupported
from goldendb.model.shader import Texture
from goldendb.model.texels import TexelFormat

_NAME = re.compile(r"(R|RG|RGB|RGBA|D)(8|16|32|64)(Float|Sint|Uint|Unorm|Snorm)")
_USES = {
    "uniform_texel_buffer": vk.VK_FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT,
    "storage_texel_buffer": vk.VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT,
    "vertex_buffer": vk.VK_FORMAT_FEATURE_VERTEX_BUFFER_BIT,
    "sampled_image": vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT,
    "combined_image_sampler": vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT,
    "storage_image": vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT,
    "color_attachment": vk.VK_FORMAT_FEATURE_COLOR_ATTACHMENT_BIT,
    "depth_attachment": vk.VK_FORMAT_FEATURE_DEPTH_STENCIL_ATTACHMENT_BIT,
}


def format_of(texture: Texture, texel: str) -> str:
    name = TexelFormat(texel, texture.channels, texture.normalized).name
    return name.replace("R", "D", 1) if texture.depth else name


def texel_size(name: str) -> int:
    channels, bits, _ = _parts(name)
    return len(channels) * int(bits) // 8


def vulkan_format(context: Context, name: str, use: str) -> int:
    """Raises `Unsupported` unless the device has the format for this use, which is a key of `_USES`."""
    code = _code(name)
    offered = vk.vkGetPhysicalDeviceFormatProperties(context.physical, code)
    if not (offered.bufferFeatures if use.endswith("buffer") else offered.optimalTilingFeatures) & _USES[use]:
        raise Unsupported(f"this Vulkan device has no {use.replace('_', ' ')} of the format {name}")
    return code


def _code(name: str) -> int:
    channels, bits, kind = _parts(name)
    suffix = "SFLOAT" if kind == "Float" else kind.upper()
    return int(getattr(vk, f"VK_FORMAT_{''.join(channel + bits for channel in channels)}_{suffix}", 0))


def _parts(name: str) -> tuple[str, ...]:
    found = _NAME.fullmatch(name)
    if not found:
        raise Unsupported(f"goldendb does not support the texel format {name} on Vulkan")
    return found.groups()
