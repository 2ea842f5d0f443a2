"""What each released version wrote, as made by scripts/make-format-fixture. These files never change."""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from support import Project

from goldendb.goldens import open_goldens
from goldendb.project import Project as Checkout
from goldendb.project import Settings
from goldendb.store import Store, approvals, schema
from goldendb.store.documents import encode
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


def test_its_goldens_still_hold(old):
    """So no input, and no digest of one, has changed."""
    pytest.importorskip("slangpy")
    old.edit("scale.cu", "OFFSET 2", "OFFSET 1")
    old.cli("undo")  # the known failure
    old.cli("undo")  # the speed baseline
    result = old.run("--db", ".goldendb/empty.db")
    assert {run["verdict"] for run in result.runs} == {"pass"}, result.output
