"""The commands that export tables and the page."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from goldendb.model.text import suggestion
from goldendb.report.text import counted, safe

if TYPE_CHECKING:
    import pandas as pd

# What fits a terminal. The formats for programs have every column.
_BRIEF = {
    "runs": "id time verdict seconds speed target case",
    "timings": "run time metric seconds count gb_per_s gflop_per_s target case",
    "diffs": "run time buffer count total max_abs max_rel max_ulp target case",
    "trends": "case target metric kind change before after run git_commit cause sparkline",
    "triage": "group verdict kind run decision case cause",
    "flakiness": "",
}
_FORMATS = {"table": ".txt", "csv": ".csv", "json": ".json", "markdown": ".md", "parquet": ".parquet"}

format_option = click.option(
    "--format",
    type=click.Choice(list(_FORMATS)),
    help="Write the rows in this format. [default: chosen by the suffix of -o, else table]",
)
output_option = click.option(
    "-o", "--output", type=OUTPUT_FILE, help="Write to this file instead of the terminal."
)


@click.command()
@click.argument("name", type=click.Choice(list(_BRIEF)), required=False, metavar="[TABLE]")
@click.option("--html", type=OUTPUT_FILE, help="Write one batch to this file as a self-contained web page.")
@format_option
@output_option
@click.option(
    "--columns",
    metavar="A,B,...|all",
    help="Show these columns, or all of them. [default: the main ones for table and markdown, and all "
    "for the other formats]",
)
@click.option("--case", help="Include only this case. Give its name, its file, or part of a name.")
@click.option(
    "--batch",
    metavar="ID|latest",
    help="Include only this batch. [default: the latest for triage and --html, else all batches]",
)
@kernel_filter_option
@backend_filter_option
@click.option(
    "--verdict", multiple=True, help="Include only the runs with this verdict. You can repeat this option."
)
@click.option(
    "--since",
    type=click.DateTime(),
    metavar="DATE",
    help="Include only the runs since this local time, as in 2026-03-01 or 2026-03-01T14:00:00.",
)
@click.option(
    "-n",
    "limit",
    type=click.IntRange(1),
    metavar="N",
    help="Show only the N newest rows, or the N worst in a table that is ranked.",
)
@db_option
def report(
    name: str | None,
    html: Path | None,
    format: str | None,
    output: Path | None,
    columns: str | None,
    db: str | None,
    **options: str | tuple[str, ...] | int | datetime | None,
) -> None:
    """Print a table of results, or write an HTML report.

    TABLE is one of runs, timings, diffs, trends, triage and flakiness. Give either TABLE or --html.
    """
    filters: Any = {key: value for key, value in options.items() if value}
    if bool(name) == bool(html):
        raise click.UsageError(f"Name a table ({', '.join(_BRIEF)}), or give --html FILE.")
    if html and (format or output or columns or filters.keys() - {"batch"}):
        raise click.UsageError(
            "The only option that can be used with --html is --batch. The page has its own filters."
        )
    empty_files(html, output)
    if html:
        _write_page(html, filters.get("batch"), db)
    elif name:
        from goldendb.api import history

        format = _chosen(format, output)
        with opened(db) as session:
            frame = history.frame(session, name, filters, checked=True)
        brief = _BRIEF[name].split() if format in ("table", "markdown") else []
        _emit(_narrowed(frame, columns.replace(",", " ").split() if columns else brief), format, output)


def _write_page(file: Path, batch: str | None, db: str | None) -> None:
    from goldendb.api import history

    with opened(db) as session:
        found = history.triage(session, batch)
        write_file(file, history.page(session, found).encode())
    click.echo(
        safe(f"Wrote {file}: {counted(len(found.status.runs), 'run')}, {counted(len(found.groups), 'group')}")
    )


def _narrowed(frame: "pd.DataFrame", names: list[str]) -> "pd.DataFrame":
    if not names or names == ["all"]:
        return frame
    if unknown := [name for name in names if name not in frame.columns]:
        raise click.UsageError(
            f"There is no column {unknown[0]!r}. {suggestion(unknown[0], frame.columns)}\n"
            "To see every column, use --columns all."
        )
    return frame[names]


@click.command()
@click.argument("query", required=False)
@format_option
@output_option
@db_option
def sql(query: str | None, format: str | None, output: Path | None, db: str | None) -> None:
    """Query the database with SQL.

    QUERY is one read-only SELECT statement. Without it, the command lists the views that you can query, and
    their columns.
    """
    from goldendb.api import history

    if query is None:
        say(f"{name}({', '.join(columns)})" for name, columns in history.views().items())
        return

    format = _chosen(format, output)
    with opened(db) as session:
        _emit(history.sql(session, query), format, output)


def _chosen(format: str | None, output: Path | None) -> str:
    if format == "parquet" and not output:
        raise click.UsageError("Parquet is a binary format. Name an output file with -o FILE.")
    suffix = output.suffix.lower() if output else ""
    return format or next((name for name in _FORMATS if _FORMATS[name] == suffix), "table")


def _emit(frame: "pd.DataFrame", format: str, output: Path | None) -> None:
    from goldendb.report.export import export

    data = export(frame, format)
    if output:
        write_file(output, click.unstyle(data.decode()).encode() if format == "table" else data)
        click.echo(safe(f"Wrote {counted(len(frame), 'row')} to {output}"))
    else:
        click.echo(data.decode(), nl=False)
