"""Fits textures, samplers and typed buffers to what Slang's CUDA and C++ can do with them."""

from collections.abc import Iterable

from msgspec.structs import replace

from goldendb.binding.cursor import Cursor, dtype_name, scalar_size
from goldendb.binding.texels import TexelLayout, format_of_attribute
from goldendb.model.case import Buffer, Bytes, Case
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Allocation
from goldendb.model.shader import Sampler, Texture
from goldendb.model.targets import BACKENDS
from goldendb.model.texels import TexelFormat


def check_sampler(cursor: Cursor) -> None:
    if cursor.type.kind != "sampler":
        raise cursor.error("is given a sampler")


def fitted_texture(texture: Texture, cursor: Cursor) -> Texture:
    """The shader's type says whether a texture is writable, and whether one layer makes an array."""
    layout = cursor.type
    if layout.kind != "texture":
        raise cursor.error("is given a texture")
    if layout.shape != texture.kind or (texture.layers > 1 and not layout.layered):
        raise cursor.error(f"is given a {texture.kind} texture" + " array" * bool(texture.layers))
    return replace(texture, writable=layout.writable, layers=max(texture.layers, 1) * layout.layered)


def typed_buffer_layout(cursor: Cursor, format_name: str) -> TexelLayout | None:
    """Without a format, texels are of the shader's element type."""
    if not format_name:
        return None
    stored, held = TexelFormat.named(format_name), _element_format(cursor)
    if stored is None:
        raise Unsupported(f"{cursor.path}: typed buffers of format {format_name} need the vulkan backend")
    held = replace(held, channels=cursor.type.stride // (held.size // held.channels))
    return None if stored == held else TexelLayout(stored, held)


def bind_texture(
    case: Case, buffer: Buffer, cursor: Cursor, backend: str
) -> tuple[Allocation, TexelLayout | None]:
    assert buffer.texture and isinstance(buffer.dtype, str)
    if buffer.texture.samples > 1:
        raise Unsupported(f"{cursor.path}: multisampled textures need the vulkan backend")
    texture = fitted_texture(buffer.texture, cursor)
    stored = held = TexelFormat(buffer.dtype, texture.channels, texture.normalized)
    sampler = next((sampler for sampler in case.samplers if sampler.name == texture.sampler), None)
    if not BACKENDS[backend].converts_texels:
        held = _format_on_cuda(stored, cursor)
    texture = replace(texture, channels=held.channels, normalized=held.normalized)
    allocation = Allocation(buffer.name, buffer.size, texture=texture, texel=held.scalar, sampler=sampler)
    return allocation, None if held == stored else TexelLayout(stored, held)


def _element_format(cursor: Cursor) -> TexelFormat:
    element = cursor.type.element
    if element is None or not element.scalar:
        raise Unsupported(f"{cursor.path}: the elements of {cursor.type.name} are not scalars or vectors")
    channels = (element.count or 1) * (element.columns or 1)
    return TexelFormat(dtype_name(element.scalar, scalar_size(element)), channels)


def _format_on_cuda(stored: TexelFormat, cursor: Cursor) -> TexelFormat:
    """A surface converts nothing, unless the variable declares halves. No array has three channels."""
    if cursor.type.writable:
        element = _element_format(cursor)
        stored = format_of_attribute(cursor.format) or element
        if stored != element and (stored != TexelFormat("float16", element.channels) or cursor.type.layered):
            raise Unsupported(
                f"{cursor.path}: Slang's CUDA cannot convert {cursor.format} for {cursor.type.name}"
            )
    if stored.size > 4 * stored.channels:
        raise Unsupported(f"{cursor.path}: CUDA has no textures of {stored.scalar}")
    return replace(stored, channels=4) if stored.channels == 3 else stored


def only_sampler(buffer: Buffer, parameters: Iterable[Sampler]) -> Sampler | None:
    """Slang's CUDA ignores a sampler parameter, so a texture can take one only if there is no doubt which."""
    states = {replace(sampler, name="") for sampler in parameters}
    if len(states) > 1 and (any(state.address == "border" for state in states) or not _is_plain(buffer)):
        raise Unsupported(f"on cuda {buffer.name} can have one sampler, and the shader is given several")
    return states.pop() if len(states) == 1 else None


def _is_plain(buffer: Buffer) -> bool:
    """Whether all texels are the same, so that filtering makes no difference."""
    assert buffer.texture
    data = buffer.contents.data.data if isinstance(buffer.contents, Bytes) else b""
    return data == data[: buffer.size // buffer.texture.texels] * buffer.texture.texels
