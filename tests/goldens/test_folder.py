import hashlib
import json
import shutil
import socket
import subprocess

import numpy as np
import pytest
import zstandard
from support import Project

from goldendb.store.folder import records

RECORD = "goldens/scale.case.toml/cpu-*/golden.json"
EXPECTED = np.arange(40, dtype=np.float32) * 2 + 1
DIGEST = hashlib.sha256(EXPECTED.tobytes()).hexdigest()


def record_of(project):
    (path,) = project.root.glob(RECORD)
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.add_scale()
    project.write("goldendb.toml", 'goldens = "goldens"')
    project.git("init", "-b", "main")
    project.golden = project.run().only["id"]
    assert project.cli("approve", "--new", "-m", "the first").status == 0
    project.commit()
    return project


@pytest.fixture
def approved(original, tmp_path):
    """With the database that made the golden."""
    return original.copy_to(tmp_path)


def change_input(project):
    project.edit("scale.case.toml", "value = 2", "value = 3")
    return project.run().only


def test_a_record_is_small_and_readable(original):
    path = record_of(original)
    (entry,) = json.loads(path.read_text())["approvals"]
    assert (entry["kind"], entry["why"], entry["run"]) == ("output", "the first", original.golden)
    assert entry["outputs"]["y"] == {
        "type": "float32[40]",
        "sha256": DIGEST,
        "values": ["1.0, 3.0, 5.0, 7.0, 9.0, 11.0, ...", "min 1.0, max 79.0, mean 40"],
    }
    objects = {file.name: zstandard.decompress(file.read_bytes()) for file in path.parent.glob("*.zst")}
    assert objects[f"{DIGEST[:32]}.zst"] == EXPECTED.tobytes()
    everything = b"".join(objects.values()) + path.read_bytes()
    assert b"a * x[i] + 1" in everything
    assert np.arange(40, dtype=np.float32).tobytes() not in everything
    assert str(original.root).encode() not in everything
    assert f'"{socket.gethostname()}"'.encode() not in everything
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 4096


def test_a_fresh_clone_compares_and_explains(original, tmp_path):
    original.git("-c", "core.autocrlf=true", "clone", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.write("goldendb.toml", 'goldens = "goldens"')
    assert b"\r\n" in record_of(clone).read_bytes()
    assert clone.run("--strict").only["verdict"] == "pass"

    clone.edit("scale.cu", "+ 1", "+ (i == 7 ? 5 : 1)")
    changed = clone.run().only
    assert changed["verdict"] == "diff"
    assert changed["speed"] is not None  # the golden was built again from the folder's sources
    shutil.rmtree(clone.root / "goldens" / "scale.case.toml")  # the database is enough from here on
    assert "19.0" in clone.cli("diff", changed["id"]).output
    assert "-  if (i < n) y[i] = a * x[i] + 1;" in clone.cli("explain", changed["id"]).output
    assert clone.cli("report", "--html", "page.html").status == 0
    assert "a * x[i] + 1;" in (clone.root / "page.html").read_text()
    clone.git("checkout", "goldens")
    assert f"{original.golden[:10]} *" in clone.cli("history", "scale").output
    assert clone.cli("check").status == 0
    assert "use git" in clone.cli("undo").output


def test_a_clone_with_other_inputs_names_them(approved):
    shutil.rmtree(approved.db.parent)
    approved.edit("scale.case.toml", "arange = true", "fill = 1")
    run = approved.run().only
    assert (run["verdict"], run["reason"]) == ("stale", "the input x changed since the golden")
    shown = approved.cli("show", approved.golden, "--buffer", "x")
    assert shown.status == 2
    assert "keeps no inputs" in shown.output


def test_approvals_follow_branches_and_undo_restores_the_files(approved):
    approved.git("checkout", "-b", "triple")
    run = change_input(approved)
    assert approved.cli("approve", "--all").status == 0
    assert not (record_of(approved).parent / f"{DIGEST[:32]}.zst").exists()
    assert run["id"][:10] in approved.cli("undo").output
    assert approved.git("status", "--porcelain", "goldens") == ""

    approved.cli("approve", "--all")
    approved.commit()
    assert approved.run().only["verdict"] == "pass"
    approved.git("checkout", "main")
    assert approved.run().only["verdict"] == "pass"
    refused = approved.cli("undo")
    assert refused.status == 2
    assert "another branch" in refused.output
    assert approved.git("status", "--porcelain", "goldens") == ""
    assert approved.cli("log").output.count("scale.case.toml") == 4


def test_only_approvals_of_the_same_case_conflict(approved):
    def approve_on(branch, file, old, new):
        approved.git("checkout", "-b", branch, "main")
        approved.write(file, (approved.root / "scale.case.toml").read_text().replace(old, new))
        approved.run(file)
        approved.cli("approve", "--all")
        approved.commit()

    # The second branch needs the very output that the first one deletes.
    approve_on("first", "scale.case.toml", "value = 2", "value = 3")
    approve_on("second", "copy.case.toml", "", "")
    approved.git("merge", "first", "-m", "Merge")
    assert [run["verdict"] for run in approved.run().runs] == ["pass", "pass"]

    approve_on("third", "scale.case.toml", "n = 40", "n = 41")
    with pytest.raises(subprocess.CalledProcessError):
        approved.git("merge", "first", "-m", "Merge")
    run = approved.run().only
    assert run["verdict"] == "error"
    assert "conflict markers" in run["reason"]
    assert record_of(approved).relative_to(approved.root).as_posix() in run["reason"]
    assert approved.cli("approve", run["id"]).status == 0
    assert approved.run().only["verdict"] == "pass"


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda record: (record.parent / f"{DIGEST[:32]}.zst").unlink(), f"{DIGEST[:32]}.zst is missing"),
        (lambda record: record.unlink(), "it is missing"),
        (lambda record: flip(record.parent / f"{DIGEST[:32]}.zst"), "is damaged"),
        (lambda record: record.write_text(record.read_text().replace("[40]", "[41]")), "was edited"),
        (
            lambda record: record.write_text(record.read_text().replace("scale.", "other.")),
            "belongs elsewhere",
        ),
    ],
)
def test_damage_is_an_error_that_names_the_record(approved, harm, message):
    harm(record_of(approved))
    run = approved.run().only
    assert run["verdict"] == "error"
    checked = approved.cli("check")
    assert checked.status == 1
    for text in (run["reason"], checked.output):
        assert message in text
        assert "goldens/scale.case.toml/cpu-" in text
    approved.cli("approve", approved.golden)
    assert approved.cli("check").status == 0


def test_a_known_failure_travels_with_the_folder(approved):
    approved.edit("scale.cu", "+ 1", "+ 2")
    assert approved.cli("reject", approved.run().only["id"], "-m", "off by one").status == 0
    shutil.rmtree(approved.db.parent)
    run = approved.run().only
    assert run["verdict"] == "xfail"
    assert "off by one" in run["reason"]


def test_mv_moves_the_record(approved):
    approved.git("mv", "scale.case.toml", "double.case.toml")
    assert approved.cli("mv", "scale.case.toml", "double.case.toml").status == 0
    assert [path.name for path in (approved.root / "goldens").glob("*.toml")] == ["double.case.toml"]
    assert approved.golden[:10] in approved.cli("history", "double.case.toml").output
    shutil.rmtree(approved.db.parent)
    assert approved.cli("mv", "double.case.toml", "twice.case.toml").status == 0  # with no database too
    approved.git("mv", "double.case.toml", "twice.case.toml")
    assert approved.run().only["verdict"] == "pass"


def conflict(record):
    record.write_text(f"<<<<<<< ours\n{record.read_text()}>>>>>>> theirs\n")


def test_a_conflict_is_not_left_behind_by_a_new_name(approved):
    conflict(record_of(approved))
    assert "conflict markers" in approved.cli("mv", "scale.case.toml", "double.case.toml").output
    approved.edit("scale.case.toml", "n = 40", "n = [40]")
    assert "conflict markers" in approved.run().only["reason"]


def test_a_conflict_in_a_shared_golden_does_not_hide_an_exact_one(approved):
    approved.cli("approve", approved.golden, "--scope", "any")
    conflict(approved.root / "goldens/scale.case.toml/any/golden.json")
    assert approved.run().only["verdict"] == "pass"


def test_a_move_or_prune_of_another_branch_writes_nothing_here(approved):
    approved.git("checkout", "-b", "feature")
    approved.cli("mv", "scale.case.toml", "double.case.toml")
    approved.cli("prune", "--delete")
    approved.commit()
    approved.git("checkout", "main")
    assert "does not exist in this checkout" in approved.cli("approve", approved.golden).output
    assert "made on feature" in approved.cli("undo").output
    assert approved.git("status", "--porcelain", "goldens") == ""


def test_git_cannot_merge_a_rejection_with_an_approval(approved):
    for branch, decision in (("first", "reject"), ("second", "approve")):
        approved.git("checkout", "-b", branch, "main")
        approved.edit("scale.cu", "+ 1", "+ 2")
        approved.cli(decision, approved.run().only["id"], "-m", "why")
        approved.commit()
    with pytest.raises(subprocess.CalledProcessError):
        approved.git("merge", "first", "-m", "Merge")


def test_an_approval_into_the_folder_moves_no_golden_of_the_database(approved):
    approved.write("goldendb.toml", "")
    assert approved.run().only["verdict"] == "new"
    approved.cli("approve", "--new")
    approved.write("goldendb.toml", 'goldens = "goldens"')
    (approved.root / "scale.case.toml").rename(approved.root / "away")
    approved.cli("prune", "--delete")
    (approved.root / "away").rename(approved.root / "scale.case.toml")
    approved.write("goldendb.toml", "")
    assert approved.run().only["verdict"] == "pass"


def test_a_header_is_kept_once_and_survives_a_merge(approved):
    header = "// a comment that makes the header too long to lie inside a document\n" * 3 + "#define ONE 1\n"
    approved.write("one.h", header)
    approved.edit("scale.cu", "__global__", '#include "one.h"\n__global__')
    approved.edit("scale.cu", "+ 1", "+ ONE")
    case = (approved.root / "scale.case.toml").read_text()

    def approve(*names):
        for name in names:
            approved.write(name, case)
            assert approved.cli("approve", approved.run(name, "--no-timing").only["id"]).status == 0
        approved.commit()

    approve("a.case.toml", "b.case.toml")
    (kept,) = (
        f for f in approved.root.rglob("*.zst") if b"#define ONE" in zstandard.decompress(f.read_bytes())
    )
    approved.git("checkout", "-b", "other")
    approve("c.case.toml")
    approved.git("checkout", "main")
    approved.git("rm", "a.case.toml", "b.case.toml")  # no golden here needs the header any more
    assert approved.cli("prune", "--delete").status == 0
    approved.commit()
    approved.git("merge", "other")
    assert sorted(path.parts[-3] for path in approved.root.rglob("golden.json")) == [
        "c.case.toml",
        "scale.case.toml",
    ]
    assert approved.cli("check").status == 0
    kept.unlink()
    assert "c.case.toml" in (damage := approved.cli("check").output)
    assert (
        f"its header @headers/{hashlib.sha256(header.encode()).hexdigest()[:32]}-*.zst is missing" in damage
    )


def test_a_large_mask_is_not_bound_by_the_limit_on_sources(approved, monkeypatch):
    approved.write("few.cu", "__global__ void few(char* y) { y[0] = 1; }")
    approved.write(
        "few.case.toml",
        'source = "few.cu"\nentry = "few"\ngrid = 1\nblock = 1\n[args]\n'
        'y = { dtype = "int8", shape = ["2**22"], access = "out", partial = true }',
    )
    assert approved.run("few.case.toml", "--no-timing", "--no-sanitize").status == 0
    assert approved.cli("approve", "--new").status == 0
    monkeypatch.setattr(records, "_MAX_DOCUMENT_BYTES", 1 << 20)
    (file,) = approved.root.glob("goldens/few.case.toml/*/golden.json")
    place = records.Place(file.parent, "few", approved.root / "goldens")
    (output,) = place.snapshot(place.read().approvals[0]).run.outputs
    assert output.unwritten.data == b"\0" + b"\1" * (2**22 - 1)
