"""What a goldens folder keeps of a run: enough to compare with it, explain it and build it again."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from goldendb.model.base import Data
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Bytes
from goldendb.model.chunks import in_parallel, spans
from goldendb.model.dtypes import Array, describe, is_float, leaves
from goldendb.model.outcome import Output
from goldendb.model.run import Batch, Run
from goldendb.store.documents import AbsentBlob

_FIRST_VALUES = 6
_CHUNK = 1 << 20


class Snapshot(Data, frozen=True):
    batch: Batch
    run: Run


def snapshot_of(batch: Batch, run: Run) -> Snapshot:
    """The case file can make the inputs again, and the sources the binary. Nothing names the machine."""
    case = run.case and replace(
        run.case, buffers=tuple(map(_without_contents, run.case.buffers)), expectations=()
    )
    build = run.build and replace(
        run.build,
        binary=_absent(run.build.binary),
        generated=None,
        reflection=None,
        diagnostics="",
        dependencies=None,
        commands=(),
        spec=None,
    )
    return Snapshot(
        replace(batch, command="golden", host="", against=None, against_toolchain=None, finished=True),
        replace(run, case=case, build=build, repeat_outputs=None, log=""),
    )


def _without_contents(buffer: Buffer) -> Buffer:
    if not isinstance(buffer.contents, Bytes):
        return buffer
    return replace(buffer, contents=Bytes(_absent(buffer.contents.data)))


def _absent(blob: Blob) -> AbsentBlob:
    return AbsentBlob(blob.digest, blob.size, blob.chunks)


class OutputSummary(Data, frozen=True):
    """For the reviewer of a pull request."""

    type: str
    sha256: str
    values: tuple[str, ...] = ()


def summary_of(output: Output) -> OutputSummary:
    lines = tuple(
        f"{path}: {line}" if path else line for path, leaf in leaves(output.array) for line in _lines(leaf)
    )
    return OutputSummary(describe(output.dtype, output.shape), output.data.digest, lines)


def _lines(numbers: Array) -> Iterator[str]:
    numbers = numbers.reshape(-1)
    if numbers.size:
        yield ", ".join(map(str, numbers[:_FIRST_VALUES])) + ", ..." * (numbers.size > _FIRST_VALUES)
    if numbers.size > _FIRST_VALUES:
        yield _statistics(numbers)


def _statistics(numbers: Array) -> str:
    def measured(span: slice) -> tuple[dict[str, int], list[Any], float]:
        with np.errstate(all="ignore"):
            part = numbers[span]
            counts = {"zero": int(np.count_nonzero(part == 0))}
            if is_float(part.dtype) and not (finite := np.isfinite(part)).all():
                counts |= {"NaN": int(np.isnan(part).sum()), "infinite": int(np.isinf(part).sum())}
                part = part[finite]
            return counts, [part.min(), part.max()] if part.size else [], float(part.astype(np.float64).sum())

    ends, total, counts = [], 0.0, Counter({"zero": 0, "NaN": 0, "infinite": 0})
    for some, extremes, subtotal in in_parallel(measured, spans(numbers.size, _CHUNK)):
        counts.update(some)
        ends += extremes
        total += subtotal
    finite = numbers.size - counts["NaN"] - counts["infinite"]
    figures = [f"min {min(ends)!s}", f"max {max(ends)!s}", f"mean {total / finite:.7g}"] if finite else []
    return ", ".join([*figures, *(f"{count} {name}" for name, count in counts.items() if count)])
