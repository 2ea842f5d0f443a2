"""The pipeline's `Buffers`: named bytes, which resources and results refer to."""

from dataclasses import dataclass

from goldendb.formats.offload.document import Node
from goldendb.model.blob import Blob
from goldendb.model.case import Bytes, Fill
from goldendb.model.dtypes import size_of
from goldendb.model.expectations import FORMAT_DTYPES, PipelineBuffer

BUFFER_KEYS = "Name Format Channels Stride RawSize ArraySize Data FillSize ZeroInitSize FillValue OutputProps"
MAX_BYTES = 1 << 30
MAX_ARRAY_SIZE = 4096


@dataclass(frozen=True)
class HostBuffer:
    node: Node
    name: str
    format: str
    channels: int
    stride: int
    size: int  # of each member
    members: tuple[Bytes | Fill, ...]
    extent: tuple[int, int, int]
    mips: int

    @property
    def dtype(self) -> str:
        return FORMAT_DTYPES[self.format]

    def initial(self, member: int) -> Blob:
        contents = self.members[member]
        if isinstance(contents, Bytes):
            return contents.data
        repeats = -(-self.size // len(contents.element))
        return Blob((contents.element * repeats)[: self.size], size_of(self.dtype))

    def as_printed(self, outputs: tuple[str, ...], counters: tuple[str, ...]) -> PipelineBuffer:
        members = tuple(
            (outputs[index], None) if outputs else (None, self.initial(index))
            for index in range(len(self.members))
        )
        return PipelineBuffer(
            self.name, self.format, members, counters, self.channels, self.stride, self.extent, self.mips
        )


def read_buffer(node: Node, name: str) -> HostBuffer:
    format = node["Format"].choice(FORMAT_DTYPES)
    channels = node.get("Channels", "1").count(least=1)
    stride = node.get("RawSize" if "RawSize" in node else "Stride", "0").count()
    if stride and channels != 1:
        raise node.error(f"Cannot set both Stride and Channels of '{name}'")
    size, members = _contents(node, name, format)
    extent, mips = (0, 0, 0), 1
    if "OutputProps" in node:
        extent, mips = _dimensions(node["OutputProps"].only("Width Height Depth MipLevels"))
        texels = sum(_texels(extent, level) for level in range(mips))
        wanted = texels * (stride or size_of(FORMAT_DTYPES[format]) * channels)
        if extent[0] and size != wanted:
            raise node.error(
                f"Buffer '{name}' size ({size}) does not match OutputProps dimensions ({wanted})"
            )
    return HostBuffer(node, name, format, channels, stride, size, members, extent, mips)


def _contents(node: Node, name: str, format: str) -> tuple[int, tuple[Bytes | Fill, ...]]:
    count = node.get("ArraySize", "1").count(least=1)
    size = node.get("ZeroInitSize" if "ZeroInitSize" in node else "FillSize", "0").count()
    element = node.get("FillValue", "0").element(format)
    if count > MAX_ARRAY_SIZE or size * count > MAX_BYTES:
        raise node.error(f"'{name}' exceeds the limit of {MAX_ARRAY_SIZE} members or {MAX_BYTES >> 20} MiB")
    if size:
        if "Data" in node:
            raise node.error(f"'{name}' has both Data and FillSize. Keep one")
        if size % len(element) and any(element):
            raise node.error(
                f"the FillSize of '{name}' counts bytes, so must be a multiple of {len(element)}"
            )
        return size, (Fill(b"\0" if size % len(element) else element),) * count
    if any(element):
        raise node.error(f"'FillValue' specified without 'FillSize' in '{name}'")
    lists = [node["Data"]] if count == 1 else list(node["Data"])
    data = [Blob(values.elements(format), len(element)) for values in lists]
    if len(data) != count or len({blob.size for blob in data}) != 1:
        raise node["Data"].error(f"'{name}' has ArraySize {count}, so needs {count} lists of one length")
    return data[0].size, tuple(map(Bytes, data))


def _dimensions(node: Node) -> tuple[tuple[int, int, int], int]:
    extent = node["Width"].count(), node["Height"].count(), node["Depth"].count()
    mips = node.get("MipLevels", "1").count(least=1)
    if mips > max(*extent, 1).bit_length():
        raise node.error(f"{extent[0]} by {extent[1]} texels cannot have {mips} MipLevels")
    return extent, mips


def _texels(extent: tuple[int, int, int], level: int) -> int:
    width, height, depth = (max(1, side >> level) for side in extent)
    return width * height * depth
