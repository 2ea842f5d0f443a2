"""Resources as Slang's CUDA and C++ hold them: a pointer and a count, or a handle."""

from msgspec.structs import replace

from goldendb.binding.bound import Bound, Layout, guard_for
from goldendb.binding.cursor import Block, Cursor
from goldendb.binding.elements import fit
from goldendb.binding.packer import Packer
from goldendb.binding.textures import bind_texture, check_sampler, only_sampler, typed_buffer_layout
from goldendb.model.build import Build
from goldendb.model.case import Buffer, Case, Packed
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Allocation, Dispatch, Plan
from goldendb.model.reflection import BUFFER_KINDS, GLOBALS_SYMBOL, Reflection
from goldendb.model.shader import Named
from goldendb.model.targets import BACKENDS

_COUNT = 8  # a count follows its pointer
_COUNTER = 16  # an append buffer's counter is a second buffer


class PointerPacker(Packer):
    def __init__(self, case: Case, build: Build, backend: str) -> None:
        super().__init__(case, Reflection.from_blob(build.reflection))
        self.build, self.backend, self._traits = build, backend, BACKENDS[backend]
        self.layouts: dict[str, Layout] = {}
        self._buffers = {buffer.name: buffer for buffer in case.buffers}
        self._blocks: list[Block] = []
        self._arrays: dict[tuple[Block, int], Block] = {}
        self._textures: dict[str, Allocation] = {}

    def store(self, cursor: Cursor, resource: Named) -> None:
        buffer, kind = self._buffers.get(resource.name), cursor.type.kind
        if buffer is None:
            check_sampler(cursor)
            if self._traits.separate_samplers:
                cursor.block.point(cursor.offset, resource.name)
        elif buffer.texture:
            self._store_texture(cursor, buffer)
        elif kind in BUFFER_KINDS:
            self._store_buffer(cursor, buffer, resource)
        elif kind in ("pointer", "block") or cursor.type.scalar in ("uint64", "uintp"):
            cursor.block.point(cursor.offset, buffer.name)
            self._fit(cursor, buffer)
        else:
            raise cursor.error(f"is given the buffer {buffer.name}")

    def _fit(self, cursor: Cursor, buffer: Buffer) -> None:
        if not self.case.rules.untyped_buffers and (layout := fit(buffer, cursor)):
            self.layouts[buffer.name] = layout

    def _store_buffer(self, cursor: Cursor, buffer: Buffer, resource: Named) -> None:
        layout, stride = cursor.type, 1
        if layout.kind == "typed":
            if layout.size < 2 * _COUNT or not layout.stride:
                raise Unsupported(f"{cursor.path}: Slang cannot use a {layout.name} on {self.backend}")
            if texels := typed_buffer_layout(cursor, resource.format):
                self.layouts[buffer.name] = texels
            else:
                self._fit(cursor, buffer)
            stride = layout.stride
        elif layout.kind == "structured":
            self._fit(cursor, buffer)
            stride = resource.stride if resource.stride > 1 else layout.stride or 1
        _point_and_count(cursor, 0, buffer.name, self._device_size(buffer) // stride)
        if layout.counter and not resource.counter:
            raise cursor.error("needs a counter")
        if layout.counter and resource.counter:
            _point_and_count(cursor, _COUNTER, resource.counter, 1)

    def _store_texture(self, cursor: Cursor, buffer: Buffer) -> None:
        allocation, layout = bind_texture(self.case, buffer, cursor, self.backend)
        self._textures[buffer.name] = allocation
        if layout:
            self.layouts[buffer.name] = layout
        cursor.block.point(cursor.offset, buffer.name)

    def store_block(self, cursor: Cursor, block: Block) -> None:
        while any(block.name == other.name for other in self._blocks):
            block.name += "'"
        self._blocks.append(block)
        if cursor.type.size:
            cursor.block.point(cursor.offset, block.name)
        if cursor.type.kind == "structured":
            _point_and_count(cursor, 0, block.name, len(block.data) // (cursor.type.stride or 1))

    def unbounded_element(self, cursor: Cursor, index: int) -> Cursor:
        key, stride = (cursor.block, cursor.offset), cursor.type.stride
        if key not in self._arrays:
            self._arrays[key] = Block(f"*{cursor.path}", bytearray())
            self.store_block(cursor, self._arrays[key])
        block = self._arrays[key]
        block.data = block.data.ljust((index + 1) * stride, b"\0")
        _point_and_count(cursor, 0, block.name, len(block.data) // (stride or 1))
        return cursor.inside(cursor.type, block).at(index)

    def _device_size(self, buffer: Buffer) -> int:
        layout = self.layouts.get(buffer.name)
        return layout.device_size(buffer.size) if layout else buffer.size

    def bound(self) -> Bound:
        """Call it once everything is assigned."""
        allocations = [self._allocation(buffer) for buffer in self.case.buffers]
        if self._traits.separate_samplers:
            allocations += [Allocation(sampler.name, 0, sampler=sampler) for sampler in self.case.samplers]
        allocations += [
            Allocation(block.name, len(block.data), contents=block.packed()) for block in self._blocks
        ]
        if symbol := self.build.symbols.get(GLOBALS_SYMBOL):
            contents = self.globals.block.packed(0, symbol.size)
            allocations.append(Allocation("*", symbol.size, contents=contents, symbol=symbol.symbol))
        layouts = dict(zip(self.case.kernel.entries, self.reflection.entries, strict=True))
        dispatches = tuple(
            Dispatch(
                self.build.entries[launch.entry].symbol,
                launch.grid,
                layouts[launch.entry].group,
                self._arguments(self.entries[launch.entry].block, layouts[launch.entry].arguments),
                draw=launch.draw,
            )
            for launch in self.case.launches
        )
        return Bound(self.case, Plan(tuple(allocations), dispatches, tuple(self.bindings)), self.layouts)

    def _allocation(self, buffer: Buffer) -> Allocation:
        size = self._device_size(buffer)
        if buffer.name not in self._textures:
            return Allocation(buffer.name, size, guard_for(size))
        allocation = replace(self._textures[buffer.name], size=size)
        if self._traits.separate_samplers or allocation.sampler or self.uses[buffer.name].type.writable:
            return allocation
        parameters = (sampler for sampler in self.case.samplers if sampler.name in self.uses)
        return replace(allocation, sampler=only_sampler(buffer, parameters))

    def _arguments(self, block: Block, extents: tuple[tuple[int, int], ...]) -> tuple[Packed, ...]:
        if self._traits.globals_as_argument:
            return block.packed(), self.globals.block.packed()
        return tuple(block.packed(offset, size) for offset, size in extents)


def _point_and_count(cursor: Cursor, offset: int, target: str, count: int) -> None:
    cursor.block.point(cursor.offset + offset, target)
    cursor.write(count.to_bytes(8, "little"), offset + _COUNT)
