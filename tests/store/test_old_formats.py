"""What each released version wrote, as made by scripts/make-format-fixture. These files never change."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from support import Project

from goldendb.goldens import open_goldens
from goldendb.project import Project as Checkout
from goldendb.project import Settings
from goldendb.store import Store, approvals, migrate, schema
from goldendb.store.documents import encode, insert
from goldendb.store.engine import connect
from goldendb.store.runs import load_run

ARCHIVES = sorted((Path(__file__).parent / "formats").glob("????.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def old(request, tmp_path):
    project = Project(tmp_path)
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return project


def test_the_current_format_has_a_fixture():
    assert ARCHIVES[-1].name == f"{schema.REVISION}.tar.xz"


def test_all_of_it_can_be_read(old):
    assert old.cli("check").status == 0
    with old.open() as database:
        ids = list(database.runs()["id"])
        assert set(database.timings()["run"]) == set(ids)
        assert list(database.diffs()["max_abs"]) == [1]
    with closing(Store(old.db)) as store:
        dropped, *runs = (load_run(store, run_id) for run_id in ids)
        assert (dropped.name, dropped.outputs) == ("scale.case.toml", None)
        assert {run.case.kernel.language for run in runs} == {"cuda", "slang", "hlsl"}
        for run in runs:
            assert run.case.kernel.hash == run.kernel_hash
            assert all(len(blob.data) == blob.size for blob in encode(run)[1].values())
        assert {(entry.kind, bool(entry.undoes)) for entry, _ in approvals.log(store)} == {
            *((kind, False) for kind in ("output", "speed", "known-failure")),
            ("output", True),
        }
        for goldens in (None, "goldens"):
            standing = open_goldens(store, Checkout(old.root, Settings(goldens=goldens))).lookup(dropped)
            assert standing.golden.outputs()[0].array.tolist() == [2 * i + 1 for i in range(64)]
            assert standing.known_failure.outputs()[0].array.tolist() == [2 * i + 2 for i in range(64)]
            assert load_run(store, standing.speed.run).speed.verdict == "slower"
    assert all(old.cli(command, run_id).status == 0 for run_id in ids[1:] for command in ("show", "explain"))
    assert old.cli("undo").status == 0


def test_a_batch_has_labels_from_format_0003_on(old, request):
    first = '{"offset":"7"}' if request.node.callspec.id >= "0003" else "{}"
    with old.open() as database:
        batches = database.sql("select labels, against_toolchain from batches order by time")
    assert batches["labels"][0] == first
    assert batches["against_toolchain"].isna().all()


def test_its_goldens_still_hold(old):
    """So no input, and no digest of one, has changed."""
    pytest.importorskip("slangpy")
    old.edit("scale.cu", "OFFSET 2", "OFFSET 1")
    old.cli("undo")  # the known failure
    old.cli("undo")  # the speed baseline
    result = old.run("--db", ".goldendb/empty.db")
    assert {run["verdict"] for run in result.runs} == {"pass"}, result.output


@pytest.fixture(params=["sqlite", "postgresql"])
def first_format(request, tmp_path):
    """The project of format 0001, and the location of its database on each engine."""
    project = Project(tmp_path)
    with tarfile.open(ARCHIVES[0]) as archive:
        archive.extractall(tmp_path, filter="data")
    if request.param == "sqlite":
        return project, project.db
    location, tables = request.getfixturevalue("postgres").create(), sa.MetaData()
    source, server = sa.create_engine(f"sqlite:///{project.db}"), connect(location, create=False)
    tables.reflect(source, only=lambda name, _: name != schema.VERSION_TABLE)
    with source.connect() as old, server.begin() as new:
        command.upgrade(migrate.configuration(new), "0001")
        for table in tables.sorted_tables:
            insert(new, table, [row._asdict() for row in old.execute(table.select())])
        new.exec_driver_sql("SELECT setval('approvals_id_seq', 1000)")
    source.dispose()
    server.dispose()
    return project, location


def test_the_decisions_of_0001_can_be_undone_in_order(first_format):
    project, location = first_format
    assert project.cli("check", "--db", location).status == 0
    for expected in ("known failure on", "speed baseline on", "golden on cpu)"):
        assert expected in project.cli("undo", "--db", location).output
    assert not list(project.root.glob("goldens/*/*"))
    assert "keeps its goldens elsewhere" in project.cli("undo", "--db", location).output

    project.write("goldendb.toml", "")
    for expected in ("known failure on", "speed baseline on", "did not store enough"):
        assert expected in project.cli("undo", "--db", location).output


def test_a_run_of_0001_keeps_the_known_failure_that_it_met(tmp_path):
    with tarfile.open(ARCHIVES[0]) as archive:
        archive.extractall(tmp_path, filter="data")
    location = Project(tmp_path).db
    with closing(sqlite3.connect(location)) as old, old:
        (known,), (later,) = old.execute("SELECT uid FROM runs ORDER BY id LIMIT 2")
        old.execute("UPDATE runs SET reason = ? WHERE uid = ?", (f"known failure {known[:10]} (bug)", later))
    with closing(Store(location)) as store:
        assert load_run(store, later).known_failure == known
