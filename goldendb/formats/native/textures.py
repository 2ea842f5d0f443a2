"""Reads `texture` and `sampler`, of a shader or of a CUDA kernel."""

from collections.abc import Mapping
from math import prod
from typing import Literal

import msgspec
from msgspec.structs import replace

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import ArgumentTable, Extents, Number, at, read_table, unknown
from goldendb.model.case import Buffer, Case
from goldendb.model.dtypes import describe
from goldendb.model.errors import CaseError
from goldendb.model.shader import CUDA_SAMPLER, Sampler, Texture

_KINDS: dict[int, Literal["1d", "2d", "3d"]] = {1: "1d", 2: "2d", 3: "3d"}
_NORMALIZED = ("int8", "uint8", "int16", "uint16")
_TEXELS = (*_NORMALIZED, "int32", "uint32", "float16", "float32")


class TextureTable(msgspec.Struct):
    size: Extents
    cube: bool = False
    layers: Number = 0
    mips: Number = 1
    normalized: bool = False
    sampler: str | None = None
    surface: bool = False
    linear_memory: bool = False


class SamplerTable(msgspec.Struct):
    filter: Literal["linear", "nearest"] | None = None
    mip_filter: Literal["linear", "nearest"] | None = None
    address: Literal["repeat", "clamp", "mirror", "border"] | None = None
    normalized_coordinates: bool | None = None


def with_textures(case: Case, arguments: Mapping[str, ArgumentTable], params: Params) -> Case:
    is_shader = case.kernel.is_shader
    buffers, samplers = {buffer.name: buffer for buffer in case.buffers}, {}
    for name, argument in arguments.items():
        if argument.sampler is not None:
            with at(f"args.{name}.sampler"):
                samplers[name] = _sampler(name, argument, is_shader)
    for name, argument in arguments.items():
        if argument.texture is not None:
            with at(f"args.{name}.texture"):
                table = read_table(argument.texture, TextureTable)
                if table.sampler is not None and table.sampler not in samplers:
                    raise unknown("sampler", table.sampler, samplers)
                if is_shader and (table.surface or table.linear_memory):
                    raise CaseError(
                        "surface and linear_memory are only for CUDA C++. In a shader, "
                        "the parameter's type determines this"
                    )
                texture = _texture(table, buffers[name], params)
                if not is_shader:
                    _check_for_cuda(texture, buffers[name], samplers.get(table.sampler or "", CUDA_SAMPLER))
                buffers[name] = replace(buffers[name], texture=texture)
    named = {buffer.texture.sampler for buffer in buffers.values() if buffer.texture}
    if not is_shader and (idle := samplers.keys() - named):
        raise CaseError(
            f'args.{min(idle)}: no texture uses it. Name it in one: texture = {{ sampler = "{min(idle)}" }}'
        )
    return replace(case, buffers=tuple(buffers.values()), samplers=tuple(samplers.values()))


def _sampler(name: str, argument: ArgumentTable, is_shader: bool) -> Sampler:
    if argument.given() != ["sampler"]:
        raise CaseError(
            "a sampler must be a separate argument, which a texture refers to "
            'by name: texture = { sampler = "..." }'
        )
    table, usual = read_table(argument.sampler, SamplerTable), Sampler("") if is_shader else CUDA_SAMPLER
    mode, address = table.filter or usual.mag_filter, table.address or usual.address
    is_normalized = is_shader if table.normalized_coordinates is None else table.normalized_coordinates
    if is_shader and not is_normalized:
        raise CaseError("a shader's coordinates are always normalized")
    if address in ("repeat", "mirror") and not is_normalized:
        raise CaseError(f"CUDA would clamp: {address!r} needs normalized_coordinates = true")
    return Sampler(name, mode, mode, table.mip_filter or mode, address, normalized_coordinates=is_normalized)


def _texture(table: TextureTable, buffer: Buffer, params: Params) -> Texture:
    size = params.extents(table.size, 1)
    if len(size) not in _KINDS or (table.cube and size != (size[0], size[0])):
        raise CaseError(
            "size is [width], [width, height] or [width, height, depth], and must be square for a cube map"
        )
    if buffer.dtype not in (allowed := _NORMALIZED if table.normalized else _TEXELS):
        raise CaseError(
            f"its dtype must be one of {', '.join(allowed)}, and not {describe(buffer.dtype)}. "
            "A texel's channels are the last number of the shape"
        )
    width, height, depth = (*size, 1, 1)[:3]
    layers, mips = params.integer(table.layers, 0), params.integer(table.mips, 1)
    if layers and len(size) == 3:
        raise CaseError("a 3D texture has no layers")
    if mips > (most := max(size).bit_length()):
        raise CaseError(f"a size of {list(size)} has at most {most} mips")
    kind: Literal["1d", "2d", "3d", "cube"] = "cube" if table.cube else _KINDS[len(size)]
    texture = Texture(kind, (width, height, depth), 1, layers, mips, table.normalized, sampler=table.sampler)
    channels, rest = divmod(prod(buffer.shape), texture.texels)
    if rest or not 1 <= channels <= 4:
        raise CaseError(
            f"its {texture.texels} texels take 1 to 4 numbers each, "
            f"but the shape {list(buffer.shape)} holds {prod(buffer.shape)}"
        )
    writable = table.surface or buffer.access != "in"
    return replace(texture, channels=channels, writable=writable, linear_memory=table.linear_memory)


def _check_for_cuda(texture: Texture, buffer: Buffer, sampler: Sampler) -> None:
    """Refuses what CUDA would refuse without a reason, or ignore."""
    if texture.channels == 3:
        raise CaseError("CUDA's texels have 1, 2 or 4 channels, and not 3")
    if texture.writable and (texture.sampler or texture.normalized or texture.mips > 1):
        raise CaseError("this is a surface, which has no sampler, no mips and no normalized reads")
    is_plain = texture.kind == "1d" and not (texture.layers or texture.sampler or texture.mips > 1)
    if texture.linear_memory and (texture.writable or not is_plain):
        raise CaseError("linear_memory is for an input of size = [width], with no layers, mips or sampler")
    if texture.mips > 1 and not sampler.normalized_coordinates:
        raise CaseError("mips need a sampler with normalized_coordinates = true")
    is_filtered = "linear" in (sampler.mag_filter, sampler.mip_filter)
    if is_filtered and "int" in str(buffer.dtype) and not texture.normalized:
        raise CaseError("a linear filter needs floats, or integers that are read with normalized = true")
