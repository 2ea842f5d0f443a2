"""Binds by DirectX register: finds each register's parameter, and rearranges its bytes for the target."""

import re
from dataclasses import replace as replace_fields

import numpy as np
from msgspec.structs import replace

from goldendb.binding.bound import Bound
from goldendb.binding.cursor import Cursor
from goldendb.binding.descriptor_packer import DescriptorPacker
from goldendb.binding.directx_layout import rearrangement
from goldendb.binding.pointer_packer import PointerPacker
from goldendb.model.case import Bytes
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.pipeline import RegisterBindings, RegisterClass
from goldendb.model.plan import Plan
from goldendb.model.reflection import TypeLayout
from goldendb.model.shader import Named
from goldendb.model.text import FEW, listed

Packer = PointerPacker | DescriptorPacker
Found = tuple[tuple[str | int, ...], TypeLayout]  # a parameter's path, and its type on DirectX


def bind_registers(packer: Packer, bindings: RegisterBindings) -> Bound:
    if not packer.case.launches:  # a pipeline that is expected to be refused
        return Bound(packer.case, Plan((), ()))
    _give_constants(packer, bindings)
    strays = _assign_all(packer, bindings)
    packer.finish()
    if missing := _unbound(packer):
        hint = f" The shader has nothing at {listed(strays)}." if strays else ""
        raise CaseError(f"no resource is bound to {listed(missing, FEW)}.{hint} Check each DirectXBinding")
    bound = packer.bound()
    dispatches = tuple(replace(one, specialization=bindings.specialization) for one in bound.plan.dispatches)
    return replace_fields(bound, plan=replace(bound.plan, dispatches=dispatches))


def _find(parameters: TypeLayout, letter: RegisterClass, number: int, space: int) -> list[Found]:
    """Each stage of a draw may declare a parameter of its own there. A path starts with a position."""
    found = []
    for position, variable in enumerate(parameters.fields):
        first, its_space = variable.slots.get(letter, (0, -1))
        count = variable.type.slots.get(letter, 0)
        if its_space == space and first <= number and (count < 0 or number < first + count):
            found.append((count < 0, _descend((position,), variable.type, letter, number - first)))
    return [one for unbounded, one in found if not unbounded] or [one for _, one in found]


def _descend(path: tuple[str | int, ...], layout: TypeLayout, letter: RegisterClass, offset: int) -> Found:
    """DXC numbers resources in the order of their declaration. Slang's offsets go field by field instead."""
    if layout.kind == "array" and layout.element:
        index, rest = divmod(offset, layout.element.slots[letter])
        return _descend((*path, index), layout.element, letter, rest)
    if layout.kind == "block" and layout.element and (letter != "b" or offset):
        return _descend(path, layout.element, letter, offset - (letter == "b"))
    for variable in layout.fields:
        count = variable.type.slots.get(letter, 0)
        if count < 0 or offset < count:
            return _descend((*path, variable.name), variable.type, letter, offset)
        offset -= count
    return path, layout


def _unbound(packer: Packer) -> list[str]:
    """The resources that the code uses and that got nothing. A pipeline may leave out the others."""
    if isinstance(packer, DescriptorPacker):
        used = {resource.name.partition(".")[0] for resource in packer.module.resources}
    else:
        used = set(re.findall(r"->(\w+)_\d+", packer.build.generated.text if packer.build.generated else ""))
    used -= {re.split(r"[.\[]", binding.path)[0] for binding in packer.bindings}
    assert packer.reflection.directx
    return [one.name for one in packer.reflection.directx.globals.fields if one.slots and one.name in used]


def _give_constants(packer: Packer, bindings: RegisterBindings) -> None:
    if not isinstance(packer, DescriptorPacker):
        if bindings.push_constants or bindings.specialization:
            raise Unsupported("push constants and specialization constants need the vulkan backend")
        return
    for variable in packer.globals.type.fields:
        if "push" in variable.slots and bindings.push_constants:
            contents = packer.enter(packer.globals.field(variable))
            contents.write(bindings.push_constants.data)
            packer.note(contents, None)


def _assign_all(packer: Packer, bindings: RegisterBindings) -> list[str]:
    """Gives the registers at which the shader has nothing."""
    assert packer.reflection.directx
    parameters, scope = packer.reflection.directx.globals, packer.reflection.directx.scope
    loose = scope.slots.get("b") if scope and parameters.size else None  # of the globals outside any cbuffer
    strays = []
    # Constants go first, since on cpu and cuda their bytes surround resources.
    for register in sorted(bindings.registers, key=lambda register: register.letter != "b"):
        for number, member in enumerate(register.members, register.number):
            places = _find(parameters, register.letter, number, register.space)
            if not places and register.letter == "b" and (number, register.space) == loose:
                _fill_constants(packer, packer.globals, parameters, member)
            elif not places:
                strays.append(f"{register.letter}{number}, space{register.space}".removesuffix(", space0"))
            for path, directx in places:
                cursor = packer.globals
                for step in path:
                    cursor = packer.child(cursor, step)
                _assign(packer, cursor, directx, replace(member, stride=0))
    return strays


def _assign(packer: Packer, cursor: Cursor, directx: TypeLayout, member: Named) -> None:
    if directx.kind == "block" and directx.element:
        _fill_constants(packer, packer.enter(cursor), directx.element, member)
        return
    if directx.kind == "structured" and cursor.type.kind == "struct":  # see include/directx/counted.slang
        if member.counter:
            packer.assign(cursor.named("counter"), Named(member.counter))
        cursor = cursor.named("elements")
    if cursor.type.counter and not member.counter:  # DirectX allows it, while nothing is appended
        cursor = replace_fields(cursor, type=replace(cursor.type, counter=None))
    if directx.kind == "structured" and directx.element and cursor.type.element and directx.stride:
        count = -(-packer.case.buffer(member.name).size // directx.stride)
        layout = rearrangement(
            directx.element, cursor.type.element, count, (directx.stride, cursor.type.stride)
        )
        if not layout.changes_nothing:
            packer.layouts[member.name] = layout
    packer.assign(cursor, member)


def _fill_constants(packer: Packer, cursor: Cursor, directx: TypeLayout, member: Named) -> None:
    contents = packer.case.buffer(member.name).contents
    assert isinstance(contents, Bytes)
    layout = rearrangement(directx, cursor.type, 1, (directx.size, cursor.type.size))
    cursor.write(layout.to_device(np.frombuffer(contents.data.data, np.uint8)).tobytes())
    packer.note(cursor, member.name)
