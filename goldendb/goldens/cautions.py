"""Warns of outputs that would make weak goldens, such as those that are all zero."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from goldendb.compare.outputs import columns, is_all_zero
from goldendb.model.blob import CHUNK_BYTES, Blob, in_memory
from goldendb.model.case import Buffer, Bytes, Case
from goldendb.model.dtypes import is_float, leaves, size_of
from goldendb.model.masks import MASK_SUFFIX
from goldendb.model.outcome import NOT_ALL_VARIANTS, Output
from goldendb.model.run import Run
from goldendb.model.tolerance import EXACT
from goldendb.store import Store, history
from goldendb.store.documents import AbsentBlob


def cautions(store: Store, runs: Sequence[Run]) -> Iterator[str]:
    documents = history.case_and_outputs(store, [run.id for run in runs])
    for run in (run for run in runs if run.id in documents):
        if NOT_ALL_VARIANTS in run.findings:
            yield f"{run.name}: {NOT_ALL_VARIANTS.message}"
        case_digest, outputs_digest = documents[run.id]
        case = store.load(case_digest, Case)
        for output in store.load(outputs_digest, tuple[Output, ...]):
            if caution := _caution(output, case.buffer(output.name)):
                yield f"{run.name}: {caution}"


def _caution(output: Output, buffer: Buffer) -> str | None:
    if not output.data.size:
        return f"{output.name} is empty"
    initial = buffer.contents.data if isinstance(buffer.contents, Bytes) else None
    is_unchanged = initial == output.data
    initial = None if isinstance(initial, AbsentBlob) or buffer.tolerance == EXACT else initial
    # The start of nearly every output shows that none of this holds for the whole.
    if output.data.is_large and size_of(output.dtype) <= CHUNK_BYTES and not is_unchanged:
        count = CHUNK_BYTES // size_of(output.dtype)
        start = partial(_start, size=size_of(output.dtype, (count,)))
        first = replace(output, shape=(count,), data=start(output.data), unwritten=None)
        if not _weakness(first, buffer, False, initial and start(initial)):
            return None
    return _weakness(replace(output, data=in_memory(output.data)), buffer, is_unchanged, initial)


def _start(blob: Blob, size: int) -> Blob:
    return Blob(next(blob.chunks())[:size])


def _weakness(output: Output, buffer: Buffer, is_unchanged: bool, initial: Blob | None) -> str | None:
    if is_all_zero(output) and not output.name.endswith(MASK_SUFFIX):
        return f"{output.name} is all zero"
    if is_unchanged:
        return f"the kernel never changed {output.name}"
    with np.errstate(invalid="ignore"):  # a signalling NaN
        floats = [leaf for _, leaf in leaves(output.array) if is_float(leaf.dtype)]
        if floats and not any(np.isfinite(leaf).any() for leaf in floats):
            return f"{output.name} is all NaN" + " or infinite" * any(
                bool(np.isinf(leaf).any()) for leaf in floats
            )
    if buffer.tolerance == EXACT:
        return None
    for name, data in (
        ("zeros", Blob(np.zeros(output.data.size, np.uint8))),
        ("its initial values", initial),
    ):
        if data and _passes(replace(output, data=data), output, buffer):
            return (
                f"{output.name} would pass even if it held only {name}, because "
                f"of its tolerance ({buffer.tolerance})"
            )
    return None


def _passes(actual: Output, golden: Output, buffer: Buffer) -> bool:
    """Unlike `compare`, it stops at the first element that differs."""
    return all(
        next(field.differing(buffer.tolerance), None) is None
        for field in columns(golden, actual, by_writes=False)
    )
