import contextlib
import csv
import io
import json
import re
import shlex
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from support import REPOSITORY

import goldendb
from goldendb.cli import main
from goldendb.model.errors import GoldenDBError
from goldendb.report.export import export
from goldendb.store.views import VIEWS

DOCS = (REPOSITORY / "docs/reports.md").read_text(encoding="utf-8")
NAMES = ["runs", "timings", "diffs", "trends", "triage", "flakiness"]


def documented(name):
    """The columns and dtypes of a frame's table in the docs."""
    section = re.search(rf"^### {name}\n(.*?)^#", DOCS, re.M | re.S)[1]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.M)
    columns = {column: dtype for cell, dtype in rows for column in re.findall(r"`(\w+)`", cell)}
    return columns | (documented("Common columns") if "the common columns" in section else {})


@pytest.mark.parametrize("name", NAMES)
def test_columns_and_dtypes_are_those_documented_even_when_empty(planted, name):
    with planted.open() as database:
        for frame in (getattr(database, name)(), getattr(database, name)(backend="vulkan")):
            assert {column: str(dtype) for column, dtype in frame.dtypes.items()} == documented(name)
        assert frame.empty


def test_the_cookbook_runs(planted, monkeypatch):
    monkeypatch.chdir(planted.root)
    recipes = {}
    for code in re.findall(r"```python\n(.*?)```", DOCS, re.S):
        exec(code, recipes)
    recipes["db"].close()
    assert recipes["by_cause"].tolist() == [20, 20, 20]
    assert set(recipes["needed"].loc["third.case.toml[n=60]"]) == {1}
    assert recipes["ratio"] == pytest.approx(1.5)
    assert len(recipes["slowest"]) == 5 and recipes["times"].shape == (62, 2)
    assert recipes["ages"].shape == (62, 3)
    commands = [line for block in re.findall(r"```sh\n(.*?)```", DOCS, re.S) for line in block.splitlines()]
    for command in commands:
        assert planted.cli(*shlex.split(command, comments=True)[1:]).status == 0, command


def test_every_format_holds_the_same_rows(planted):
    def report(*options):
        return planted.cli("report", "diffs", "--case", "third", *options).output

    with planted.open() as database:
        frame = database.diffs(case="third")
    assert len(frame) == 20 and set(frame.max_ulp) == {1}
    assert [row["max_abs"] for row in json.loads(report("--format", "json"))] == list(frame.max_abs)
    assert [float(row["max_rel"]) for row in csv.DictReader(io.StringIO(report("--format", "csv")))] == list(
        frame.max_rel
    )
    assert report().count("third.case.toml") == report("--format", "markdown").count("third.case.toml") == 20
    report("-o", "diffs.parquet")
    assert list(pd.read_parquet(planted.root / "diffs.parquet").run) == list(frame.run)
    assert len(report("-n", 3, "--columns", "case,count").splitlines()) == 4


@pytest.mark.parametrize("name", NAMES)
def test_every_report_has_every_format(hostile, name):
    for format in ("table", "csv", "json", "markdown", "parquet"):
        assert hostile.cli("report", name, "--format", format, "-o", "out").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report", "Name a table"),
        ("report runs --format parquet", "-o FILE"),
        ("report runs --columns nope", "no column 'nope'"),
        ("report runs --verdict red", "no verdict 'red'"),
        ("report runs --case thrid.case.toml", "Did you mean 'third"),
        ("report --html x --case third", "with --html is --batch"),
        ("sql 'select 1 a, 2 a' --format json", "two columns"),
    ],
)
def test_mistakes_are_named(planted, arguments, message):
    result = planted.cli(*shlex.split(arguments))
    assert (result.status, message in result.output) == (2, True)


def test_parquet_says_what_to_install(planted, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "'pyarrow>=16'" in planted.cli("sql", "select 1", "-o", "x.parquet").output


def test_json_stays_valid_and_exact():
    frame = pd.DataFrame(
        {"x": [float("inf"), float("nan"), 1e-45], "n": pd.array([2**62 + 1, None, 0], "Int64")}
    )
    rows = json.loads(export(frame, "json"), parse_constant=pytest.fail)
    assert rows == [{"x": "Infinity", "n": 2**62 + 1}, {"x": None, "n": None}, {"x": 1e-45, "n": 0}]


def test_the_views_are_those_documented(planted):
    rows = re.findall(r"^\| `(\w+)` \| .*? \| (`.*) \|$", DOCS.partition("## SQL")[2], re.M)
    with planted.open() as database:
        found = {name: list(database.sql(f"select * from {name}").columns) for name in VIEWS}
    assert found == {name: re.findall(r"`(\w+)`", columns) for name, columns in rows}


@pytest.fixture
def database(planted, engine_url):
    """The planted project's runs, on each engine."""
    with contextlib.chdir(planted.root), goldendb.open(engine_url, create=True) as database:
        assert planted.cli("merge", planted.db, "--db", engine_url).status == 0
        assert planted.cli("report", "--html", "page.html", "--db", engine_url).status == 0
        yield database


def test_sql_reads_and_cannot_write(database, tmp_path):
    counts = "select verdict, count(*) as n from runs where case_name like '%:%' or true group by 1 order by 1; -- all"
    assert database.sql(counts).values.tolist() == [["diff", 60], ["new", 62], ["pass", 2]]
    for attempt in (
        "delete from runs",
        "delete from blob_chunks",
        "with gone as (delete from document_blobs returning 1) select * from gone",
        "select 1; commit; delete from blob_chunks",
        "pragma query_only = off",
        "create table mine (a int)",
        f"attach '{tmp_path}/other.db' as other",
        f"vacuum into '{tmp_path}/other.db'",
        "",
    ):
        with pytest.raises(GoldenDBError, match="query"):
            database.sql(attempt)
    assert not (tmp_path / "other.db").exists()

    triaged = database.triage()
    assert list(triaged.groupby("group").size()) == [20, 20, 20] and database.flakiness().empty
    database.approve(triaged.run[0])  # the connection is fit for writing again
    assert triaged.run[0] in set(database.sql("select run from goldens").run)
    assert len(database.sql("select * from goldens")) == 62


def test_junit_is_well_formed_and_fails_what_the_batch_fails(hostile):
    root = ElementTree.parse(hostile.root / "junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "1"]
    tests = {test.get("name"): test[0] for test in root.iter("testcase")}
    assert tests[hostile.name.replace("\x1b", "\\x1b")].tag == "failure"
    assert "</script><script>window.broken=1</script><!-- ]]>" in tests["bad.case.toml"].text


def test_markdown_holds_no_markup_of_the_users(hostile):
    texts = (
        (hostile.root / "summary.md").read_text(),
        hostile.cli("report", "triage", "--format", "markdown").output,
    )
    for text in texts:
        blocks = MarkdownIt("commonmark").enable("table").parse(text)
        spans = [span for block in blocks for span in block.children or ()]
        assert {span.type for span in spans} == {"text", "code_inline"}
        assert hostile.name.replace("\x1b", "\\x1b") in [span.content for span in spans]


def test_csv_holds_no_formula(hostile):
    for command in (["report", "runs"], ["sql", 'select why, -1.5 as "=x" from approvals']):
        cells = [
            cell
            for row in csv.reader(io.StringIO(hostile.cli(*command, "--format", "csv").output))
            for cell in row
        ]
        assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))] in ([], ["-1.5"])
        assert any(cell.startswith(("'=cmd|", "'@SUM")) for cell in cells)


def test_the_terminal_gets_no_escapes(hostile):
    run = next(run["id"] for run in hostile.result.runs if run["verdict"] == "diff")
    for command in (
        ["triage"],
        ["explain", run],
        ["review"],
        ["report", "triage"],
        ["approve", run, "--dry-run"],
    ):
        with contextlib.chdir(hostile.root):  # with colour, or click would strip what we look for
            text = CliRunner().invoke(main, command, input="m\nq\n", color=True).output
        assert "\\x1b[31m.case.toml" in text and "\x1b]" not in text and "\x07" not in text
