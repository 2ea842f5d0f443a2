"""What a SPIR-V module asks of a pipeline. The numbers are those of the SPIR-V specification."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise

from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.pipeline import DescriptorKind

_MAGIC, _HEADER_WORDS = 0x07230203, 5
_NAME, _EXTENSION, _ENTRY_POINT, _CAPABILITY, _CONSTANT, _VARIABLE, _DECORATE = 5, 10, 15, 17, 43, 59, 71
_IMAGE, _SAMPLER, _SAMPLED_IMAGE, _ARRAY, _RUNTIME_ARRAY, _STRUCT, _POINTER = 25, 26, 27, 28, 29, 30, 32
_SOURCE, _ARRAY_LENGTH, _UNTYPED_ARRAY_LENGTH = 3, 68, 4425
_BUFFER_BLOCK, _BINDING, _DESCRIPTOR_SET = 3, 33, 34  # decorations
_UNIFORM, _BUFFER_DIMENSION, _READ_WRITE = 2, 5, 2
_CLIP_CAPABILITY, _CLIP_BUILT_IN = 32, (11, 3)
_STAGES = {0: "vertex", 4: "pixel", 5: "compute"}


@dataclass(frozen=True)
class Resource:
    name: str
    set: int
    binding: int
    kind: DescriptorKind
    count: int | None  # None for an unbounded array


@dataclass(frozen=True)
class Module:
    entries: tuple[tuple[str, str], ...]  # stage, name
    resources: tuple[Resource, ...]  # only those that the code uses
    capabilities: frozenset[int]
    extensions: frozenset[str]
    measures_buffers: bool  # whether it asks for the length of a storage buffer

    def entry(self, stage: str, name: str) -> str:
        """A stage's only entry is called `main`, whatever its name in the source."""
        names = [found for its_stage, found in self.entries if its_stage == stage]
        if len(names) != 1 and name not in names:
            raise CaseError(f"the SPIR-V has no {stage} entry named {name}")
        return name if name in names else names[0]


@contextmanager
def refusing_malformed() -> Iterator[None]:
    """Around code that takes a module to be valid, which nothing has checked where spirv-val is absent."""
    try:
        yield
    except (LookupError, ValueError, RecursionError):
        raise CaseError("the SPIR-V is malformed. spirv-val, of SPIRV-Tools, can say how") from None


def split_modules(binary: bytes) -> list[bytes]:
    """A build whose stages were compiled apart is their modules, one after another."""
    words = struct.unpack_from(f"<{len(binary) // 4}I", binary)
    starts, position = [0], _HEADER_WORDS
    while position < len(words):
        starts += [4 * position] * (words[position] == _MAGIC)
        position += _HEADER_WORDS if words[position] == _MAGIC else max(words[position] >> 16, 1)
    return [binary[start:end] for start, end in pairwise([*starts, len(binary)])]


def read_module(binary: bytes) -> Module:
    """What the modules of a build ask for together."""
    modules = list(map(_read_one, split_modules(binary)))
    return Module(
        entries=tuple(entry for module in modules for entry in module.entries),
        resources=tuple(dict.fromkeys(resource for module in modules for resource in module.resources)),
        capabilities=frozenset().union(*(module.capabilities for module in modules)),
        extensions=frozenset().union(*(module.extensions for module in modules)),
        measures_buffers=any(module.measures_buffers for module in modules),
    )


@refusing_malformed()
def _read_one(binary: bytes) -> Module:
    operands = operands_by_opcode(binary)
    return Module(
        entries=tuple((_STAGES.get(entry[0], ""), string_of(entry[2:])) for entry in operands[_ENTRY_POINT]),
        resources=_Declarations(operands).resources(),
        capabilities=frozenset(capability for (capability,) in operands[_CAPABILITY]),
        extensions=frozenset(map(string_of, operands[_EXTENSION])),
        measures_buffers=bool(operands[_ARRAY_LENGTH] or operands[_UNTYPED_ARRAY_LENGTH]),
    )


def operands_by_opcode(binary: bytes) -> dict[int, list[tuple[int, ...]]]:
    operands = defaultdict(list)
    for _, opcode, words in _instructions(binary):
        operands[opcode].append(words)
    return operands


def read_extensions(binary: bytes) -> list[str]:
    """Of a module that may be malformed further on."""
    with suppress(CaseError):
        return list(map(string_of, operands_by_opcode(binary)[_EXTENSION]))
    return []


def is_spirv(binary: bytes) -> bool:
    return binary.startswith(_MAGIC.to_bytes(4, "little"))


def version_of(binary: bytes) -> tuple[int, int]:
    return binary[6], binary[5]


def generator_of(binary: bytes) -> int:
    """The tool's number in Khronos's registry."""
    return int.from_bytes(binary[10:12], "little")


def clip_distances_as_cull(binary: bytes) -> bytes:
    """In both enumerations, cull distance follows clip distance."""
    changed = bytearray(binary)
    for position, opcode, words in _instructions(binary):
        if (opcode, words) == (_CAPABILITY, (_CLIP_CAPABILITY,)) or (opcode, words[1:]) == (
            _DECORATE,
            _CLIP_BUILT_IN,
        ):
            struct.pack_into("<I", changed, 4 * (position + len(words)), words[-1] + 1)
    return bytes(changed)


def without_source_language(binary: bytes) -> bytes:
    """Tools from before 2024 stop at the number that stands for Slang."""
    changed = bytearray(binary)
    with suppress(CaseError):
        for position, opcode, words in _instructions(binary):
            if opcode == _SOURCE and words:
                struct.pack_into("<I", changed, 4 * (position + 1), 0)
    return bytes(changed)


def _instructions(binary: bytes) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """The position, opcode and operands of each."""
    words = struct.unpack_from(f"<{len(binary) // 4}I", binary)
    if words[:1] != (_MAGIC,):
        raise CaseError("the build is not SPIR-V")
    position = _HEADER_WORDS
    while position < len(words):
        end = position + max(words[position] >> 16, 1)
        if end > len(words):
            raise CaseError("the SPIR-V is truncated")
        yield position, words[position] & 0xFFFF, words[position + 1 : end]
        position = end


def string_of(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


class _Declarations:
    def __init__(self, operands: dict[int, list[tuple[int, ...]]]) -> None:
        self.variables = operands[_VARIABLE]
        self.names = {name[0]: name[1:] for name in operands[_NAME]}
        self.decorations = {entry[:2]: entry[2:] for entry in operands[_DECORATE]}
        self.constants = {constant[1]: constant[2] for constant in operands[_CONSTANT]}
        self.types = {
            entry[0]: (opcode, entry[1:])
            for opcode in range(_IMAGE, _POINTER + 1)
            for entry in operands[opcode]
        }

    def resources(self) -> tuple[Resource, ...]:
        return tuple(
            self._resource(*found[:3]) for found in self.variables if (found[1], _BINDING) in self.decorations
        )

    def _resource(self, pointer: int, variable: int, storage: int) -> Resource:
        name = string_of(self.names.get(variable, ()))
        type_id = self.types[pointer][1][1]
        opcode, operands = self.types.get(type_id, (0, ()))
        count: int | None = 1
        if opcode in (_ARRAY, _RUNTIME_ARRAY):
            type_id, count = operands[0], self.constants.get(operands[1]) if opcode == _ARRAY else None
        (number,), (binding,) = (
            self.decorations.get((variable, _DESCRIPTOR_SET), (0,)),
            self.decorations[variable, _BINDING],
        )
        return Resource(name, number, binding, self._kind(name, type_id, storage), count)

    def _kind(self, name: str, type_id: int, storage: int) -> DescriptorKind:
        opcode, operands = self.types.get(type_id, (0, ()))
        if opcode == _STRUCT:
            is_uniform = storage == _UNIFORM and (type_id, _BUFFER_BLOCK) not in self.decorations
            return "uniform_buffer" if is_uniform else "storage_buffer"
        if opcode == _IMAGE and operands[1] == _BUFFER_DIMENSION:
            return "storage_texel_buffer" if operands[5] == _READ_WRITE else "uniform_texel_buffer"
        if opcode == _IMAGE:
            return "storage_image" if operands[5] == _READ_WRITE else "sampled_image"
        if opcode in (_SAMPLER, _SAMPLED_IMAGE):
            return "sampler" if opcode == _SAMPLER else "combined_image_sampler"
        if opcode in (_ARRAY, _RUNTIME_ARRAY):
            raise Unsupported(
                f"the SPIR-V makes {name} an array of arrays of resources, which Vulkan does not have"
            )
        raise Unsupported(f"{name} is an acceleration structure or another resource that is not supported")
