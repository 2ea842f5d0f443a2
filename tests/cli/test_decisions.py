"""Only a person's decision moves a golden, and only the one that they meant."""

import re
import threading
from contextlib import closing

import pytest
from fixtures.samples import approve, count, saved
from support import Project

from goldendb.store import Store, schema

KERNEL = "__global__ void k(const float* x, float* y) {{ int i = threadIdx.x; {} }}"
CASE = """
    source = "k.cu"
    entry = "k"
    slowdown_percent = 1e6
    grid = [1]
    block = ["n"]
    [params]
    n = 8
    [args]
    x = { dtype = "float32", shape = ["n"], arange = true }
    y = { dtype = "float32", shape = ["n"], access = "out" }
"""


def compute(project, statement):
    project.write("k.cu", KERNEL.format(statement))


@pytest.fixture(scope="module", params=["", 'goldens = "goldens"'], ids=["log", "folder"])
def original(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.write("goldendb.toml", f"jobs = 1\n{request.param}")
    project.write("k.case.toml", CASE)
    project.git("init", "-b", "main")
    for offset in (2, 1):  # so that both builds are in the cache
        compute(project, f"y[i] = x[i] + {offset};")
        project.golden = project.run().only["id"]
    assert project.cli("approve", "--new").status == 0
    project.commit()
    return project


@pytest.fixture
def approved(original, tmp_path):
    return original.copy_to(tmp_path)


def break_kernel(project):
    compute(project, "y[i] = x[i] + 2;")


def goldens(project):
    with project.open() as database:
        return dict(database.sql("SELECT case_name, run FROM goldens").values)


@pytest.mark.parametrize("how", [["--new"], ["--all"], ["--group", 1]], ids=str)
def test_a_run_that_met_only_a_revision_replaces_no_golden(approved, how):
    approved.git("rm", "--cached", "k.case.toml")
    approved.git("commit", "-m", "Without the case")
    break_kernel(approved)
    assert approved.run("--against", "HEAD").only["verdict"] == "new"
    assert "not with its golden" in approved.cli("approve", *how).output
    assert goldens(approved) == {"k.case.toml": approved.golden}


def test_a_batch_of_another_branch_must_be_named(approved):
    approved.git("checkout", "-b", "feature")
    break_kernel(approved)
    run = approved.run().only
    approved.git("checkout", "--force", "main")
    for command in (
        ["approve", "--all"],
        ["approve", "--group", 1],
        ["reject", "--group", 1, "-m", "no"],
        ["review"],
    ):
        refused = approved.cli(*command, input="a\n")
        assert refused.status == 2
        assert "branch feature" in refused.output
    assert goldens(approved) == {"k.case.toml": approved.golden}
    approved.cli("approve", "--all", "--batch", refused.output.split()[-1])
    assert goldens(approved) == {"k.case.toml": run["id"]}


def test_a_pass_whose_golden_is_taken_back_is_not_trusted(approved):
    break_kernel(approved)
    approved.run()
    approved.cli("approve", "--all")
    assert approved.run().only["verdict"] == "pass"
    if (approved.root / "goldens").exists():
        approved.git("checkout", "goldens")
    else:
        approved.cli("undo")
    approved.cli("report", "--html", "page.html")
    views = [approved.cli(command).output for command in ("status", "triage", "review")]
    for view in [*views, (approved.root / "page.html").read_text()]:
        assert "the goldens have changed since 1 run" in view
    assert "Nothing is waiting" not in views[0]
    assert goldens(approved) == {"k.case.toml": approved.golden}
    assert approved.run("--last-failed").only["verdict"] == "diff"


def test_a_scalar_param_that_becomes_a_list_keeps_its_golden(approved):
    approved.edit("k.case.toml", "n = 8", "n = [8, 9]")
    break_kernel(approved)
    for options in ([], ["--against", "HEAD"]):
        assert [run["verdict"] for run in approved.run(*options).runs] == ["diff", "new"]

    compute(approved, "y[i] = x[i] + 1;")
    assert approved.run()["k[n=8]"]["golden"] == approved.golden
    assert "Approved 1 run." in approved.cli("approve", "--new").output
    assert "Nothing is waiting" in approved.cli("status").output
    assert "Every golden belongs to a case" in approved.cli("prune").output

    approved.edit("k.case.toml", "n = [8, 9]", "n = [9]")
    assert "gone  k.case.toml  " in approved.cli("prune").output


def test_a_list_param_that_becomes_a_scalar_keeps_its_golden(approved):
    approved.cli("mv", "k.case.toml", "k.case.toml[n=8]")
    break_kernel(approved)
    assert approved.run().only["verdict"] == "diff"


def test_a_variant_that_is_compiled_otherwise_inherits_nothing(approved):
    approved.edit("k.case.toml", "[params]", 'options = ["-DMODE=${mode}"]\n[params]\nmode = [1]')
    assert approved.run().only["verdict"] == "new"


def test_undo_takes_back_a_prune_and_then_a_move(approved):
    approved.cli("mv", "k.case.toml", "other.case.toml")
    approved.cli("prune", "--delete")
    assert goldens(approved) == {}
    assert "restored other.case.toml" in approved.cli("undo").output
    assert goldens(approved) == {"other.case.toml": approved.golden}
    assert "other.case.toml -> k.case.toml" in approved.cli("undo").output
    assert goldens(approved) == {"k.case.toml": approved.golden}
    assert approved.git("status", "--porcelain", "--", ".", ":!.runs.json") == ""
    assert "restore golden" in approved.cli("log").output


def test_a_skipped_case_that_has_a_golden_is_named(approved):
    approved.write("steady.case.toml", CASE)
    approved.edit("k.case.toml", "grid =", 'backends = ["cuda"]\ngrid =')
    approved.write("never.case.toml", (approved.root / "k.case.toml").read_text())
    output = approved.run("-q", "--markdown", "summary.md").output
    for view in (output, approved.cli("status").output, (approved.root / "summary.md").read_text()):
        assert "k.case.toml" in view
        assert "it has a golden on this target" in view
        assert "never.case.toml" not in view
    assert "these cases have a golden but were skipped: k.case.toml\n" in approved.cli("triage").output


def test_approving_twice_at_once_is_one_entry(engine_url, store, either_home):
    run, barrier = saved(store), threading.Barrier(4)

    def work():
        with closing(Store(engine_url)) as own:
            barrier.wait()
            approve(own, either_home, run)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count(store, schema.approvals) == 1
    assert count(store, schema.decisions) == 1


def test_a_reason_that_is_not_utf8_is_spelled_out(approved):
    break_kernel(approved)
    approved.run()
    assert approved.cli("approve", "--all", "-m", "caf\udce9").status == 0
    assert "caf\\udce9" in approved.cli("log").output


@pytest.mark.parametrize("original", [""], indirect=True)
def test_an_approval_that_cannot_make_a_case_pass_settles_nothing(approved):
    approved.edit("k.case.toml", "grid =", 'xfail = "bug"\ngrid =')
    approved.cli("approve", approved.run().only["id"])
    assert "approved, but still failing" in approved.cli("status").output
    assert approved.run("--last-failed").only["verdict"] == "xpass"


@pytest.mark.parametrize("original", [""], indirect=True)
def test_approve_all_names_a_run_that_failed_a_check(approved):
    approved.edit("k.case.toml", 'block = ["n"]', 'block = ["n + 1"]')
    assert approved.run().only["verdict"] == "fail"
    assert "it failed a check" in approved.cli("approve", "--all").output


@pytest.mark.parametrize("original", [""], indirect=True)
def test_the_advice_for_a_named_batch_names_it(approved):
    approved.write("other.case.toml", CASE)
    approved.run()
    assert re.search(r"approve --new --batch \w+ ", approved.cli("status", "latest").output)


def test_a_shared_databases_latest_batch_may_be_a_colleagues(engine_url, store, project):
    saved(store)
    assert ("ran on somewhere" in project.cli("approve", "--new", "--db", engine_url).output) == (
        "://" in engine_url
    )
