"""Textures and samplers, and how shaders bind by parameter path."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob

MAX_ARRAY_LENGTH = 1 << 16  # of an unbounded array
LOOSE_GLOBALS = "$Globals"  # the block that HLSL makes of the globals outside any cbuffer


class ShaderOptions(Data, frozen=True):
    """What enters a build besides the compiler's flags."""

    global_types: tuple[str, ...] = ()  # specialization arguments, in order
    entry_types: tuple[str, ...] = ()
    conformances: tuple[tuple[str, str, int | None], ...] = ()  # type, interface, dispatch id
    concrete_types: tuple[str, ...] = ()  # those that `New` values name, whose layouts the binder needs
    stages: tuple[str, ...] = ()  # one for each entry; all compute when empty
    directx: bool = False  # the case binds by register, and its bytes have DirectX's layout


class Texture(Data, frozen=True):
    """Makes a buffer a texture, whose texels have the buffer's scalar dtype.

    The bytes are tightly packed: by layer (six a cube), then mip level, z, y, x and channel.
    """

    kind: Literal["1d", "2d", "3d", "cube"]
    extent: tuple[int, int, int]  # width, height, depth
    channels: int
    layers: int = 0  # 0 when not an array
    mips: int = 1
    normalized: bool = False  # integers that read as 0 to 1
    depth: bool = False
    writable: bool = False
    samples: int = 1
    sampler: str | None = None  # of a combined texture and sampler
    linear_memory: bool = False  # of a CUDA kernel, for tex1Dfetch

    @property
    def images(self) -> int:
        """Its layers, with a cube's faces counted one by one."""
        return max(self.layers, 1) * (6 if self.kind == "cube" else 1)

    @property
    def level_extents(self) -> list[tuple[int, int, int]]:
        width, height, depth = self.extent
        return [(max(width >> n, 1), max(height >> n, 1), max(depth >> n, 1)) for n in range(self.mips)]

    @property
    def texels(self) -> int:
        return self.images * sum(width * height * depth for width, height, depth in self.level_extents)


class Sampler(Data, frozen=True):
    name: str
    min_filter: Literal["linear", "nearest"] = "linear"
    mag_filter: Literal["linear", "nearest"] = "linear"
    mip_filter: Literal["linear", "nearest"] = "linear"
    address: Literal["repeat", "clamp", "mirror", "border", "mirror_once"] = "repeat"
    compare: str | None = None  # never, less, equal, less_equal, greater, not_equal, greater_equal, always
    min_lod: float = 0.0
    max_lod: float | None = None
    lod_bias: float = 0.0
    normalized_coordinates: bool = True


# What a cudaTextureDesc of zeros does.
CUDA_SAMPLER = Sampler("", "nearest", "nearest", "nearest", "clamp", normalized_coordinates=False)


class Raw(Data, frozen=True, tag="Raw"):
    """Bytes copied to the destination as they are, clipped at the end of its block."""

    data: Blob


class Named(Data, frozen=True, tag="Named"):
    """One of the case's buffers, textures, samplers or values. To a pointer, a buffer gives its address."""

    name: str
    stride: int = 0  # as the file states it; 0 when it does not
    format: str = ""  # of a typed buffer's texels, such as "RGBA32Float"
    counter: str | None = None  # the buffer that holds its 32-bit counter


class Members(Data, frozen=True, tag="Members"):
    """A struct's fields, a vector's components or an array's elements, by name or else by position."""

    items: "tuple[tuple[str | None, ShaderValue], ...]"


class New(Data, frozen=True, tag="New"):
    """The contents of a constant buffer or parameter block, or a value of a concrete type."""

    value: "ShaderValue"
    concrete_type: str | None = None


ShaderValue = Raw | Named | Members | New


class Assignment(Data, frozen=True):
    # Field names and array indices. A leading index is a position among the global parameters.
    path: tuple[str | int, ...]
    value: ShaderValue
    optional: bool = False  # whether the shader may lack the parameter


def spell_path(path: tuple[str | int, ...]) -> str:
    """For example `scene.lights[2]`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


class Declared(Data, frozen=True):
    """A parameter or a member, as the text of a shader has it."""

    name: str
    type: str = ""  # its last word, or `block`
    members: "tuple[Declared, ...]" = ()  # none where they are in doubt
    constant_id: int | None = None


class PathBindings(Data, frozen=True, tag="PathBindings"):
    """Assignments to a shader's parameters, applied in order over zeros."""

    assignments: tuple[Assignment, ...]
    complete: bool = False  # whether a parameter that is left unassigned is an error
    declared: tuple[Declared, ...] = ()  # for a build that has no reflection but its SPIR-V
