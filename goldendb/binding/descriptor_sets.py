"""Binds SPIR-V from Clang or DXC by the pipeline's `VulkanBinding`. Bytes reach the shader as they are."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from goldendb.binding.bound import Bound, guard_for
from goldendb.compilers.spirv import (
    Resource,
    operands_by_opcode,
    read_module,
    refusing_malformed,
    split_modules,
)
from goldendb.compilers.spirv_reflection import Reflector
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Case, Launch, Packed
from goldendb.model.errors import CaseError
from goldendb.model.pipeline import Descriptor, Draw, RegisterBindings, VertexAttribute, VulkanBinding
from goldendb.model.plan import Allocation, Binding, Dispatch, Plan
from goldendb.model.shader import Named

# From the SPIR-V specification.
_IMAGE, _VARIABLE, _DECORATE, _LOCATION = 25, 59, 71, 30
_INPUT, _PUSH_CONSTANT = 1, 9  # storage classes
_2D, _BUFFER = 1, 5  # dimensions

Slots = dict[tuple[int, int], VulkanBinding]  # by set and binding


def bind_descriptor_sets(case: Case, build: Build, bindings: RegisterBindings) -> Bound:
    module, slots = read_module(build.binary.data), _by_slot(bindings.vulkan)
    descriptors: dict[Descriptor, Binding] = {}
    for resource in module.resources:
        for index, member in enumerate(_members(resource, slots)):
            # Constants are read in whole rows, so theirs may end in the guard band, which holds zeros.
            contents = resource.kind, member.name, member.format, resource.kind == "uniform_buffer"
            path = resource.name + f"[{index}]" * (resource.count != 1)
            place = Binding(path, f"set {resource.set}, binding {resource.binding}", 0, member.name)
            descriptors[Descriptor(resource.set, resource.binding, index, *contents)] = place
    allocations = [_allocation(case, buffer) for buffer in case.buffers]
    allocations += [Allocation(sampler.name, 0, sampler=sampler) for sampler in case.samplers]
    with refusing_malformed():
        for binary in split_modules(build.binary.data):
            _check_needs(binary, bindings)
        dispatches = tuple(_dispatch(launch, build, bindings) for launch in case.launches)
    return Bound(case, Plan(tuple(allocations), dispatches, tuple(descriptors.values()), tuple(descriptors)))


def _by_slot(bindings: Sequence[VulkanBinding]) -> Slots:
    slots: Slots = {}
    for given in _with_counters(bindings):
        if given.binding is None:
            raise CaseError(
                f"No VulkanBinding provided for '{given.name}'. Clang and DXC need one: "
                "add `VulkanBinding: {Binding: N}` to the resource"
            )
        if (other := slots.setdefault((given.set, given.binding), given)) is not given:
            raise CaseError(
                f"{other.name} and {given.name} both have binding {given.binding} of set {given.set}. "
                "Give each its own VulkanBinding"
            )
    return slots


def _with_counters(bindings: Sequence[VulkanBinding]) -> Iterator[VulkanBinding]:
    for given in bindings:
        yield given
        if counters := tuple(Named(member.counter) for member in given.members if member.counter):
            name = f"the counter of {given.name}"
            yield VulkanBinding(name, given.set, given.counter_binding, "storage_buffer", counters)


def _members(resource: Resource, slots: Slots) -> tuple[Named, ...]:
    """What the pipeline gives a resource that the module uses."""
    use = (
        f"the shader uses {resource.name or 'a resource'} at binding {resource.binding} of set {resource.set}"
    )
    if not (given := slots.get((resource.set, resource.binding))):
        raise CaseError(
            f"{use}, but the pipeline binds nothing there. Check each VulkanBinding and CounterBinding"
        )
    if given.kind != resource.kind:
        wanted, found = (kind.replace("_", " ") for kind in (resource.kind, given.kind))
        raise CaseError(
            f"{use} as a {wanted}, but {given.name} is a {found}. Check its Kind and VulkanBinding"
        )
    if len(given.members) < (resource.count or 0):
        raise CaseError(
            f"{use} as an array of {resource.count}, but {given.name} has ArraySize {len(given.members)}"
        )
    return given.members[: resource.count]


def _allocation(case: Case, buffer: Buffer) -> Allocation:
    if not (texture := buffer.texture):
        return Allocation(buffer.name, buffer.size, guard_for(buffer.size))
    sampler = next((sampler for sampler in case.samplers if sampler.name == texture.sampler), None)
    return Allocation(buffer.name, buffer.size, texture=texture, texel=str(buffer.dtype), sampler=sampler)


def _check_needs(binary: bytes, bindings: RegisterBindings) -> None:
    """A driver would run the shader all the same, on undefined values."""
    operands = operands_by_opcode(binary)
    if not bindings.push_constants and any(found[2] == _PUSH_CONSTANT for found in operands[_VARIABLE]):
        raise CaseError("the shader uses push constants, but the pipeline has no PushConstants")
    for _, _, dimension, _, layered, multisampled, *_ in operands[_IMAGE]:
        if dimension not in (_2D, _BUFFER) or layered or multisampled:
            raise CaseError(
                "the shader uses a texture that is not a plain Texture2D, which is "
                "the only kind that a pipeline can describe"
            )


def _dispatch(launch: Launch, build: Build, bindings: RegisterBindings) -> Dispatch:
    first, symbol = split_modules(build.binary.data)[0], build.entries[launch.entry].symbol
    pushed = Packed(bindings.push_constants) if bindings.push_constants else None
    dispatch = Dispatch(
        symbol, launch.grid, (1, 1, 1), push_constants=pushed, specialization=bindings.specialization
    )
    if draw := launch.draw:
        pixel_entry = build.entries[draw.pixel_entry].symbol
        return replace(
            dispatch, draw=replace(draw, pixel_entry=pixel_entry, attributes=_located(draw, first))
        )
    constants = {number: int.from_bytes(value, "little") for number, value in bindings.specialization}
    return replace(
        dispatch, block=Reflector(first).group(read_module(first).entry("compute", symbol), constants)
    )


def _located(draw: Draw, vertex_module: bytes) -> tuple[VertexAttribute, ...]:
    """An attribute's location is its position, whatever its name."""
    operands = operands_by_opcode(vertex_module)
    inputs = {found[1] for found in operands[_VARIABLE] if found[2] == _INPUT}
    for target, decoration, *values in operands[_DECORATE]:
        if target in inputs and decoration == _LOCATION and values[0] >= len(draw.attributes):
            raise CaseError(
                f"the vertex shader reads location {values[0]}, for which VertexAttributes has no "
                "entry. Give an attribute for each input, in the shader's order"
            )
    return tuple(replace(one, location=position) for position, one in enumerate(draw.attributes))
