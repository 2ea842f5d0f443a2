"""A function's recorded steps, each beside the step of its golden that it corresponds to."""

import difflib
from typing import Any

from goldendb.model.recording import Copy, KernelLaunch, Step
from goldendb.model.run import Run
from goldendb.report.text import shortened

_MOST_STEPS, _NAME_LENGTH = 200, 400

Row = dict[str, Any]


def launches(run: Run, golden: Run | None) -> dict[str, Any] | None:
    """None unless the case calls a function. A step that only one of the two runs takes has None for the other."""
    if not (run.case and run.case.kernel.is_function and run.gave_outputs):
        return None
    calls = [f"{launch.entry}({', '.join(launch.arguments)})" for launch in run.case.launches]
    if not run.recording:
        return {"calls": calls, "steps": None}
    new = _rows(run)
    is_compared = bool(golden and golden.recording)
    pairs = _aligned(_rows(golden), new) if golden and is_compared else [(None, row) for row in new]
    return {"calls": calls, "steps": pairs, "isCompared": is_compared, "count": len(run.recording.steps)}


def _rows(run: Run) -> list[Row]:
    steps = run.recording.steps if run.recording else ()
    return [
        {"number": number, "seconds": run.median_seconds(f"step.{number}" if len(steps) > 1 else "run")}
        | _described(step)
        for number, step in enumerate(steps[:_MOST_STEPS], 1)
    ]


def _described(step: Step) -> Row:
    if isinstance(step, KernelLaunch):
        return {
            "key": step.short_name,
            "name": shortened(step.name, _NAME_LENGTH) + f" ({step.library})" * bool(step.library),
            "grid": str(list(step.grid)),
            "block": str(list(step.block)),
            "registers": str(step.registers),
            "shared": f"{step.shared_bytes + step.static_shared_bytes:,}",
        }
    kind, size = ("copy", step.size) if isinstance(step, Copy) else ("memset", step.width * step.count)
    return {"key": kind, "name": f"{kind} of {size:,} bytes to {step.destination.target}"}


def _aligned(old: list[Row], new: list[Row]) -> list[tuple[Row | None, Row | None]]:
    matcher = difflib.SequenceMatcher(None, [r["key"] for r in old], [r["key"] for r in new], autojunk=False)
    pairs: list[tuple[Row | None, Row | None]] = []
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag == "equal":
            pairs += zip(old[a:b], new[c:d], strict=True)
        else:
            pairs += [*((row, None) for row in old[a:b]), *((None, row) for row in new[c:d])]
    return pairs
