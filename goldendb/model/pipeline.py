"""Binding by DirectX register, and drawing, as offload-test-suite pipelines describe them."""

from typing import Literal

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.shader import Named


class Register(Data, frozen=True):
    """The resources at consecutive registers: one, or an array's members."""

    kind: str  # the HLSL type, such as RWStructuredBuffer, or Sampler
    letter: Literal["t", "u", "b", "s"]
    number: int
    space: int
    members: tuple[Named, ...]
    vulkan: tuple[int, int] | None = None  # set, binding


class RegisterBindings(Data, frozen=True, tag=True):
    registers: tuple[Register, ...]
    push_constants: Blob | None = None
    specialization: tuple[tuple[int, str, bytes], ...] = ()  # constant id, scalar dtype, value


class VertexAttribute(Data, frozen=True):
    semantic: str
    dtype: str
    channels: int
    offset: int


class Draw(Data, frozen=True):
    """Makes a launch a draw, whose `entry` is the vertex shader."""

    pixel_entry: str
    target: str  # a texture, which is cleared to zero first
    vertex_count: int
    vertex_buffer: str | None = None
    attributes: tuple[VertexAttribute, ...] = ()
    topology: Literal["triangles", "lines", "points"] = "triangles"
