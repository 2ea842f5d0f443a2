"""The commands that read runs."""

import re
from pathlib import Path
from typing import Any

import click

from goldendb.api.files import empty_files, write_file
from goldendb.cli.common import (
    OUTPUT_FILE,
    backend_filter_option,
    db_option,
    kernel_filter_option,
    opened,
    say,
)
from goldendb.model.errors import UsageError
from goldendb.model.hints import command
from goldendb.report.text import counted, duration, indented, moment, safe, table


@click.command()
@click.argument("batch_id", required=False, metavar="[BATCH]")
@db_option
def status(batch_id: str | None, db: str | None) -> None:
    """Show the runs of the latest batch that still need attention.

    BATCH is the id of another batch to show instead.
    """
    from goldendb.api import history
    from goldendb.model.run import short, spelled_labels
    from goldendb.report import details, summary

    with opened(db) as session:
        found = history.status(session, batch_id)
    if found is None:
        click.echo(f"Nothing has run yet. Start with: {command('run PATH')}")
        return
    batch, runs = found.batch, found.runs
    notable = [run for run in runs if run.needs_attention or run.has_golden_warning]
    waiting = [run for run in notable if not found.decision(run)]
    git = details.git_state(batch)
    click.echo(
        safe(
            f"Batch {short(batch.id)}, {moment(batch.started_at)} on {batch.host}"
            + (f", at {git}" if git else "")
            + (f", with {spelled_labels(batch.labels)}" if batch.labels else "")
        )
    )
    several = len({run.device.backend for run in runs}) > 1
    for run in waiting:
        obstacle = found.obstacles.get(run.id)
        say([*summary.run_lines(run, several), *(indented(f"note: {obstacle}", 8) if obstacle else ())])
    decided = len(notable) - len(waiting)
    click.echo(summary.totals(runs) + (f" ({decided:,} since approved or rejected)" if decided else ""))
    say(warnings := summary.status_warnings(found))
    batch_flag = f" --batch {short(batch.id)}" * bool(batch_id)
    say(
        summary.next_steps(waiting, found.obstacles, batch_flag)
        if waiting or warnings
        else ["Nothing is waiting."]
    )


@click.command()
@click.argument("run_id", metavar="ID")
@click.option("--buffer", "name", metavar="NAME", help="Show the values of this buffer.")
@click.option("--initial", is_flag=True, help="With --buffer, use its contents from before the launch.")
@click.option(
    "--save", type=OUTPUT_FILE, metavar="FILE.npy", help="With --buffer, write it to this NumPy file."
)
@click.option("--source", is_flag=True, help="Show the stored source files.")
@click.option("--generated", is_flag=True, help="Show the PTX, the SPIR-V, or the code that Slang wrote.")
@db_option
def show(
    run_id: str,
    name: str | None,
    initial: bool,
    save: Path | None,
    source: bool,
    generated: bool,
    db: str | None,
) -> None:
    """Show everything that is stored about a run.

    ID is a run's id, or any unambiguous prefix of it.
    """
    import numpy as np

    from goldendb.api import history
    from goldendb.report.details import generated_code, npy_bytes, run_details

    if (save or initial) and not name:
        raise click.UsageError("--save and --initial need --buffer NAME.")
    with opened(db) as session:
        run = session.run(run_id)
        if name:
            array = history.buffer(session, run.id, name, initial)
            if save:
                write_file(save, npy_bytes(array))
            click.echo(
                safe(f"Wrote {name} to {save}" if save else np.array2string(array, floatmode="unique"))
            )
        elif source:
            if not run.case:
                raise UsageError(f"this run has no stored source. See: {command('show ' + run_id)}")
            for path, blob in run.case.kernel.files.items():
                click.echo(safe(f"// ---- {path}\n{blob.text}"))
        elif generated:
            click.echo(safe(generated_code(run)))
        else:
            say(run_details(run, session.batch(run.batch)))


@click.command()
@click.argument("run_id", required=False, metavar="[ID]")
@click.argument("second_id", required=False, metavar="[ID]")
@click.option(
    "-n",
    "rows",
    type=click.IntRange(0),
    default=8,
    show_default=True,
    help="List at most this many elements for each buffer.",
)
@click.option("--exact", is_flag=True, help="Ignore tolerances, and show every difference.")
@click.option(
    "--goldens", "revision", metavar="REV", help="List the goldens that changed since a git revision."
)
@click.option(
    "--markdown",
    type=click.Path(dir_okay=False, writable=True, allow_dash=True, path_type=Path),
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="With --goldens, write the list as Markdown to FILE, or print it.",
)
@db_option
def diff(
    run_id: str | None,
    second_id: str | None,
    rows: int,
    exact: bool,
    revision: str | None,
    markdown: Path | None,
    db: str | None,
) -> None:
    """Show which values changed in a run, or in the goldens.

    ID is a run's id, or any unambiguous prefix of it. With one ID, the run is compared with its golden. With
    two, the second run is compared with the first.
    """
    from goldendb.api import history
    from goldendb.model.run import short
    from goldendb.report.differences import diff_lines

    if (run_id is None) == (revision is None):
        raise click.UsageError("Give either a run's ID or --goldens REV.")
    if run_id is None:
        _diff_goldens(str(revision), markdown)
        return
    if markdown:
        raise click.UsageError("--markdown needs --goldens REV.")
    with opened(db) as session:
        run, other = history.sides_of_diff(session, run_id, second_id)
        lines = list(diff_lines(run, other, rows, exact))
    say(
        lines
        or [
            f"{short(run.id)} has no golden to compare with. To make this run the "
            f"golden: {command('approve ' + short(run.id))}"
        ]
    )


def _diff_goldens(revision: str, markdown: Path | None) -> None:
    from goldendb.api import history
    from goldendb.report.golden_changes import change_lines, change_markdown

    file = None if markdown == Path("-") else markdown
    empty_files(file)
    found = history.golden_changes(revision)
    if file:
        write_file(file, change_markdown(found).encode())
    say(change_markdown(found).splitlines() if markdown and not file else change_lines(found))
    if found.damage:
        raise click.exceptions.Exit(2)


@click.command("history")
@click.argument("case", required=False)
@kernel_filter_option
@backend_filter_option
@click.option(
    "-n",
    "limit",
    type=click.IntRange(1),
    default=30,
    show_default=True,
    help="Show at most this many of the latest runs.",
)
@db_option
def history_command(db: str | None, **options: str | int | None) -> None:
    """List past runs, oldest first.

    CASE is a case's name, its file, or part of a name. Without it, the runs of all cases are listed.
    """
    from goldendb.api.history import listing
    from goldendb.model.run import short, spelled_labels

    filters: Any = {key: value for key, value in options.items() if value}
    with opened(db) as session:
        runs = listing(session, filters)
    if not runs:
        raise UsageError("no run matches these filters")
    compilers = _distinguishing(
        [run["toolchain"] or "" for run in runs], [(r["case"], r["target"]) for r in runs]
    )
    more = {"compiler": compilers, "labels": [spelled_labels(run["labels"]) for run in runs]}
    more = {title: cells for title, cells in more.items() if any(cells)}
    rows = [
        (
            short(run["id"]) + " *" * run["is_golden"],
            moment(run["time"]),
            run["verdict"],
            duration(run["seconds"]),
            run["speed"],
            short(run["kernel_hash"] or ""),
            short(run["git_commit"] or "") + "+" * bool(run["git_dirty"]),
            run["target"],
            run["case"],
            *(cells[index] for cells in more.values()),
        )
        for index, run in enumerate(runs)
    ]
    say(table(("run", "when", "verdict", "time", "speed", "kernel", "commit", "target", "case", *more), rows))
    click.echo(f"{counted(len(rows), 'run')}. * marks a golden, and + marks uncommitted changes.")


def _distinguishing(toolchains: list[str], series: list[tuple[str, str]]) -> list[str]:
    """Returns the parts of each toolchain's name that differ within its series."""
    toolchains = [re.sub(r" \(\S+://[^)]*\)", "", name) for name in toolchains]  # Clang names its repository
    shared: dict[tuple[str, str], set[str]] = {}
    for name, key in zip(toolchains, series, strict=True):
        if name:
            shared[key] = shared.get(key, set(name.split(", "))) & set(name.split(", "))
    return [
        ", ".join(part for part in name.split(", ") if part not in shared.get(key, ()))
        for name, key in zip(toolchains, series, strict=True)
    ]
