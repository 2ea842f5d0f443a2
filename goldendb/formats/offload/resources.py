"""Turns a pipeline's resources into a case's buffers, samplers and registers."""

import re
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from goldendb.formats.offload.buffers import BUFFER_KEYS, HostBuffer, read_buffer
from goldendb.formats.offload.document import Node
from goldendb.formats.offload.samplers import read_sampler
from goldendb.model.case import Buffer, Fill
from goldendb.model.dtypes import size_of
from goldendb.model.errors import Unsupported
from goldendb.model.pipeline import DescriptorKind, Register, RegisterClass, VulkanBinding
from goldendb.model.shader import Named, Sampler, Texture
from goldendb.model.texels import TexelFormat
from goldendb.model.text import FEW, listed

_KINDS: dict[str, tuple[RegisterClass, DescriptorKind]] = {
    "Buffer": ("t", "uniform_texel_buffer"),
    "StructuredBuffer": ("t", "storage_buffer"),
    "ByteAddressBuffer": ("t", "storage_buffer"),
    "Texture2D": ("t", "sampled_image"),
    "SampledTexture2D": ("t", "combined_image_sampler"),
    "RWBuffer": ("u", "storage_texel_buffer"),
    "RWStructuredBuffer": ("u", "storage_buffer"),
    "RWByteAddressBuffer": ("u", "storage_buffer"),
    "RWTexture2D": ("u", "storage_image"),
    "Sampler": ("s", "sampler"),
    "SamplerComparison": ("s", "sampler"),
    "ConstantBuffer": ("b", "uniform_buffer"),
}
_RESOURCE_KEYS = "Name Kind Access DirectXBinding VulkanBinding HeapIndex HasCounter IsReserved TilesMapped"
_ROOT_PARAMETER = re.compile(
    r"\b(RootConstants|DescriptorTable|CBV|SRV|UAV)\s*\(((?:[^()]|\([^()]*\))*)\)", re.I
)


@dataclass
class Resources:
    declared: dict[str, HostBuffer]
    sampler_nodes: dict[str, Node]
    for_vulkan: bool
    for_slang: bool
    buffers: list[Buffer] = field(default_factory=list)
    samplers: dict[str, Sampler] = field(default_factory=dict)
    registers: list[Register] = field(default_factory=list)
    vulkan: list[VulkanBinding] = field(default_factory=list)
    # By declared buffer, the case's buffers that are read back into it.
    outputs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    counters: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _uses: Counter[str] = field(default_factory=Counter)

    def named(self, node: Node) -> HostBuffer:
        if node.text() not in self.declared:
            raise node.error(
                f"Referenced buffer {node.value} not found. The pipeline's buffers "
                f"are: {listed(self.declared, FEW, node.text())}"
            )
        return self.declared[node.text()]

    def add_sets(self, sets: Node, is_early: bool) -> None:
        """An early file may be from before `VulkanBinding`, when a resource's position was its binding."""
        lists = [list(entry.only("Resources")["Resources"]) for entry in sets]
        by_position = is_early and not any("VulkanBinding" in node for nodes in lists for node in nodes)
        for number, nodes in enumerate(lists):
            for position, node in enumerate(nodes):
                self._add_resource(node, number, position if by_position else None)

    def add_root_parameters(self, parameters: Node, source: str) -> None:
        """Their registers stand in the shader's root signature, in the same order."""
        signature = _ROOT_PARAMETER.findall("".join(re.findall(r'"([^"]*)"', source)))
        for index, node in enumerate(parameters):
            kind = node.only("Kind Name Resource")["Kind"].choice(
                ("Constant", "DescriptorTable", "RootDescriptor")
            )
            if kind == "DescriptorTable":
                continue
            resource = node if kind == "Constant" else node["Resource"].only("Name Kind")
            host = self.named(resource["Name"])
            if len(host.members) > 1:
                noun = "constant" if kind == "Constant" else "descriptor"
                raise node.error(f"Root {noun} cannot refer to resource arrays.")
            arguments = signature[index][1] if index < len(signature) else ""
            if not (register := re.search(r"\b[btu](\d+)\b", arguments, re.I)):
                raise node.error(f"the shader's RootSignature gives no register for parameter {index}")
            space = re.search(r"\bspace\s*=\s*(\d+)", arguments, re.I)
            hlsl_type = "ConstantBuffer" if kind == "Constant" else resource["Kind"].choice(_KINDS)
            slot = int(register[1]), int(space[1]) if space else 0
            if not self.for_slang:
                raise Unsupported(
                    f"{node.file}:{node.line}: Vulkan lacks root constants and root descriptors, "
                    "which goldendb binds only in Slang's builds"
                )
            self.registers.append(Register(_KINDS[hlsl_type][0], *slot, self.use(host, hlsl_type)))

    def use(self, host: HostBuffer, kind: str, counted: bool = False) -> tuple[Named, ...]:
        """Each use of a buffer gets its own copy on the device."""
        self._uses[host.name] += 1
        stem = host.name + (f"#{self._uses[host.name]}" if self._uses[host.name] > 1 else "")
        count = len(host.members)
        names = (stem,) if count == 1 else tuple(f"{stem}[{index}]" for index in range(count))
        self.buffers += [_device_buffer(host, index, name, kind) for index, name in enumerate(names)]
        if kind == "SampledTexture2D":
            self._add_sampler(_own_sampler(host), host.node["Name"])
        if kind.startswith("RW"):
            self.outputs[host.name] = names
        if counted:
            self.counters[host.name] = tuple(f"{name}.counter" for name in names)
            self.buffers += [
                Buffer(n, "uint32", (1,), "inout", Fill(bytes(4))) for n in self.counters[host.name]
            ]
        format = TexelFormat(host.dtype, _channels(host)).name if kind in ("Buffer", "RWBuffer") else ""
        return tuple(
            Named(name, host.stride, format, f"{name}.counter" if counted else None) for name in names
        )

    def _add_sampler(self, name: str, declared: Node, compares: bool = False) -> None:
        node = self.sampler_nodes[declared.choice(self.sampler_nodes)]
        self.samplers[name] = replace(read_sampler(node, compares), name=name)

    def _add_resource(self, node: Node, set_number: int, binding: int | None) -> None:
        inline = "Format" in node
        kind = _kind(node.only(f"{_RESOURCE_KEYS} {BUFFER_KEYS}" if inline else _RESOURCE_KEYS))
        if kind == "SampledTexture2D" and self.for_slang:
            raise Unsupported(f"{node.file}:{node.line}: Slang does not support vk::SampledTexture2D")
        letter, descriptor = _KINDS[kind]
        slot = node["DirectXBinding"].only("Register Space")
        number, space = slot["Register"].count(), slot["Space"].count()
        vulkan = node.get("VulkanBinding").only("Binding CounterBinding")
        members: tuple[Named, ...]
        name = (node.get("Name", f"{letter}{number},space{space}") if inline else node["Name"]).text()
        if letter == "s":
            self._add_sampler(name, node["Name"], kind == "SamplerComparison")
            members = (Named(name),)
        else:
            if inline:
                self.declared[name] = read_buffer(node, name)
            host = self.declared[name] if inline else self.named(node["Name"])
            counted = node.get("HasCounter", "false").flag()
            if counted and self.for_vulkan and "CounterBinding" not in vulkan:
                raise node.error(f"No CounterBinding provided for resource '{host.name}' with a counter")
            members = self.use(host, kind, counted)
        self.registers.append(Register(letter, number, space, members))
        binding = vulkan["Binding"].count() if "Binding" in vulkan else binding
        counter = vulkan["CounterBinding"].count() if "CounterBinding" in vulkan else None
        self.vulkan.append(VulkanBinding(name, set_number, binding, descriptor, members, counter))


def _own_sampler(host: HostBuffer) -> str:
    """The pipeline gives a combined texture and its sampler one name, which a case cannot."""
    return f"{host.name}.sampler"


def _kind(node: Node) -> str:
    if "HeapIndex" in node or node.get("IsReserved", "false").flag():
        raise Unsupported(
            f"{node.file}:{node.line}: goldendb does not support descriptor heaps and sparse resources"
        )
    if "Access" in node:
        access = node["Access"].choice(("ReadOnly", "ReadWrite", "Constant"))
        plain = "StructuredBuffer" if node.get("RawSize", "0").count() else "Buffer"
        return {"ReadOnly": plain, "ReadWrite": f"RW{plain}", "Constant": "ConstantBuffer"}[access]
    kind = node["Kind"].choice([*_KINDS, "AccelerationStructure"])
    if kind not in _KINDS:
        raise Unsupported(f"{node.file}:{node.line}: goldendb does not support ray tracing")
    return kind


def _channels(host: HostBuffer) -> int:
    if host.channels > 4:
        raise host.node.error(f"a texel has at most 4 Channels, but '{host.name}' has {host.channels}")
    return host.channels


def _device_buffer(host: HostBuffer, member: int, name: str, kind: str) -> Buffer:
    if not host.size:
        raise host.node.error(f"'{host.name}' is empty, so cannot be a resource")
    writable = kind.startswith("RW")
    dtype = "uint8" if host.size % size_of(host.dtype) else host.dtype
    count = host.size // size_of(dtype)
    shape = (
        (count // host.channels, host.channels)
        if host.channels > 1 and not count % host.channels
        else (count,)
    )
    buffer = Buffer(name, dtype, shape, "inout" if writable else "in", host.members[member])
    if not kind.endswith("Texture2D"):
        return buffer
    width, height, depth = host.extent
    if not width or not height or depth != 1 or host.stride not in (0, size_of(dtype)):
        raise host.node.error(f"the texture '{host.name}' needs Channels, and OutputProps with a Depth of 1")
    texture = Texture(
        "2d", host.extent, _channels(host), mips=host.mips, depth=host.format == "Depth32", writable=writable
    )
    if kind == "SampledTexture2D":
        texture = replace(texture, sampler=_own_sampler(host))
    return replace(buffer, texture=texture, shape=shape if host.mips > 1 else (height, width, *shape[1:]))
