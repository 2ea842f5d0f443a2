"""What was not compared, or not run, is never taken for a pass."""

import inspect
import json
import signal
from contextlib import closing
from xml.etree import ElementTree

import pytest
from fixtures.samples import saved
from support import SCALE_CASE, Project

from goldendb import GoldenDBError
from goldendb.api.database import RunOptions
from goldendb.cli import main
from goldendb.model.run import Batch, new_id, now
from goldendb.store import Store
from goldendb.store.writer import begin_batch


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.write("goldendb.toml", "jobs = 1\nslowdown_percent = 1e6\nsanitize = false")
    project.add_scale()
    project.git("init", "-b", "main")
    project.commit()
    project.run()
    project.cli("approve", "--new")
    return project


@pytest.fixture
def approved(original, tmp_path):
    return original.copy_to(tmp_path)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("scale.cu", "+ 1;", "+ 1", "gives error"),
        ("scale.cu", "+ 1;", "+ 1; __trap();", "gives crash"),
        ("scale.case.toml", "[params]", "[params", "not valid TOML"),
        ("scale.case.toml", "[params]", 'backends = ["cuda"]\n[params]', "gives skip"),
    ],
)
def test_a_case_that_cannot_be_compared_at_the_revision_fails(approved, file, old, new, cause):
    approved.edit(file, old, new)
    approved.commit()
    approved.git("checkout", "HEAD~", "--", file)
    result = approved.run("--against", "HEAD")
    assert result.status == 1
    assert result.only["verdict"] == "error"
    assert cause in result.only["reason"]


def test_a_case_that_ran_at_the_revision_and_now_skips_fails(approved):
    approved.edit("scale.case.toml", "[params]", 'backends = ["cuda"]\n[params]')
    result = approved.run("--against", "HEAD")
    assert result.status == 1
    assert "is now skipped" in result.only["reason"]


def test_a_pass_against_a_revision_hides_no_failure(approved):
    approved.edit("scale.cu", "+ 1", "+ 2")
    approved.commit()
    assert approved.run().only["verdict"] == "diff"
    assert approved.run("--against", "HEAD").only["verdict"] == "pass"
    assert "not with the goldens" in approved.cli("status").output
    assert approved.run("--last-failed").only["verdict"] == "diff"


def test_no_selection_drops_a_case_silently(approved):
    approved.write("sweep.case.toml", SCALE_CASE.replace("n = 40", "n = [4, 8]"))
    for other in ("scale.case.toml", "."):
        result = approved.run(other, "sweep.case.toml[n=5]")
        assert result.status == 2
        assert "sweep.case.toml has no case [n=5]. Its variants are: [n=4], [n=8]" in result.output

    approved.cli("approve", approved.run("sweep.case.toml[n=8]").only["id"])
    approved.edit("sweep.case.toml", "[params]", "[params")
    approved.write("unknown.case.toml", "[params")
    result = approved.run("-k", "n=8")
    assert (result.status, result.only["case"], result.only["verdict"]) == (1, "sweep.case.toml", "error")
    assert "warning: unknown.case.toml cannot be read" in result.output


def test_last_failed_runs_what_has_no_history(approved):
    nothing = approved.run("--last-failed")
    assert nothing.status == 0
    assert nothing.runs == []
    approved.write("second.case.toml", SCALE_CASE)
    assert approved.run("--last-failed").only["case"] == "second.case.toml"
    assert len(approved.run("--last-failed", "--db", "empty.db").runs) == 2
    assert approved.run("--last-failed", "-k", "mistyped").status == 2


def test_last_failed_runs_what_has_only_skipped_or_cannot_be_read(approved):
    approved.write("second.case.toml", 'backends = ["cuda"]' + SCALE_CASE)
    assert approved.run("--last-failed").status == 0
    approved.write("second.case.toml", SCALE_CASE)
    approved.edit("scale.case.toml", "[params]", "[params")
    assert [run["verdict"] for run in approved.run("--last-failed").runs] == ["error", "new"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_an_interrupted_batch_says_so(approved, how):
    approved.write(
        "spin.cu",
        "__global__ void scale(int n, float a, const float* x, volatile float* y) { while (n) y[0] = 1; }",
    )
    approved.write("spin.case.toml", SCALE_CASE.replace("scale.cu", "spin.cu"))
    approved.write("runs.json", '{"finished": true}')
    reports = ["--json", "runs.json", "--junit", "runs.xml", "--markdown", "runs.md"]
    with approved.spawn(
        "run",
        ".",
        "--backend",
        "cpu",
        *reports,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if line.startswith("pass"))
        process.send_signal(how)
        views = [process.stdout.read()] * (how != signal.SIGKILL)
    if how == signal.SIGKILL:
        assert (approved.root / "runs.json").read_text() == ""
    else:
        assert process.returncode == 128 + how
        assert json.loads((approved.root / "runs.json").read_text())["finished"] is False
        assert ElementTree.parse(approved.root / "runs.xml").getroot().get("errors") == "1"
        views.append((approved.root / "runs.md").read_text())
    approved.cli("report", "--html", "page.html")
    views += [approved.cli(*command).output for command in (["status"], ["triage"], ["approve", "--all"])]
    for view in [*views, (approved.root / "page.html").read_text()]:
        assert "this batch was interrupted" in view

    approved.run("scale.case.toml")
    assert "interrupted" not in approved.cli("status").output


def test_last_failed_forgets_what_an_interrupted_batch_did_not_reach(approved):
    with closing(Store(approved.db)) as store:
        begin_batch(store, Batch(new_id(), "run", now(), "somewhere", "0", finished=False))
    assert approved.run("--last-failed").only["verdict"] == "pass"


@pytest.mark.parametrize(
    "command",
    [["run", "missing", "--junit"], ["report", "--batch", "0000000000", "--html"]],
    ids=["run", "report"],
)
def test_an_early_error_leaves_no_earlier_report(approved, command):
    earlier = approved.write("earlier", "all passed")
    assert approved.cli(*command, earlier).status == 2
    assert earlier.read_text() == ""


def test_every_option_of_run_exists_in_python(approved, monkeypatch):
    options = {option.name for option in main.commands["run"].params}
    assert options - {"paths", "quiet", "unchecked", "db"} == set(inspect.get_annotations(RunOptions))

    monkeypatch.chdir(approved.root)
    approved.write("second.case.toml", SCALE_CASE)
    with approved.open() as database:
        assert not database.run_all(".", backends=["cpu"], repeat=3, json="runs.json")
        assert database.run_all(".", backends=["cpu"], strict=False, jobs=1, shard="1/1")
        assert [r.verdict for r in database.run_all(".", backends=["cpu"], against="HEAD")] == ["pass", "new"]
        (result,) = database.run_all("scale.case.toml", backends=iter(["cuda"]))
        assert result.target.startswith("cuda/")
        assert len(database.run_all("scale.case.toml", backends=None)) == 1
        with pytest.raises(TypeError, match="unknown option 'agianst'"):
            database.run_all(".", agianst="HEAD")
    assert len(json.loads((approved.root / "runs.json").read_text())["runs"]) == 2


def test_a_file_that_has_lost_its_tests_is_named(approved):
    with closing(Store(approved.db)) as store:
        run = saved(store, "old.slang[1]", target=approved.run().only["target"])
    approved.cli("approve", run.id)
    approved.write("old.slang", "void main() {}")
    approved.write("module.slang", "void main() {}")
    result = approved.run("-q")
    assert [run["case"] for run in result.runs] == ["old.slang", "scale.case.toml"]
    assert "has no test any more" in result.output


def test_last_failed_follows_a_case_to_another_name_and_keeps_a_revisions_failure(approved):
    approved.edit("scale.cu", "+ 1", "+ 2")
    approved.edit("scale.case.toml", "n = 40", "n = [40]")
    approved.run()
    approved.edit("scale.case.toml", "n = [40]", "n = 40")
    assert approved.run("--last-failed").only["verdict"] == "diff"
    for options in (["--against", "HEAD"], [], ["--against", "HEAD", "--last-failed"]):
        result = approved.run(*options, "--db", "empty.db")
    assert result.only["verdict"] == "diff"


def test_a_linked_folder_with_goldens_is_named(approved, tmp_path_factory):
    (approved.root / "linked").symlink_to(tmp_path_factory.mktemp("outside"))
    assert "warning" not in approved.run().output
    approved.cli("mv", "scale.case.toml", "linked/scale.case.toml")
    assert "linked is a link, so its cases were not run" in approved.run().output


def test_a_revision_is_followed_through_a_rename(approved):
    approved.git("mv", "scale.case.toml", "moved.case.toml")
    approved.edit("scale.cu", "+ 1", "+ 2")
    assert approved.run("--against", "HEAD").only["verdict"] == "diff"


def test_a_rejection_excuses_no_other_fault_of_memory(approved):
    approved.edit("scale.cu", "i < n", "i < n - 1")
    approved.cli("reject", approved.run().only["id"], "-m", "misses the tail")
    approved.edit("scale.cu", "if (i < n - 1)", "if (i == n) y[i] = 0; if (i < n - 1)")
    assert "past its end" in approved.run().only["reason"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("block = [32]", "block = [8]"), ("value = 2 }", "value = 3 }"), ("arange = true", "fill = 1")],
)
def test_last_failed_takes_a_failing_edit_of_the_case_file_that_was_stashed(approved, old, new):
    approved.edit("scale.case.toml", old, new)
    assert approved.run().status == 1
    approved.git("stash")
    assert approved.run().status == 0
    assert approved.run("--last-failed").runs == []
    approved.git("stash", "pop")
    assert approved.run("--last-failed").status == 1


@pytest.mark.parametrize("how", ["not added", "rewritten", "with the project"])
def test_against_follows_a_case_file_however_it_was_moved(approved, how):
    (approved.root / "p").mkdir()
    for name in ("scale.cu", "scale.case.toml", *["goldendb.toml"] * (how == "with the project")):
        (approved.root / name).rename(approved.root / "p" / name)
    if how == "rewritten":
        approved.edit("p/scale.case.toml", " = ", "=")
    if how != "not added":
        approved.git("add", "--all")
    approved.edit("p/scale.cu", "+ 1;", "+ 2;")
    if how == "with the project":
        approved.root /= "p"
    result = approved.run("--against", "HEAD")
    assert (result.status, result.only["verdict"]) == (1, "diff")
    assert "not compared" not in result.output


def test_against_names_a_case_file_that_only_the_revision_has(approved):
    (approved.root / "scale.case.toml").unlink()
    approved.write("other.case.toml", SCALE_CASE.replace("n = 40", "n = 8"))
    result = approved.run("--against", "HEAD")
    assert result.only["verdict"] == "new"
    assert "only at HEAD, so they were not compared: scale.case.toml" in result.output


@pytest.mark.parametrize("how", ["sparse", "submodule"])
def test_a_case_that_is_not_checked_out_is_named_and_not_pruned(approved, how):
    approved.write("lib/scale.case.toml", SCALE_CASE.replace("scale.cu", "../scale.cu"))
    approved.run()
    approved.cli("approve", "--new")
    if how == "sparse":
        approved.commit()
        approved.git("sparse-checkout", "set", "elsewhere")
    else:
        (approved.root / "lib/scale.case.toml").unlink()
        approved.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    assert "git has not checked them out: lib/scale.case.toml" in approved.run("-q").output
    assert "Every golden belongs to a case" in approved.cli("prune").output


def test_a_golden_that_a_changed_setting_hides_is_named(approved):
    approved.write("goldendb.toml", 'goldens = "goldens"')
    assert "goldens does not have the golden that was approved for scale.case.toml" in approved.run().output
    approved.cli("approve", "--new")
    approved.write("goldendb.toml", 'goldens = "golden"')
    assert "golden does not have the golden that was approved for scale.case.toml" in approved.run().output


def test_python_warns_of_a_skipped_case_that_has_a_golden(approved):
    approved.edit("scale.case.toml", "[params]", 'backends = ["cuda"]\n[params]')
    with approved.open() as database, pytest.warns(UserWarning, match=r"scale\.case\.toml: it has a golden"):
        database.run_all(approved.root, backends=["cpu"])


def test_an_open_database_refuses_to_judge_once_its_file_is_replaced(approved):
    with approved.open() as database:
        approved.git("clean", "-fdx")
        approved.run()
        with pytest.raises(GoldenDBError, match="deleted or replaced"):
            database.run(approved.root / "scale.case.toml", backend="cpu")
