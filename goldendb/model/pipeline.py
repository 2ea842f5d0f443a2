"""Binding by DirectX register and by Vulkan descriptor, and drawing."""

from typing import Literal

from msgspec.structs import replace

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.shader import Named

RegisterClass = Literal["t", "u", "b", "s"]
DescriptorKind = Literal[
    "storage_buffer",
    "uniform_buffer",
    "storage_texel_buffer",
    "uniform_texel_buffer",
    "storage_image",
    "sampled_image",
    "combined_image_sampler",
    "sampler",
]


class Register(Data, frozen=True):
    """The resources at consecutive registers: one, or an array's members."""

    letter: RegisterClass
    number: int
    space: int
    members: tuple[Named, ...]


class VulkanBinding(Data, frozen=True):
    """A resource of a pipeline's descriptor set."""

    name: str
    set: int
    binding: int | None  # None where the pipeline gives none
    kind: DescriptorKind
    members: tuple[Named, ...]
    counter_binding: int | None = None


class RegisterBindings(Data, frozen=True, tag="RegisterBindings"):
    registers: tuple[Register, ...]
    push_constants: Blob | None = None
    specialization: tuple[tuple[int, bytes], ...] = ()  # constant id, value
    vulkan: tuple[VulkanBinding, ...] = ()  # the same resources, for a build that has no registers

    @property
    def as_input(self) -> "RegisterBindings":
        """What a golden depends on. Where one compiler puts a resource is no input."""
        return replace(self, vulkan=())


class Descriptor(Data, frozen=True):
    """One element of a binding in a Vulkan descriptor set."""

    set: int
    binding: int
    index: int
    kind: DescriptorKind
    allocation: str
    format: str = ""  # of a texel buffer, such as "RGBA32Float"
    spans_guard: bool = False  # the bound range takes in the trailing guard band, so that overruns show


class VertexAttribute(Data, frozen=True):
    semantic: str
    format: str  # such as "RGB32Float"
    offset: int
    location: int = 0  # which the binder finds


class Draw(Data, frozen=True):
    """Makes a launch a draw, whose `entry` is the vertex shader."""

    pixel_entry: str
    target: str  # a texture, which is cleared to zero first
    vertex_count: int
    vertex_buffer: str | None = None
    vertex_stride: int = 0
    attributes: tuple[VertexAttribute, ...] = ()
    topology: Literal["triangle", "line", "point"] = "triangle"
