"""Binds a shader's parameters by reflection."""

from collections.abc import Mapping
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from goldendb.binding.bound import Bound
from goldendb.binding.cursor import Cursor
from goldendb.binding.descriptor_packer import DescriptorPacker
from goldendb.binding.elements import typed_by_reflection
from goldendb.binding.module_packer import ModulePacker
from goldendb.binding.pointer_packer import PointerPacker
from goldendb.binding.registers import bind_registers
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Case
from goldendb.model.errors import CaseError
from goldendb.model.expectations import Expectation, SlangExpectation
from goldendb.model.shader import PathBindings
from goldendb.model.targets import BACKENDS


def bind_shader(case: Case, build: Build, backend: str) -> Bound:
    packer: DescriptorPacker | PointerPacker
    if build.reflection is None and isinstance(case.bindings, PathBindings):
        packer = ModulePacker(case, build, case.bindings)
    elif BACKENDS[backend].binds_descriptors:
        packer = DescriptorPacker(case, build)
    else:
        packer = PointerPacker(case, build, backend)
    if not isinstance(case.bindings, PathBindings):
        assert case.bindings, "every reader of shaders gives bindings"
        return bind_registers(packer, case.bindings)
    packer.apply(case.bindings)
    bound = packer.bound()
    for launch, dispatch in zip(case.launches, bound.plan.dispatches, strict=True):
        if launch.block not in (None, dispatch.block):
            is_numthreads = case.kernel.language in ("slang", "hlsl")
            size = (
                f"[numthreads{dispatch.block}]" if is_numthreads else f"a workgroup of {list(dispatch.block)}"
            )
            raise CaseError(f"block: {launch.entry} has {size}. Remove the key, or make it agree")
    return with_reflected_types(bound, packer.uses, build)


def with_reflected_types(bound: Bound, uses: Mapping[str, Cursor], build: Build) -> Bound:
    """A Slang test gives only words. What they are, and whether they may change, is for the shader to say."""
    case = bound.case
    if not case.rules.untyped_buffers:
        return bound
    buffers = tuple(
        _reflected(buffer, uses[buffer.name], buffer.name in bound.layouts) if buffer.name in uses else buffer
        for buffer in case.buffers
    )
    expectations = tuple(_completed(expectation, uses, build) for expectation in case.expectations)
    return replace_fields(bound, case=replace(case, buffers=buffers, expectations=expectations))


def _reflected(buffer: Buffer, cursor: Cursor, converted: bool) -> Buffer:
    layout = cursor.type
    if buffer.access == "in" and (layout.writable or layout.kind == "scalar"):
        buffer = replace(buffer, access="scratch")
    if buffer.texture or converted or layout.element is None:
        return buffer
    return typed_by_reflection(buffer, layout.element, layout.stride)


def _completed(expectation: Expectation, uses: Mapping[str, Cursor], build: Build) -> Expectation:
    if not isinstance(expectation, SlangExpectation):
        return expectation
    if expectation.console:
        return replace(expectation, warnings=build.diagnostics)
    printed = tuple(replace(item, scalar=_printed_scalar(uses[item.buffer])) for item in expectation.printed)
    return replace(expectation, printed=printed)


def _printed_scalar(cursor: Cursor) -> str:
    element = cursor.type.element
    return element.scalar if cursor.type.kind == "structured" and element else ""
