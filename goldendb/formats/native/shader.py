"""What a native case needs when its kernel is a shader."""

import re
from collections.abc import Mapping
from math import prod
from typing import Literal

import msgspec
from msgspec.structs import replace

from goldendb.formats.native.params import Params
from goldendb.formats.native.shader_declarations import declared_parameters
from goldendb.formats.native.tables import ArgumentTable, Extents, Number, at, read_table, unknown
from goldendb.model.case import Buffer, Case
from goldendb.model.dtypes import describe
from goldendb.model.errors import CaseError
from goldendb.model.shader import Assignment, Declared, Named, PathBindings, Sampler, Texture

_PATH = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[\d{1,9}\])*")
_KINDS: dict[int, Literal["1d", "2d", "3d"]] = {1: "1d", 2: "2d", 3: "3d"}
_NORMALIZED = ("int8", "uint8", "int16", "uint16")
_TEXELS = (*_NORMALIZED, "int32", "uint32", "float16", "float32")
_COUNTER = ".counter"


class TextureTable(msgspec.Struct):
    size: Extents
    cube: bool = False
    layers: Number = 0
    mips: Number = 1
    normalized: bool = False
    sampler: str | None = None


class SamplerTable(msgspec.Struct):
    filter: Literal["linear", "nearest"] = "linear"
    mip_filter: Literal["linear", "nearest"] | None = None
    address: Literal["repeat", "clamp", "mirror", "border"] = "repeat"


def complete(case: Case, arguments: Mapping[str, ArgumentTable], params: Params) -> Case:
    """Adds the bindings, textures and samplers that `[args]` describes."""
    _check_launches(case)
    buffers, samplers = {buffer.name: buffer for buffer in case.buffers}, {}
    for name, argument in arguments.items():
        if argument.sampler is not None:
            with at(f"args.{name}.sampler"):
                samplers[name] = _sampler(name, argument)
    for name, argument in arguments.items():
        if argument.texture is not None:
            with at(f"args.{name}.texture"):
                table = read_table(argument.texture, TextureTable)
                if table.sampler is not None and table.sampler not in samplers:
                    raise unknown("sampler", table.sampler, samplers)
                buffers[name] = replace(buffers[name], texture=_texture(table, buffers[name], params))
    case = replace(case, buffers=tuple(buffers.values()), samplers=tuple(samplers.values()))
    language, declared = case.kernel.language, tuple[Declared, ...]()
    if language in ("hlsl", "glsl"):
        declared = declared_parameters((blob.text for blob in case.kernel.files.values()), language == "glsl")
    return replace(case, bindings=PathBindings(_assignments(case, list(arguments)), True, declared))


def _check_launches(case: Case) -> None:
    for launch in case.launches:
        if launch.shared_bytes or launch.cluster or launch.cooperative:
            raise CaseError(
                "shared_bytes, cluster and cooperative are for CUDA kernels. A shader states groupshared itself"
            )


def _assignments(case: Case, names: list[str]) -> tuple[Assignment, ...]:
    """What another argument refers to need not be a parameter itself."""
    pointers = [*(p for b in case.buffers for p in b.pointers), *(p for v in case.values for p in v.pointers)]
    referred = {pointer.target for pointer in pointers} | {
        b.texture.sampler for b in case.buffers if b.texture
    }
    buffers = {buffer.name for buffer in case.buffers}
    counters = {name: name + _COUNTER for name in buffers if name + _COUNTER in buffers}
    return tuple(
        Assignment(_path(name), Named(name, counter=counters.get(name)), optional=name in referred)
        for name in names
        if name not in counters.values()
    )


def _path(name: str) -> tuple[str | int, ...]:
    if not _PATH.fullmatch(name):
        raise CaseError(f'args: {name!r} is not the path of a parameter, such as "scene.lights[2]"')
    return tuple(int(step) if step.isdigit() else step for step in re.findall(r"\w+", name))


def _sampler(name: str, argument: ArgumentTable) -> Sampler:
    if argument.given() != ["sampler"]:
        raise CaseError(
            'a sampler is an argument of its own. A texture names one: texture = { sampler = "..." }'
        )
    table = read_table(argument.sampler, SamplerTable)
    return Sampler(name, table.filter, table.filter, table.mip_filter or table.filter, table.address)


def _texture(table: TextureTable, buffer: Buffer, params: Params) -> Texture:
    size = params.extents(table.size, 1)
    if len(size) not in _KINDS or (table.cube and size != (size[0], size[0])):
        raise CaseError(
            "size is [width], [width, height] or [width, height, depth], and a cube's is a square"
        )
    if buffer.dtype not in (allowed := _NORMALIZED if table.normalized else _TEXELS):
        raise CaseError(f"its dtype must be one of {', '.join(allowed)}, and not {describe(buffer.dtype)}")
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
    return replace(texture, channels=channels, writable=buffer.access != "in")
