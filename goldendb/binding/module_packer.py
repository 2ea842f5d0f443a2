"""Binds by path where a build has no reflection but that of its SPIR-V."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod

from msgspec.structs import replace

from goldendb.binding.cursor import Block, Cursor
from goldendb.binding.descriptor_packer import DescriptorPacker, Place
from goldendb.binding.elements import Respaced, fit
from goldendb.binding.texels import format_of_attribute
from goldendb.compilers.spirv import split_modules
from goldendb.compilers.spirv_reflection import Reflector
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Case, Launch
from goldendb.model.dtypes import DType, Record, describe, size_of
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.pipeline import DescriptorKind
from goldendb.model.plan import Binding, Dispatch
from goldendb.model.reflection import EntryLayout, Reflection, TypeLayout, Variable
from goldendb.model.shader import (
    Assignment,
    Declared,
    Named,
    PathBindings,
    ShaderValue,
    spell_path,
)
from goldendb.model.texels import TexelFormat
from goldendb.model.text import FEW, listed, suggestion

Path = tuple[str | int, ...]
_Target = tuple[Variable, Path]  # a parameter, and the way from it to a member

_UNORDERED = "matrix"  # the name of an array that stands for one


class ModulePacker(DescriptorPacker):
    def __init__(self, case: Case, build: Build, bindings: PathBindings) -> None:
        self._declared = bindings.declared
        self._reflect(case, build, {})
        if constants := dict(self._whole_constants(case, bindings)):
            self._reflect(case, build, constants)
        self._given: dict[str, Path] = {}
        entries = tuple(EntryLayout(name, TypeLayout("struct")) for name in self._entries)
        super().__init__(
            case, build, Reflection(TypeLayout("struct", fields=tuple(self._variables)), entries)
        )

    def _reflect(self, case: Case, build: Build, constants: Mapping[int, int]) -> None:
        modules = [Reflector(module, constants) for module in split_modules(build.binary.data)]
        self._entries = {name: _entry_in(modules, build.entries[name].symbol) for name in case.kernel.entries}
        self._is_signless = any(module.is_of_llvm for module in modules)
        self._names: dict[str, str] = {}  # the shader's, by our unique ones
        self._users: dict[str, list[str]] = defaultdict(list)  # the entries that use each parameter
        self._variables: list[Variable] = []
        for name, (module, symbol) in self._entries.items():
            for variable, is_used in module.parameters(symbol):
                self._users[self._add(self._completed(variable)).name] += [name] * is_used
        self._paths = self._all_paths()

    def _whole_constants(self, case: Case, bindings: PathBindings) -> Iterator[tuple[int, int]]:
        """The ids and values of the given specialization constants that could be an array's length."""
        values = {value.name: value for value in case.values if value.dtype in ("int32", "uint32")}
        for assignment in bindings.assignments:
            value = values.get(assignment.value.name) if isinstance(assignment.value, Named) else None
            number = int.from_bytes(value.data[:4], "little", signed=True) if value else 0
            for variable, _ in self._paths.get(assignment.path, ()):
                if number > 0 and "constant" in variable.slots:
                    yield variable.slots["constant"][0], number

    def _completed(self, variable: Variable) -> Variable:
        """With the names that only the source has."""
        if "constant" in variable.slots:
            names = [d.name for d in self._declared if d.constant_id == variable.slots["constant"][0]]
            return replace(variable, name=variable.name or (names[0] if len(names) == 1 else ""))
        found = [declared for declared in self._declared if declared.name == variable.name]
        return replace(variable, type=_with_names(variable.type, found[0])) if len(found) == 1 else variable

    def _add(self, variable: Variable) -> Variable:
        """The modules of several entries may each have it."""
        for known in self._variables:
            if self._names[known.name] == variable.name and replace(variable, name=known.name) == known:
                return known
        label = variable.name or _innermost(variable.type).name
        if not label or "constant" in variable.slots:
            label = variable.name or spell_path(_place_of(variable))
        while label in self._names:
            label += "'"
        self._names[label] = variable.name
        self._variables.append(replace(variable, name=label))
        return self._variables[-1]

    def _all_paths(self) -> dict[Path, list[_Target]]:
        """A variable's name hides a block's or a member's."""
        own: dict[Path, list[_Target]] = defaultdict(list)
        others: dict[Path, list[_Target]] = defaultdict(list)
        for variable in self._variables:
            name, layout = self._names[variable.name], _innermost(variable.type)
            steps = tuple(int(step) if step.isdigit() else step for step in name.split("."))
            for path in (_place_of(variable), *[steps] * bool(name)):
                own[path].append((variable, ()))
            if layout.kind in ("block", "structured") and layout.name.isidentifier():
                others[layout.name,].append((variable, ()))
            contents = layout.element if layout.kind == "block" and layout.element else layout
            for member in contents.fields:
                if not _is_unnamed(member):
                    others[member.name,].append((variable, (member.name,)))
        return {**others, **own}

    def apply(self, bindings: PathBindings) -> None:
        counters = []
        for assignment in bindings.assignments:
            if isinstance(assignment.value, Named) and assignment.value.counter:
                path = (assignment.path[0], "counter", *assignment.path[1:])
                # HLSL's compilers drop a counter that is not used.
                if path[:2] in self._paths or self.case.kernel.language != "hlsl":
                    counters.append(Assignment(path, Named(assignment.value.counter)))
        super().apply(replace(bindings, assignments=(*bindings.assignments, *counters)))
        if not self.case.rules.untyped_buffers:
            self._fit_addresses()

    def _fit_addresses(self) -> None:
        """A buffer whose address is given must suit the block that it points to. Bytes suit any."""
        with_offset = {p.target for value in self.case.values for p in value.pointers if p.offset}
        for name, cursor in self.uses.items():
            buffer = self.buffers.get(name)
            is_typed = buffer and buffer.dtype != "uint8" and name not in self.layouts
            if buffer and is_typed and cursor.type.kind == "pointer" and cursor.type.element:
                _check_names(cursor, cursor.type.element, buffer.dtype)
                if respaced := fit(buffer, cursor):
                    if name in with_offset:
                        raise cursor.error(
                            f"pads the elements of {name}, so its address cannot have an offset"
                        )
                    _check_unpadded(cursor, buffer, respaced.stride)
                    self.layouts[name] = respaced

    def find(self, assignment: Assignment) -> list[Cursor]:
        path = assignment.path
        if isinstance(path[0], int):
            raise Unsupported(
                "SPIR-V does not keep the order of a shader's parameters, so each input needs a name"
            )
        length = next((n for n in range(len(path), 0, -1) if path[:n] in self._paths), 0)
        if not length:
            self._note_absent(assignment)
            return []
        targets = self._paths[path[:length]]
        if len({self._names[v.name] or spell_path(_place_of(v)) for v, _ in targets}) > 1:
            if path[:length] != _place_of(targets[0][0]):
                choices = " or ".join(spell_path((v.name, *steps)) for v, steps in targets)
                raise CaseError(f"{spell_path(path)} could mean {choices}. Write one of those")
            targets = targets[:1]
        found = []
        for variable, steps in targets[:1] if "constant" in targets[0][0].slots else targets:
            cursor = self.globals.field(variable)
            for step in (*steps, *path[length:]):
                cursor = self.child(cursor, step)
            if (other := self._given.setdefault(cursor.path, path)) != path:
                raise CaseError(f"{spell_path(other)} and {spell_path(path)} are one parameter. Remove one")
            found.append(cursor)
        return found

    def _note_absent(self, assignment: Assignment) -> None:
        """What the source declares and the SPIR-V lacks was optimized away. Anything else is a mistake."""
        if assignment.optional:
            return
        path, blocks = spell_path(assignment.path), [d for d in self._declared if d.type == "block"]
        known = [d.name for d in (*self._declared, *(member for block in blocks for member in block.members))]
        if assignment.path[0] in known:
            name = assignment.value.name if isinstance(assignment.value, Named) else None
            self.bindings.append(Binding(path, "(optimized away)", 0, name))
            return
        names = dict.fromkeys([*(v.name for v in self._variables), *map(spell_path, self._paths), *known])
        raise CaseError(f"the shader has no parameter {path}. {suggestion(path, list(names))}")

    def child(self, cursor: Cursor, step: str | int) -> Cursor:
        layout = cursor.type
        if layout.kind == "structured" and [step] == [member.name for member in layout.fields]:
            return cursor
        if layout.kind == "structured" and step in [member.name for member in layout.fields]:
            members = listed([member.name for member in layout.fields], FEW)
            raise CaseError(
                f"{step} is a part of the buffer block {cursor.path}. Give {cursor.path} one buffer, "
                f"whose fields or values are those of {members}, in that order"
            )
        if (layout.kind, layout.name) == ("array", _UNORDERED):
            raise Unsupported(
                f"the SPIR-V does not say whether {cursor.path} is stored by rows or by columns"
            )
        return super().child(cursor, step)

    def assign(self, cursor: Cursor, value: ShaderValue) -> None:
        is_value = isinstance(value, Named) and value.name in self.values
        if is_value and _innermost(cursor.type).kind == "structured":
            raise cursor.error("is a buffer, but is given a `value`. Give it `data` instead")
        super().assign(cursor, value)

    def accepts(self, wanted: str, given: str) -> bool:
        """A block's bool is an integer in SPIR-V."""
        return (wanted, given) == ("uint32", "bool") or (self._is_signless and wanted == f"u{given}")

    def store(self, cursor: Cursor, resource: Named) -> None:
        buffer, layout = self.buffers.get(resource.name), cursor.type
        has_texels = buffer and layout.kind == ("texture" if buffer.texture else "typed")
        if buffer and has_texels and not self.case.rules.untyped_buffers:
            resource = replace(resource, format=_checked_format(cursor, buffer).name)
        super().store(cursor, resource)
        if buffer and layout.element and not self.case.rules.untyped_buffers:
            _check_names(cursor, layout.element, buffer.dtype)
            if isinstance(respaced := self.layouts.get(buffer.name), Respaced):
                _check_unpadded(cursor, buffer, respaced.stride)

    def note(self, cursor: Cursor, resource: str | None) -> None:
        path = cursor.path
        if any(f"{a}[".startswith(f"{b}[") for o in self._assigned for a, b in ((o, path), (path, o))):
            raise CaseError(f"{path} is given twice, alone and as a part of another argument. Remove one")
        super().note(cursor, resource)

    def describe(self, place: Place, kind: DescriptorKind, allocation: str, format: str = "") -> None:
        other = self.descriptors.get((place.set, place.binding, place.index))
        if other and other.allocation != allocation:
            raise CaseError(
                f"{other.allocation.lstrip('*')} and {allocation.lstrip('*')} are both at binding {place.binding} "
                f"of set {place.set}. Give each a binding of its own in the shader, or remove one"
            )
        super().describe(place, kind, allocation, format)

    def finish(self) -> list[str]:
        """GLSL may declare one binding as several types. In HLSL that is a clash of registers."""
        given = {re.split(r"[.\[]", path)[0] for path in self._given}
        shared = [v.slots for v in self._variables if v.name in given and "binding" in v.slots]
        needed = [
            variable
            for variable in self._variables
            if self._users[variable.name]
            and (
                variable.name in given or variable.slots not in shared or self.case.kernel.language == "hlsl"
            )
        ]
        missing = [path for variable in needed for path in self.unassigned(self.globals.field(variable))]
        return [re.sub(r"\._(\d+)\b", r"[\1]", path) for path in missing]

    def dispatch(self, launch: Launch) -> Dispatch:
        module, symbol = self._entries[launch.entry]
        constants = {number: bytes(block.data) for number, block in self.constants.items()}
        # Where the shader leaves its workgroup size open, `block` chooses it.
        for number, size in zip(module.group_constants(symbol), launch.block or (), strict=False):
            if number is not None:
                constants.setdefault(number, size.to_bytes(4, "little"))
        group = module.group(symbol, {n: int.from_bytes(data, "little") for n, data in constants.items()})
        if 0 in group:
            raise CaseError(f"{launch.entry} has a workgroup size of {list(group)}")
        pushed = list(self._pushed_blocks(launch.entry))
        if len(pushed) > 1:
            raise Unsupported(f"the SPIR-V does not say which push constants are those of {launch.entry}")
        return Dispatch(
            symbol,
            launch.grid,
            group,
            push_constants=pushed[0].packed() if pushed else None,
            specialization=tuple(constants.items()),
        )

    def _pushed_blocks(self, entry: str) -> Iterator[Block]:
        for variable in self._variables:
            if "push" in variable.slots and entry in self._users[variable.name]:
                yield self.enter(self.globals.field(variable)).block


def _entry_in(modules: Sequence[Reflector], symbol: str) -> tuple[Reflector, str]:
    """A compiler may rename its only entry."""
    entries = [(module, name) for module in modules for name in module.entries]
    named = [entry for entry in entries if entry[1] == symbol]
    if len(found := named or entries) != 1:
        raise CaseError(f"the SPIR-V has {'more than one' if named else 'no'} compute entry named {symbol}")
    return found[0]


def _place_of(variable: Variable) -> Path:
    """A path for which no name is needed."""
    if "binding" in variable.slots:
        binding, number = variable.slots["binding"]
        return f"set{number}", f"binding{binding}"
    return ("push_constants",) if "push" in variable.slots else (f"constant{variable.slots['constant'][0]}",)


def _innermost(layout: TypeLayout) -> TypeLayout:
    return _innermost(layout.element) if layout.kind == "array" and layout.element else layout


def _is_unnamed(member: Variable) -> bool:
    return bool(re.fullmatch(r"_\d+", member.name))


def _with_names(layout: TypeLayout, declared: Declared) -> TypeLayout:
    if layout.kind == "structured" and "ByteAddressBuffer" in declared.type:
        return TypeLayout("bytes", declared.type, slots=layout.slots, writable=layout.writable)
    if (
        layout.kind == "array"
        and _innermost(layout).kind != "matrix"
        and re.search(r"\dx\d$|^matrix$", declared.type)
    ):
        return replace(layout, name=_UNORDERED)
    if layout.kind in ("array", "block", "structured") and layout.element:
        return replace(layout, element=_with_names(layout.element, declared))
    if len(layout.fields) != len(declared.members) or not all(map(_is_unnamed, layout.fields)):
        return layout
    pairs = zip(layout.fields, declared.members, strict=True)
    return replace(
        layout, fields=tuple(replace(f, name=d.name, type=_with_names(f.type, d)) for f, d in pairs)
    )


def _check_names(cursor: Cursor, layout: TypeLayout, dtype: DType) -> None:
    """A buffer's numbers bind in order, so the shader's own names in another order are a mistake."""
    if not isinstance(dtype, Record):
        return
    wanted = {member.name: member.type for member in _innermost(layout).fields}
    given = {field.name: field.dtype for field in dtype.fields}
    shared = [name for name in given if name in wanted]
    if shared != [name for name in wanted if name in given]:
        raise cursor.error(
            f"has the members {', '.join(wanted)}, but is given {', '.join(given)}. Write them in the shader's order"
        )
    for name in shared:
        _check_names(cursor, wanted[name], given[name])


def _check_unpadded(cursor: Cursor, buffer: Buffer, element_size: int) -> None:
    """For a buffer that gets the shader's padding. One that has it already would be scrambled."""
    fields, each = cursor.type.fields, element_size // size_of(buffer.dtype)
    is_array = len(fields) == 1 and fields[0].type.kind == "array" and fields[0].offset == 0
    has_surplus = not is_array and buffer.size > element_size
    row = buffer.shape[-1] if len(buffer.shape) > 1 else each
    if has_surplus or (each and row and row % each and each % row):
        raise cursor.error(
            f"takes {each} numbers{' for each element' * is_array}, but is given "
            f"{describe(buffer.dtype, buffer.shape)}. Leave out the padding, which goldendb adds"
        )


def _checked_format(cursor: Cursor, buffer: Buffer) -> TexelFormat:
    """Vulkan leaves texels undefined where their format is not the shader's."""
    assert cursor.type.element
    stated, texture, scalar = format_of_attribute(cursor.format), buffer.texture, str(buffer.dtype)
    if cursor.format and not stated:
        raise Unsupported(
            f"goldendb does not support the texel format {cursor.format}, which {cursor.path} takes"
        )
    if texture and cursor.type.multisampled != (texture.samples > 1):
        raise Unsupported(f"{cursor.path} and its texture are not both multisampled")
    if texture:
        given = TexelFormat(scalar, texture.channels, texture.normalized)
    elif stated and prod(buffer.shape) % stated.channels == 0:
        given = replace(stated, scalar=scalar)
    elif len(buffer.shape) > 1 and buffer.shape[-1] <= 4:
        given = TexelFormat(scalar, buffer.shape[-1])
    else:
        raise cursor.error(
            "needs a shape whose last dimension is the number of channels, such as [n, 1] or [n, 4]"
        )
    if not isinstance(buffer.dtype, str) or TexelFormat.named(given.name) != given:
        raise cursor.error("is given a dtype that texels cannot have")
    if stated and given != stated:
        raise cursor.error(f"has the format {stated.name}, but is given {given.name}")
    wanted = cursor.type.element.scalar
    if ("float" if given.normalized else scalar)[0] != wanted[0]:
        raise cursor.error(f"holds {wanted}, but is given {given.name}")
    return given
