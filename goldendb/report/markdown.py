"""Markdown, for a pull request's comment or a CI job's summary."""

import re
from collections.abc import Iterable, Sequence

import click

from goldendb.model.run import Batch, Run, short, spelled_labels
from goldendb.report.summary import against_text, device_line, steps_after, totals, warnings_about
from goldendb.report.text import counted, safe, shortened

MOST_CHARACTERS = 65_536  # of a comment on GitHub
_MOST_ROWS = 100  # with the two limits below, this keeps within that
_NAME_LENGTH, _REASON_LENGTH = 200, 300
_INERT = re.compile(r"(?!.*www\.)(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,.;%/=+-]|(?<=\d):(?=\d))*", re.I)


def literal(value: object) -> str:
    """One line of users' text. What could be markup, a link or a mention goes into a code span."""
    text = " ".join(safe(value).split())
    if _INERT.fullmatch(text):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    def line(row: Sequence[object]) -> str:
        return "| " + " | ".join(literal(cell).replace("|", "\\|") for cell in row) + " |"

    return [line(header), "|" + "---|" * len(header), *map(line, rows)]


def batch_markdown(batch: Batch, runs: Sequence[Run], remarks: Iterable[str] = ()) -> str:
    devices = sorted({device_line(run.device) for run in runs})
    commit = f" at {literal(short(batch.git_commit))}" if batch.git_commit else ""
    lines = [
        f"### goldendb: {click.unstyle(totals(runs))}",
        "",
        f"Batch {literal(short(batch.id))}{commit}, on {'; '.join(map(literal, devices)) or 'no device'}",
    ]
    if batch.is_against:
        lines += ["", literal(f"This {against_text(batch).removeprefix('this ')}.")]
    if batch.labels:
        lines += ["", literal(f"Labels: {spelled_labels(batch.labels)}")]
    for remark in remarks:
        lines += ["", literal(remark)]
    for warning in warnings_about(batch):
        lines += ["", f"**{click.unstyle(warning)}**"]
    notable = sorted(
        (run for run in runs if run.needs_attention or run.has_golden_warning),
        key=lambda run: run.verdict == "new",
    )
    if notable:
        rows = map(_row, notable[:_MOST_ROWS])
        lines += ["", *markdown_table(("verdict", "case", "target", "run", "why"), rows)]
    if len(notable) > _MOST_ROWS:
        lines += ["", f"And {counted(len(notable) - _MOST_ROWS, 'more run')}."]
    if steps := steps_after(batch, runs):
        lines += ["", "```sh", *(click.unstyle(step).removeprefix("Next:").strip() for step in steps), "```"]
    return "\n".join(lines) + "\n"


def _row(run: Run) -> tuple[str, ...]:
    warnings = [f.message for f in run.findings if f.is_golden_warning]
    name, why = (
        shortened(run.name, _NAME_LENGTH),
        shortened("; ".join(filter(None, [run.why, *warnings])), _REASON_LENGTH),
    )
    return run.label, name, run.device.target, short(run.id), why
