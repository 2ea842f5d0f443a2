"""Descriptor sets with the layout that the SPIR-V declares, and the contents that the plan gives."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import vulkan as vk

from goldendb.backends.vulkan.context import Context
from goldendb.backends.vulkan.formats import texel_size, vulkan_format
from goldendb.backends.vulkan.images import GENERAL
from goldendb.backends.vulkan.memory import BufferMemory, Memory, SamplerMemory, TextureMemory
from goldendb.compilers.spirv import Resource
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.pipeline import Descriptor
from goldendb.model.shader import Sampler

_COUNTED_AS = {
    "UniformBuffers": {"uniform_buffer"},
    "StorageBuffers": {"storage_buffer"},
    "Samplers": {"sampler", "combined_image_sampler"},
    "SampledImages": {"sampled_image", "combined_image_sampler", "uniform_texel_buffer"},
    "StorageImages": {"storage_image", "storage_texel_buffer"},
}


def _type(kind: str) -> int:
    return int(getattr(vk, f"VK_DESCRIPTOR_TYPE_{kind.upper()}"))


class DescriptorSets:
    """What the plan leaves unbound reads as zero."""

    def __init__(
        self,
        context: Context,
        owned: ExitStack,
        resources: Sequence[Resource],
        descriptors: Sequence[Descriptor],
        memory: Mapping[str, Memory],
    ) -> None:
        self._context, self._owned, self._memory = context, owned, memory
        self._default_sampler = owned.enter_context(closing(SamplerMemory(context, Sampler(""))))
        declared = _by_slot(resources)
        contents: dict[tuple[int, int], list[Descriptor | None]] = {}
        for slot, resource in declared.items():
            given = {d.index: d for d in descriptors if (d.set, d.binding, d.kind) == (*slot, resource.kind)}
            contents[slot] = [
                given.get(index) for index in range(resource.count or max(given, default=0) + 1)
            ]
        count = max((number + 1 for number, _ in declared), default=0)
        if count > context.limits.maxBoundDescriptorSets:
            raise Unsupported(f"the shader uses {count} descriptor sets; this device supports fewer")
        bindings = [(resource, len(contents[slot])) for slot, resource in declared.items()]
        _check_counts(context.limits, bindings)
        self.layouts = [self._layout([b for b in bindings if b[0].set == number]) for number in range(count)]
        self.sets = self._allocate(bindings) if count else []
        for slot, resource in declared.items():
            self._write(resource, contents[slot])

    def _layout(self, bindings: list[tuple[Resource, int]]) -> Any:
        entries = [
            vk.VkDescriptorSetLayoutBinding(
                resource.binding, _type(resource.kind), count, vk.VK_SHADER_STAGE_ALL
            )
            for resource, count in bindings
        ]
        return self._context.create(self._owned, "DescriptorSetLayout", pBindings=entries)

    def _allocate(self, bindings: list[tuple[Resource, int]]) -> list[Any]:
        sizes = [vk.VkDescriptorPoolSize(_type(resource.kind), count) for resource, count in bindings]
        pool = self._context.create(
            self._owned, "DescriptorPool", maxSets=len(self.layouts), pPoolSizes=sizes
        )
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self.layouts)
        return list(vk.vkAllocateDescriptorSets(self._context.device, request))

    def _write(self, resource: Resource, members: list[Descriptor | None]) -> None:
        if None in members and resource.kind != "sampler" and "nullDescriptor" not in self._context.enabled:
            raise Unsupported(f"{resource.name} is not fully bound, and this device has no null descriptors")
        if resource.kind.endswith("texel_buffer"):
            contents = {"pTexelBufferView": [self._texels(m) if m else vk.ffi.NULL for m in members]}
        elif resource.kind.endswith("buffer"):
            contents = {"pBufferInfo": [self._range(member) for member in members]}
        else:
            contents = {"pImageInfo": [self._image(member) for member in members]}
        write = vk.VkWriteDescriptorSet(
            dstSet=self.sets[resource.set],
            dstBinding=resource.binding,
            descriptorCount=len(members),
            descriptorType=_type(resource.kind),
            **contents,
        )
        vk.vkUpdateDescriptorSets(self._context.device, 1, [write], 0, None)

    def _buffer(self, descriptor: Descriptor) -> BufferMemory:
        buffer = self._memory[descriptor.allocation]
        assert isinstance(buffer, BufferMemory), "the binder checks kinds"
        return buffer

    def _range(self, descriptor: Descriptor | None) -> Any:
        if descriptor is None:
            return vk.VkDescriptorBufferInfo(range=vk.VK_WHOLE_SIZE & (1 << 64) - 1)
        buffer, limits = self._buffer(descriptor), self._context.limits
        size, guard = buffer.allocation.size, buffer.allocation.guard
        limit = (
            limits.maxUniformBufferRange
            if descriptor.kind == "uniform_buffer"
            else limits.maxStorageBufferRange
        )
        if size > limit:
            raise Unsupported(f"{descriptor.allocation} has {size} bytes; this device binds at most {limit}")
        reach = min(size + guard * descriptor.spans_guard, limit)
        return vk.VkDescriptorBufferInfo(buffer.handle, guard, reach) if reach else self._range(None)

    def _texels(self, descriptor: Descriptor) -> Any:
        buffer, limit = self._buffer(descriptor), self._context.limits.maxTexelBufferElements
        format = vulkan_format(self._context, descriptor.format, descriptor.kind)
        count = buffer.allocation.size // texel_size(descriptor.format)
        if not count:
            raise CaseError(f"{descriptor.allocation} is smaller than one {descriptor.format} texel")
        if count > limit:
            raise Unsupported(
                f"{descriptor.allocation} has {count} texels; this device binds at most {limit}"
            )
        offset, size = buffer.allocation.guard, count * texel_size(descriptor.format)
        return self._context.create(
            self._owned, "BufferView", buffer=buffer.handle, format=format, offset=offset, range=size
        )

    def _image(self, descriptor: Descriptor | None) -> Any:
        memory = self._memory[descriptor.allocation] if descriptor else self._default_sampler
        if isinstance(memory, TextureMemory):
            return vk.VkDescriptorImageInfo(memory.sampler.handle, memory.view, GENERAL)
        return vk.VkDescriptorImageInfo(memory.handle, None, GENERAL)


def _check_counts(limits: Any, bindings: list[tuple[Resource, int]]) -> None:
    for name, kinds in _COUNTED_AS.items():
        used = sum(count for resource, count in bindings if resource.kind in kinds)
        if used > (most := getattr(limits, limit := f"maxPerStageDescriptor{name}")):
            raise Unsupported(
                f"the shader has {used} descriptors of one kind; this device's {limit} is {most}"
            )


def _by_slot(resources: Sequence[Resource]) -> dict[tuple[int, int], Resource]:
    """Slang declares a byte-address buffer once for each type that is loaded from it."""
    slots: dict[tuple[int, int], Resource] = {}
    for resource in resources:
        other = slots.setdefault((resource.set, resource.binding), resource)
        if other.kind != resource.kind:
            raise Unsupported(
                f"{other.name} and {resource.name} are resources of different kinds at binding "
                f"{resource.binding} of set {resource.set}"
            )
    return slots
