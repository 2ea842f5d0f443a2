"""What recorder.cpp writes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, cast

from goldendb.model.case import Dim3

_HEAD = struct.Struct("=3Q")
_LIBRARIES = {
    f"lib{name.lower()}": name
    for name in ("cuBLAS", "cuDNN", "cuFFT", "cuRAND", "cuSOLVER", "cuSPARSE", "NCCL")
}


@dataclass(frozen=True)
class Event:
    ALLOCATE: ClassVar = 0
    FREE: ClassVar = 1
    FOUND: ClassVar = 2
    LAUNCH: ClassVar = 3
    COPY: ClassVar = 4
    MEMSET: ClassVar = 5
    OTHER: ClassVar = 6
    DOWNLOAD: ClassVar = 7

    kind: int
    numbers: Sequence[int]
    payload: bytes


def read_event(stream: BinaryIO) -> Event:
    if len(head := stream.read(_HEAD.size)) < _HEAD.size:
        raise EOFError
    kind, count, size = _HEAD.unpack(head)
    if len(body := stream.read(8 * count + size)) < 8 * count + size:
        raise EOFError
    return Event(kind, struct.unpack_from(f"={count}q", body), body[8 * count :])


@dataclass(frozen=True)
class Launched:
    module: int  # zero if it is not known
    symbol: str
    callers: tuple[str, ...]  # the files on the stack, innermost first
    parameters: bytes
    layout: tuple[tuple[int, int], ...]  # the offset and size of each
    grid: Dim3
    block: Dim3
    cluster: Dim3 | None
    shared_bytes: int
    cooperative: bool
    overlaps: bool
    is_in_graph: bool
    carveout: int | None
    resources: tuple[int, int, int]  # registers, local bytes and static shared bytes

    @staticmethod
    def of(event: Event) -> "Launched":
        symbol, callers, parameters = event.payload.split(b"\0", 2)
        numbers = event.numbers
        grid, block, cluster, resources = (cast(Dim3, tuple(numbers[at : at + 3])) for at in (1, 4, 7, 10))
        shared_bytes, cooperative, overlaps, is_in_graph, carveout, *layout = numbers[13:]
        return Launched(
            module=numbers[0],
            symbol=symbol.decode(),
            callers=tuple(callers.decode(errors="surrogateescape").splitlines()),
            parameters=parameters,
            layout=tuple(zip(layout[::2], layout[1::2], strict=True)),
            grid=grid,
            block=block,
            cluster=cluster if cluster[0] else None,
            shared_bytes=shared_bytes,
            cooperative=bool(cooperative),
            overlaps=bool(overlaps),
            is_in_graph=bool(is_in_graph),
            carveout=carveout if carveout >= 0 else None,
            resources=resources,
        )

    @property
    def library(self) -> str:
        """The outermost of NVIDIA's that it came through."""
        names = (caller.rpartition("/")[2] for caller in reversed(self.callers))
        return next(
            (title for name in names for start, title in _LIBRARIES.items() if name.startswith(start)), ""
        )
