"""Resources as Vulkan holds them: descriptors in sets, and push constants."""

from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from goldendb.binding.bound import Bound, Layout, guard_for
from goldendb.binding.cursor import Block, Cursor, scalar_size
from goldendb.binding.elements import fit
from goldendb.binding.packer import Packer
from goldendb.binding.texels import format_of_attribute
from goldendb.binding.textures import check_sampler, fitted_texture
from goldendb.binding.vertices import located
from goldendb.compilers.spirv import read_module
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Case, Launch
from goldendb.model.errors import Unsupported
from goldendb.model.pipeline import Descriptor, DescriptorKind
from goldendb.model.plan import Allocation, Dispatch, Plan
from goldendb.model.reflection import BUFFER_KINDS, Reflection, Variable
from goldendb.model.shader import Named, ShaderValue
from goldendb.model.texels import TexelFormat

_HEAP = "__slang_resource_heap"
_ROW = 16  # a uniform buffer is read in whole rows


@dataclass(frozen=True)
class Place:
    set: int = 0
    binding: int = 0
    index: int = 0
    next_set: int = 0  # where a parameter block would go

    def after(self, variable: Variable) -> "Place":
        binding, space = variable.slots.get("binding", (0, 0))
        next_set = self.next_set + variable.slots.get("block_space", (0, 0))[0]
        return Place(self.set + space, self.binding + binding, self.index, next_set)


class DescriptorPacker(Packer):
    def __init__(self, case: Case, build: Build, reflection: Reflection | None = None) -> None:
        super().__init__(case, reflection or Reflection.from_blob(build.reflection))
        self.build, self.module = build, read_module(build.binary.data)
        self.layouts: dict[str, Layout] = {}
        self.pushed: Block | None = None  # a global's push constants
        self.constants: dict[int, Block] = {}  # the specialization constants that got values, by id
        self.buffers = {buffer.name: buffer for buffer in case.buffers}
        self._textures: dict[str, Allocation] = {}
        self._blocks: list[Block] = []
        self.descriptors: dict[tuple[int, int, int], Descriptor] = {}
        self._handles = count()
        scopes = [self.reflection.scope, *(entry.scope for entry in self.reflection.entries)]
        self._scopes = dict(zip((self.globals, *self.entries.values()), scopes, strict=True))

    def assign(self, cursor: Cursor, value: ShaderValue) -> None:
        is_constant = isinstance(cursor.step, Variable) and "constant" in cursor.step.slots
        if is_constant and cursor.type.kind == "scalar" and isinstance(value, Named):
            assert isinstance(cursor.step, Variable)
            number, size = (
                cursor.step.slots["constant"][0],
                4 if cursor.type.scalar == "bool" else scalar_size(cursor.type),
            )
            if number in self.constants or value.name not in self.values:
                raise cursor.error(f"is specialization constant {number}, which takes one `value`")
            self.constants[number] = Block(f"constant{number}", bytearray(size))
            cursor = cursor.inside(cursor.type, self.constants[number])
        super().assign(cursor, value)

    def store(self, cursor: Cursor, resource: Named) -> None:
        buffer, layout = self.buffers.get(resource.name), cursor.type
        if (layout.kind, layout.scalar, layout.count) == ("vector", "uint32", 2):
            self._store_handle(cursor, resource.name, buffer)
        elif buffer is None:
            check_sampler(cursor)
            self.describe(self._place(cursor), "sampler", resource.name)
        elif buffer.texture:
            self._store_texture(cursor, buffer)
        elif layout.kind == "typed":
            kind: DescriptorKind = "storage_texel_buffer" if layout.writable else "uniform_texel_buffer"
            self.describe(self._place(cursor), kind, buffer.name, resource.format or _texel_format(cursor))
        elif layout.kind in BUFFER_KINDS:
            self._store_buffer(cursor, resource)
        elif isinstance(cursor.step, Variable) and "push" in cursor.step.slots:
            raise cursor.error("holds push constants, and takes no buffer. Give each member a `value`")
        elif layout.kind == "block":
            self.describe(self._place(cursor), "uniform_buffer", buffer.name)
        elif layout.kind == "pointer" or layout.scalar in ("uint64", "uintp"):
            cursor.block.point(cursor.offset, buffer.name)
        else:
            raise cursor.error(f"is given the buffer {buffer.name}")
        if (
            buffer
            and not buffer.texture
            and not self.case.rules.untyped_buffers
            and (respaced := fit(buffer, cursor))
        ):
            self.layouts[buffer.name] = respaced

    def store_block(self, cursor: Cursor, block: Block) -> None:
        if isinstance(cursor.step, Variable) and "push" in cursor.step.slots:
            self.pushed = block
        elif block.data:
            kind: DescriptorKind = "uniform_buffer" if cursor.type.kind == "block" else "storage_buffer"
            self._add_block(self._place(cursor), kind, block)

    def finish(self) -> list[str]:
        if _has_bytes(self.globals) and self.reflection.scope:
            self._add_block(Place().after(self.reflection.scope), "uniform_buffer", self.globals.block)
        return super().finish()

    def bound(self) -> Bound:
        """Call it once everything is assigned."""
        uniform = {found.allocation for found in self.descriptors.values() if found.kind == "uniform_buffer"}
        allocations = [self._allocation(buffer) for buffer in self.case.buffers]
        allocations += [Allocation(sampler.name, 0, sampler=sampler) for sampler in self.case.samplers]
        for block in self._blocks:
            size = len(block.data) + -len(block.data) % (_ROW if block.name in uniform else 1)
            allocations.append(Allocation(block.name, size, contents=block.packed(0, size)))
        dispatches = tuple(map(self.dispatch, self.case.launches))
        plan = Plan(tuple(allocations), dispatches, tuple(self.bindings), tuple(self.descriptors.values()))
        return Bound(self.case, plan, self.layouts)

    def _place(self, cursor: Cursor) -> Place:
        if cursor.parent is None:
            scope = None if cursor is self.globals else self._scopes[cursor]
            return Place().after(scope) if scope else Place()
        place, outer = self._place(cursor.parent), cursor.parent.type
        if isinstance(cursor.step, Variable):
            place = place.after(cursor.step)
        elif isinstance(cursor.step, int):
            # Slang turns an array of structs into an array for each of their resources.
            next_set = place.next_set + cursor.step * cursor.type.slots.get("block_space", 0)
            index = place.index * (outer.count or 0) + cursor.step
            place = Place(place.set, place.binding, index, next_set)
        elif outer.kind == "block":
            binding, next_set = (outer.inner_slots.get(slot, 0) for slot in ("binding", "block_space"))
            place = Place(place.set, place.binding + binding, place.index, place.next_set + next_set)
        is_parameter_block = cursor.type.name.startswith("ParameterBlock<")
        return Place(place.next_set, next_set=place.next_set) if is_parameter_block else place

    def describe(self, place: Place, kind: DescriptorKind, allocation: str, format: str = "") -> None:
        # Drivers drop what goes past the bound range, and upstream's tests rely on that.
        spans_guard = kind == "storage_buffer" and not (
            self.case.rules.may_overrun or self.module.measures_buffers
        )
        slot = place.set, place.binding, place.index
        self.descriptors[slot] = Descriptor(*slot, kind, allocation, format, spans_guard)

    def _add_block(self, place: Place, kind: DescriptorKind, block: Block) -> None:
        taken = {*self.buffers, *(other.name for other in self._blocks)}
        while block.name in taken:
            block.name += "'"
        self._blocks.append(block)
        self.describe(place, kind, block.name)

    def _store_buffer(self, cursor: Cursor, resource: Named) -> None:
        place, counter = self._place(cursor), cursor.type.counter
        self.describe(place, "storage_buffer", resource.name)
        if counter and not resource.counter:
            raise cursor.error("needs a counter")
        if counter and resource.counter:
            self.describe(place.after(counter), "storage_buffer", resource.counter)

    def _store_handle(self, cursor: Cursor, name: str, buffer: Buffer | None) -> None:
        """A `DescriptorHandle` is reflected as a uint2, which holds an index into one of Slang's heaps."""
        ending = "sampler" if buffer is None else "image" if buffer.texture else "storage_buffer"
        heaps = [
            found for found in self.module.resources if found.name == _HEAP and found.kind.endswith(ending)
        ]
        if heaps:
            place = Place(heaps[0].set, heaps[0].binding, next(self._handles))
            self.describe(place, heaps[0].kind, name)
            cursor.write(place.index.to_bytes(8, "little"))
        elif not self.case.rules.may_leave_unused:
            raise cursor.error(f"is given {name}, but is not used as a handle to such a resource")

    def _store_texture(self, cursor: Cursor, buffer: Buffer) -> None:
        assert buffer.texture
        texture = fitted_texture(buffer.texture, cursor)
        self._textures[buffer.name] = self._allocation(replace(buffer, texture=texture))
        sampled: DescriptorKind = "combined_image_sampler" if cursor.type.combined else "sampled_image"
        self.describe(self._place(cursor), "storage_image" if texture.writable else sampled, buffer.name)

    def _allocation(self, buffer: Buffer) -> Allocation:
        if buffer.name in self._textures:
            return self._textures[buffer.name]
        if texture := buffer.texture:
            sampler = next(
                (sampler for sampler in self.case.samplers if sampler.name == texture.sampler), None
            )
            return Allocation(
                buffer.name, buffer.size, texture=texture, texel=str(buffer.dtype), sampler=sampler
            )
        size = (
            self.layouts[buffer.name].device_size(buffer.size) if buffer.name in self.layouts else buffer.size
        )
        return Allocation(buffer.name, size, guard_for(size))

    def dispatch(self, launch: Launch) -> Dispatch:
        entry = self.reflection.entries[self.case.kernel.entries.index(launch.entry)]
        own = self.entries[launch.entry]
        if _has_bytes(own) and self.pushed:
            raise Unsupported(
                f"{launch.entry} has uniform parameters as well as push constants; Vulkan has one range"
            )
        pushed = own.block if _has_bytes(own) else self.pushed
        return Dispatch(
            self.build.entries[launch.entry].symbol,
            launch.grid,
            entry.group,
            draw=launch.draw and located(launch.draw, entry),
            push_constants=pushed.packed() if pushed else None,
            specialization=tuple((number, bytes(block.data)) for number, block in self.constants.items()),
        )


def _has_bytes(root: Cursor) -> bool:
    return any(variable.type.size for variable in root.type.fields)


def _texel_format(cursor: Cursor) -> str:
    element = cursor.type.element
    if element is None or not element.scalar:
        raise Unsupported(f"{cursor.path}: the elements of {cursor.type.name} are not scalars or vectors")
    own = TexelFormat("uint32" if element.scalar == "bool" else element.scalar, element.count or 1)
    return (format_of_attribute(cursor.format) or own).name
