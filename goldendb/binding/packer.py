"""Walks a case's values over a shader's reflected parameters. How a resource is stored is left open."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from goldendb.binding.cursor import Block, Cursor, dtype_name, scalar_size
from goldendb.model.case import Case, Pointer, Value
from goldendb.model.dtypes import DType, Record, describe, size_of
from goldendb.model.errors import CaseError
from goldendb.model.plan import Binding
from goldendb.model.reflection import Reflection, TypeLayout
from goldendb.model.shader import (
    MAX_ARRAY_LENGTH,
    Assignment,
    Members,
    Named,
    New,
    PathBindings,
    Raw,
    ShaderValue,
    spell_path,
)
from goldendb.model.text import FEW, listed, suggestion

# An interface value is eight unused bytes, the id of its type, and then the value.
_DISPATCH_ID, _PAYLOAD = 8, 16
_CBUFFER_TYPE = "SLANG_ParameterGroup_"


class Packer(ABC):
    def __init__(self, case: Case, reflection: Reflection) -> None:
        self.case, self.reflection = case, reflection
        self.globals = Cursor(reflection.globals, Block("globals", bytearray(reflection.globals.size)))
        self.entries = {
            name: Cursor(entry.parameters, Block(name, bytearray(entry.parameters.size)))
            for name, entry in zip(case.kernel.entries, reflection.entries, strict=True)
        }
        self.bindings: list[Binding] = []
        self.uses: dict[str, Cursor] = {}  # where each buffer, texture and sampler went
        self.values = {value.name: value for value in case.values}
        self._entered: dict[tuple[Block, str], Cursor] = {}
        self._assigned: set[str] = set()
        self._stored: set[str] = set()  # the paths that got a resource

    @abstractmethod
    def store(self, cursor: Cursor, resource: Named) -> None:
        """Puts a buffer, texture or sampler at the cursor; to a pointer, a buffer gives its address."""

    @abstractmethod
    def store_block(self, cursor: Cursor, block: Block) -> None:
        """Puts bytes of our own making at a constant buffer, parameter block or structured buffer."""

    def unbounded_element(self, cursor: Cursor, index: int) -> Cursor:
        return cursor.at(index)

    def accepts(self, wanted: str, given: str) -> bool:
        """Whether a number of one type may stand for one of another, whatever its value."""
        return False

    def apply(self, bindings: PathBindings) -> None:
        for assignment in bindings.assignments:
            for cursor in self.find(assignment):
                self.assign(cursor, assignment.value)
        missing = self.finish()
        if missing and bindings.complete:
            raise CaseError(f"the shader's {listed(missing, FEW)} has no value. Add it to [args]")

    def finish(self) -> list[str]:
        """Gives every constant buffer its memory. Returns the parameters that got no value."""
        return [path for root in (self.globals, *self.entries.values()) for path in self.unassigned(root)]

    def enter(self, cursor: Cursor) -> Cursor:
        """The contents of a constant buffer or parameter block. Any other cursor stays where it is."""
        while cursor.type.kind == "block" and cursor.type.element:
            key = cursor.block, cursor.path
            if key not in self._entered:
                block = Block(f"*{cursor.path}", bytearray(cursor.type.element.size))
                self._entered[key] = cursor.inside(cursor.type.element, block)
                self.store_block(cursor, block)
            cursor = self._entered[key]
        return cursor

    def child(self, cursor: Cursor, step: str | int) -> Cursor:
        cursor = self.enter(cursor)
        if isinstance(step, str):
            return cursor.named(step)
        if cursor.type.kind != "array" or cursor.type.count is not None:
            return cursor.at(step)
        if step >= MAX_ARRAY_LENGTH:
            raise cursor.error(f"can have at most {MAX_ARRAY_LENGTH} elements")
        return self.unbounded_element(cursor, step)

    def assign(self, cursor: Cursor, value: ShaderValue) -> None:
        if isinstance(value, New):
            self._assign_new(self.enter(cursor), value)
        elif isinstance(value, Members):
            self._assign_members(cursor, value)
        elif isinstance(value, Raw):
            cursor = self.enter(cursor)
            cursor.write(value.data.data)
            self.note(cursor, None)
        elif value.name in self.values:
            store_value(self, cursor, self.values[value.name])
        else:
            self.uses.setdefault(value.name, cursor)
            self.store(cursor, value)
            self._stored.add(cursor.path)
            self.note(cursor, value.name)

    def note(self, cursor: Cursor, resource: str | None) -> None:
        self._assigned.add(cursor.path)
        self.bindings.append(Binding(cursor.path, cursor.block.name, cursor.offset, resource))

    def find(self, assignment: Assignment) -> list[Cursor]:
        first, *rest = assignment.path
        if isinstance(first, int):
            found = [self.globals.at(first)]
        else:
            known = self._parameters()
            found = [cursor for name, cursor in known if name == first]
            if not found and not assignment.optional:
                hint = suggestion(first, [name for name, _ in known])
                raise CaseError(f"the shader has no parameter {spell_path(assignment.path)}. {hint}")
        for step in rest:
            found = [self.child(cursor, step) for cursor in found]
        return found

    def _parameters(self) -> list[tuple[str, Cursor]]:
        """By the names that the source knows them by. A global hides an entry's parameter."""
        found = []
        for variable in self.globals.type.fields:
            found.append((variable.name, cursor := self.globals.field(variable)))
            contents = variable.type.element
            if variable.type.kind == "block" and contents and contents.name.startswith(_CBUFFER_TYPE):
                found += [(member.name, self.enter(cursor).field(member)) for member in contents.fields]
        hidden = {name for name, _ in found}
        for entry in self.entries.values():
            uniforms = (v for v in entry.type.fields if v.name not in hidden and _takes_a_value(v.type))
            found += [(variable.name, entry.field(variable)) for variable in uniforms]
        return found

    def _assign_members(self, cursor: Cursor, members: Members) -> None:
        if cursor.type.kind != "structured" or not cursor.type.element:
            for position, (name, value) in enumerate(members.items):
                self.assign(self.child(cursor, name or position), value)
            return
        stride, count = cursor.type.stride, len(members.items)
        block = Block(f"*{cursor.path}", bytearray(stride * count))
        array = TypeLayout("array", cursor.type.name, count=count, element=cursor.type.element, stride=stride)
        self._assign_members(cursor.inside(array, block), members)
        self.store_block(cursor, block)
        self.note(cursor, block.name)

    def _assign_new(self, cursor: Cursor, new: New) -> None:
        if cursor.type.kind != "interface":
            self.assign(cursor, new.value)
            return
        number = self.reflection.dispatch_ids.get(cursor.type.name, {}).get(new.concrete_type or "")
        if number is None or new.concrete_type is None:
            raise cursor.error(
                "needs `new` with a type that implements this interface, but "
                f"{new.concrete_type} does not implement it"
            )
        layout = self.reflection.types[new.concrete_type]
        room = max(cursor.type.size - _PAYLOAD, 0)
        # Packed apart, since Slang drops the payload's tail where no code reads it.
        payload = Block(cursor.block.name, bytearray(layout.size))
        self.assign(cursor.inside(layout, payload), new.value)
        cursor.write(number.to_bytes(4, "little"), _DISPATCH_ID)
        cursor.write(bytes(payload.data[:room]), _PAYLOAD)
        for pointer in payload.pointers.values():
            if pointer.at < room:
                cursor.block.point(cursor.offset + _PAYLOAD + pointer.at, pointer.target, pointer.offset)
        self.note(cursor, None)

    def unassigned(self, cursor: Cursor, covered: bool = False) -> Iterator[str]:
        if cursor.type.kind == "block" and cursor.path in self._stored:
            return  # entering it would put zeros in place of its buffer
        covered = covered or cursor.path in self._assigned
        cursor = self.enter(cursor)
        layout = cursor.type
        if layout.kind == "struct":
            for variable in layout.fields:
                yield from self.unassigned(cursor.field(variable), covered)
        elif layout.kind == "array" and layout.count and _holds_blocks(layout):
            for index in range(layout.count):
                yield from self.unassigned(cursor.at(index), covered)
        elif not covered and _takes_a_value(layout):
            if not any(path.startswith(f"{cursor.path}[") for path in self._assigned):
                yield cursor.path
            elif layout.count:
                for index in range(layout.count):
                    yield from self.unassigned(cursor.at(index))


def _takes_a_value(layout: TypeLayout) -> bool:
    """A system value such as SV_DispatchThreadID does not, and a specialization constant has a default."""
    return bool(layout.size or layout.slots.keys() - {"input", "output", "constant"})


def _holds_blocks(layout: TypeLayout) -> bool:
    if layout.kind == "array" and layout.element:
        return _holds_blocks(layout.element)
    return layout.kind == "block" or any(_holds_blocks(variable.type) for variable in layout.fields)


def store_value(packer: Packer, cursor: Cursor, value: Value) -> None:
    """Stores a typed value number by number, so that it need not have the shader's layout."""
    pointers = {pointer.at: pointer for pointer in value.pointers}

    def store(cursor: Cursor, dtype: DType, shape: tuple[int, ...], start: int) -> None:
        cursor = packer.enter(cursor)
        if shape:
            _check_length(cursor, dtype, shape)
            for index in range(shape[0]):
                store(
                    packer.child(cursor, index), dtype, shape[1:], start + index * size_of(dtype, shape[1:])
                )
        elif isinstance(dtype, Record):
            for field in dtype.fields:
                member = cursor.named(field.name)
                store(member, field.dtype, field.shape, start + field.offset)
                if not isinstance(field.dtype, Record):
                    packer.note(member, _target(pointers.get(start + field.offset)))
        else:
            _store_number(
                packer, cursor, dtype, value.data[start : start + size_of(dtype)], pointers.get(start)
            )
            if start in pointers:
                packer.uses.setdefault(pointers[start].target, cursor)

    store(cursor, value.dtype, value.shape, 0)
    if not isinstance(value.dtype, Record):
        packer.note(cursor, _target(pointers.get(0)))


def _target(pointer: Pointer | None) -> str | None:
    return pointer.target if pointer else None


def _check_length(cursor: Cursor, dtype: DType, shape: tuple[int, ...]) -> None:
    if cursor.type.kind not in ("array", "vector", "matrix") or cursor.type.count not in (None, shape[0]):
        raise cursor.error(f"is given {describe(dtype, shape)}")


def _store_number(packer: Packer, cursor: Cursor, dtype: str, data: bytes, pointer: Pointer | None) -> None:
    layout = cursor.type
    if layout.kind not in ("scalar", "pointer"):
        raise cursor.error(f"is given a single {dtype}")
    wanted = "uint64" if layout.kind == "pointer" else dtype_name(layout.scalar, 0)
    # Between signed and unsigned, only a number that both can hold has one meaning.
    either_sign = wanted.removeprefix("u") == dtype.removeprefix("u") and data[-1] < 0x80
    if dtype != wanted and not (either_sign or packer.accepts(wanted, dtype)):
        raise cursor.error(f'is given {dtype}. Write dtype = "{wanted}"')
    cursor.write(data.ljust(scalar_size(layout), b"\0"))
    if pointer:
        cursor.block.point(cursor.offset, pointer.target, pointer.offset)
