"""One run in full."""

import itertools
import shlex
from collections.abc import Iterator

import numpy as np

from goldendb.formats.native import npy
from goldendb.model.case import Buffer, Bytes, Case
from goldendb.model.dtypes import Array, describe, view, widened
from goldendb.model.errors import Unsupported, UsageError
from goldendb.model.recording import Copy, KernelLaunch, Recording
from goldendb.model.run import Batch, Run, short, spelled_labels
from goldendb.report.summary import device_line
from goldendb.report.text import coloured, duration, indented, moment, safe, shortened, table
from goldendb.triage.code import generated_text

_PREVIEW = 6
_MAX_PREVIEW_BYTES = 64 << 20
_MAX_BINDINGS = 40
_MAX_STEPS, _NAME_LENGTH = 200, 160


def run_details(run: Run, batch: Batch) -> Iterator[str]:
    yield f"{coloured(run.verdict)} {run.id}  {safe(run.name)}"
    if run.verdict in ("xfail", "xpass"):
        yield from indented(run.reason, 2)
    for finding in run.findings:
        yield from indented(f"{finding.verdict}: {finding.message}", 2)
    yield ""
    yield from (f"{label:12} {safe(value)}" for label, value in _facts(run, batch) if value)
    if run.case:
        yield ""
        yield from table(("name", "access", "type", "values"), _data_rows(run, run.case))
    if run.recording and run.recording.steps:
        yield ""
        yield from table(
            ("step", "time", "grid", "block", "registers", "shared", "what"),
            itertools.islice(_step_rows(run, run.recording), _MAX_STEPS),
        )
        if (rest := len(run.recording.steps) - _MAX_STEPS) > 0:
            yield f"... and {rest:,} more"
    if run.plan and run.plan.bindings and run.case and run.case.bindings:
        yield ""
        rows = [(b.path, b.block, b.offset, b.resource) for b in run.plan.bindings]
        yield from table(("parameter", "in", "offset", "resource"), rows[:_MAX_BINDINGS])
        if len(rows) > _MAX_BINDINGS:
            yield f"... and {len(rows) - _MAX_BINDINGS} more"
    for title, text in (
        ("The compiler said:", run.build and run.build.diagnostics),
        ("It printed:", run.log),
    ):
        if text:
            yield from ("", title, *indented(text, 2))


def generated_code(run: Run) -> str:
    try:
        return generated_text(run.build)
    except Unsupported as reason:
        raise UsageError(str(reason)) from None


def git_state(batch: Batch) -> str:
    if not batch.git_commit:
        return ""
    branch = f" on {batch.git_branch}" if batch.git_branch else ""
    return short(batch.git_commit) + branch + (", with changes" if batch.git_dirty else "")


def _facts(run: Run, batch: Batch) -> Iterator[tuple[str, str | None]]:
    yield "when", f"{moment(run.finished_at)} on {batch.host}, in batch {short(batch.id)}"
    yield "git", git_state(batch)
    yield "labels", spelled_labels(batch.labels)
    yield "device", device_line(run.device)
    yield "kernel hash", run.kernel_hash
    if run.case:
        kernel = run.case.kernel
        yield "source", ", ".join(dict.fromkeys([kernel.main, *kernel.files]))
        yield "options", " ".join(kernel.options)
        if kernel.project_flags:
            yield "flags from", ", ".join(kernel.project_flags.origins)
        for unit in kernel.linked:
            yield "linked", " ".join([unit.main, *unit.options])
        for launch in run.case.launches if kernel.is_function else ():
            yield "call", f"{launch.entry}({', '.join(launch.arguments)})"
        for launch in () if kernel.is_function else run.case.launches:
            block = f", block {list(launch.block)}" if launch.block else ""
            shared = f", {launch.shared_bytes} bytes shared" if launch.shared_bytes else ""
            yield (
                "launch",
                f"{launch.entry}({', '.join(launch.arguments)}), grid {list(launch.grid)}{block}{shared}",
            )
    if run.build:
        stages = ", ".join(f"{stage} {duration(seconds)}" for stage, seconds in run.build.seconds.items())
        yield "build", run.build.toolchain + f" ({stages})" * bool(stages)
        yield from (("command", shlex.join(line)) for line in run.build.commands)
        for name, entry in run.build.entries.items():
            if entry.registers is not None:
                spills = (
                    f"{entry.spill_bytes} bytes spilled, " * (entry.spill_bytes is not None)
                    + f"{entry.shared_bytes} bytes shared"
                )
                yield "resources", f"{name}: {entry.registers} registers, {spills}"
    yield "time", _time(run)
    yield "speed", str(run.speed) if run.speed else None
    yield "compile time", str(run.compile_speed) if run.compile_speed else None
    yield "expectation", run.expectation
    yield "golden", run.golden and short(run.golden)


def _time(run: Run) -> str:
    timing, median = run.timing(), run.median_seconds()
    if not timing or not median:
        return ""
    spread = f"{duration(min(timing.seconds))} to {duration(max(timing.seconds))}"
    work = ((run.case.bytes_moved, "GB/s"), (run.case.flops, "GFLOP/s")) if run.case else ()
    rates = "".join(f", {amount / median / 1e9:.4g} {unit}" for amount, unit in work if amount)
    return f"{duration(median)}{rates} (median of {len(timing.seconds)}, {spread}; {timing.method})"


def _step_rows(run: Run, recording: Recording) -> Iterator[tuple[object, ...]]:
    for number, step in enumerate(recording.steps, 1):
        lead = number, duration(run.median_seconds(f"step.{number}" if len(recording.steps) > 1 else "run"))
        if isinstance(step, KernelLaunch):
            shared = step.shared_bytes + step.static_shared_bytes
            name = shortened(step.name, _NAME_LENGTH) + f" ({step.library})" * bool(step.library)
            yield *lead, list(step.grid), list(step.block), step.registers, shared, name
        else:
            what = (
                f"copy of {step.size:,}"
                if isinstance(step, Copy)
                else f"memset of {step.width * step.count:,}"
            )
            yield *lead, "", "", "", "", f"{what} bytes to {step.destination.target}"


def _data_rows(run: Run, case: Case) -> Iterator[tuple[str, str, str, str]]:
    for value in case.values:
        pointer = value.pointers[0] if value.pointers else None
        shown = "a stream" if value.is_stream else _preview(view(value.data, value.dtype, value.shape))
        if (found := value.tensor_map) and pointer:
            shown = f"of {pointer.target}, in boxes of {list(found.box)}, with swizzle {found.swizzle}"
            yield value.name, "tensor map", describe(found.dtype, found.shape), shown
            continue
        if value.is_pointer:
            shown = f"{pointer.target} + {pointer.offset} bytes" if pointer else "null"
        yield (
            value.name,
            "value",
            "pointer" if value.is_pointer else describe(value.dtype, value.shape),
            shown,
        )
    for buffer in case.buffers:
        array = buffer_array(run, buffer) if buffer.size <= _MAX_PREVIEW_BYTES else None
        yield (
            buffer.name,
            "returned" if buffer.returned else buffer.access,
            describe(buffer.dtype, buffer.shape),
            "" if array is None else _preview(array),
        )


def buffer_array(run: Run, buffer: Buffer, initial: bool = False) -> Array | None:
    """What an output held after the launches, and any other buffer before them."""
    if buffer.is_output and not initial:
        return next((output.array for output in run.outputs or () if output.name == buffer.name), None)
    if isinstance(buffer.contents, Bytes):
        return view(buffer.contents.data.array, buffer.dtype, buffer.shape)
    return None


def npy_bytes(array: Array) -> bytes:
    return npy.saved(widened(array))  # the format cannot name the types of ml_dtypes


def _preview(array: Array) -> str:
    count = 1 if array.dtype.names else _PREVIEW
    with np.printoptions(threshold=_PREVIEW, legacy="1.25"):
        values = [str(value) for value in itertools.islice(array.flat, count)]
    return ", ".join(values) + (", ..." if array.size > count else "")
