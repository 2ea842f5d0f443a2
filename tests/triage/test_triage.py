import re
import shutil

from support import Project


def groups_of(project):
    with project.open() as database:
        return database.triage()


def test_sixty_failures_from_three_causes_are_three_groups(planted):
    for path in planted.root.iterdir():
        if path.name not in (".goldendb", "goldendb.toml"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    found = groups_of(planted).assign(file=lambda frame: frame.case.str.split(".").str[0])
    summary = [(*key, len(rows), set(rows.file)) for key, rows in found.groupby(["group", "kind", "cause"])]
    assert summary == [
        (1, "tail", "block [128, 1, 1] to [96, 1, 1]", 20, {"shift"}),
        (2, "factor", "common/gain.cuh edited", 20, {"amplify", "energy"}),
        (3, "rounding", "option -DFAST added", 20, {"third"}),
    ]
    text = planted.cli("triage").output
    assert re.findall("^Group.*", text, re.M) == [
        "Group 1: 20 diff, only the tail",
        "Group 2: 20 diff, a constant factor of 1.5 (1 too small to tell)",
        "Group 3: 20 diff, rounding within 1 ULP",
    ]
    assert "y would pass with tolerance = { ulp = 1 }" in text
    assert planted.cli("triage", "--all").output.count(".case.toml[") == 60


def test_explain_leads_with_the_conclusion(planted):
    lines = planted.cli("explain", planted.id_of("energy[n=40]")).output.splitlines()
    assert lines[1:3] == ["  Why:  common/gain.cuh edited", "  How:  y: a constant factor of 1.5"]
    assert "  +__device__ inline float gain() { return 3.0f; }" in lines
    states = dict(re.findall(r"^  (\w[\w ]*?) +(same|changed|unknown)", "\n".join(lines), re.M))
    assert [name for name, state in states.items() if state == "changed"] == ["source", "machine code"]
    assert "kind: a constant factor of 1.5" in planted.cli("diff", planted.id_of("energy[n=40]")).output


def test_approving_one_group_leaves_the_others_their_numbers(planted):
    dry = planted.cli("approve", "--group", 3, "--dry-run").output
    assert dry.count("would approve") == dry.count("third.case.toml") == 20
    assert groups_of(planted).decision.isna().all()

    assert "Approved 20 runs" in planted.cli("approve", "--group", 1).output
    command = re.search(r"goldendb (approve --group 3 --batch \w+)", planted.cli("triage").output)[1]
    assert planted.run("steady.case.toml").status == 0  # the printed command outlives a later batch
    assert planted.cli(*command.split()).output.count("third.case.toml") == 20
    runs = planted.run("amplify.case.toml[n=12]", "shift.case.toml[n=100]", "third.case.toml[n=60]").runs
    assert [run["verdict"] for run in runs] == ["diff", "pass", "pass"]
    refused = planted.cli("approve", "--group", 2)
    assert (refused.status, "there is no group 2" in refused.output) == (2, True)


def test_edits_that_once_passed_are_not_blamed(project):
    project.write("goldendb.toml", "slowdown_percent = 1e6")
    project.add_scale()
    project.run()
    project.cli("approve", "--new")
    project.edit("scale.cu", "a * x[i] + 1", "1 + x[i] * a")
    assert project.run().only["verdict"] == "pass"
    project.edit("scale.case.toml", "block = [32]", "block = [16]")
    run = project.run().only
    assert list(groups_of(project).cause) == ["block [32, 1, 1] to [16, 1, 1]"]
    recent, whole = project.cli("explain", run["id"]).output.splitlines()[1:3]
    assert "same source" in recent and "since it last passed" in recent
    assert "scale.cu edited" in whole and "since its golden" in whole


def test_any_two_runs_are_tested_for_a_bias(project):
    project.add_scale()
    first = project.run("--no-timing").only["id"]
    project.edit("scale.cu", "a * x[i] + 1", "(a * x[i] + 1) * 1.000004f")
    second = project.run("--no-timing").only["id"]
    assert "kind: a constant factor of 1 + " in project.cli("diff", first, second).output


def test_a_known_failure_is_that_exact_output(planted):
    def verdict():
        result = planted.run("shift.case.toml", "-k", "n=100")
        return result.only["verdict"], result.status, result.only

    assert planted.cli("reject", planted.id_of("shift[n=100]")).status == 2  # it needs a reason
    assert planted.cli("reject", planted.id_of("shift[n=100]"), "-m", "bug 17").status == 0
    *known, run = verdict()
    assert known == ["xfail", 0] and "bug 17" in run["reason"]
    planted.edit("shift.case.toml", "block = [96]", "block = [64]")
    assert verdict()[:2] == ("diff", 1)
    planted.edit("shift.case.toml", "block = [64]", "block = [128]")
    *fixed, run = verdict()
    assert fixed == ["xpass", 1] and "no longer occurs" in run["reason"]
    planted.cli("approve", "--group", 1)
    assert verdict()[:2] == ("pass", 0)


def test_last_failed_runs_what_is_red_and_undecided(planted):
    planted.cli("approve", "--group", 3)
    planted.cli("reject", "--group", 1, "-m", "too few threads")
    planted.run("steady.case.toml")
    assert {run["path"] for run in planted.run("--last-failed").runs} == {
        "amplify.case.toml",
        "energy.case.toml",
    }


def test_review_approves_rejects_skips_and_shows_more(planted):
    keys = ["m", "?", "a", "u", "r", "", "r", "too few threads", "s", "S", "A", "q"]
    text = planted.cli("review", "-m", "new gain", input="\n".join(keys) + "\n").output
    assert "Against its golden" in text and "worst error" in text and "undo the last decision" in text
    assert text.endswith("1 rejected, 20 approved, 39 still waiting.\n")
    decided = groups_of(planted).dropna(subset="decision")
    assert decided.groupby(["group", "decision"]).size().to_dict() == {
        (1, "rejected"): 1,
        (2, "approved"): 20,
    }
    log = planted.cli("log").output
    assert "too few threads" in log and "new gain" in log
    assert planted.cli("review", "--group", 3, input="").output.endswith("20 still waiting.\n")


MIXED = """
    __global__ void kernel(int mode, const float* x, float* y) {
      int i = threadIdx.x;
      if (mode == 0) y[i] = 0;
      if (mode == 1) y[i] = x[i] * 1e-4f;
      if (mode == 2) y[i] = x[i];
      if (mode == 3) y[i + 1] = x[i];
      if (mode == 4) *(volatile float*)8 = 1;
      if (mode == 5) atomicAdd(y, 1e6f * x[i]);
    }
"""
MIXED_CASE = """
    source = "k.cu"
    entry = "kernel"
    grid = [1]
    block = [256]
    [params]
    mode = [0, 1, 2, 3, 4, 5]
    [args]
    mode = { dtype = "int32", value = "mode" }
    x = { dtype = "float32", shape = [256], random = { seed = 1, low = 1, high = 2 } }
    y = { dtype = "float32", shape = [256], fill = 0, access = "inout", tolerance = { atol = 1e-3 } }
"""


def test_every_other_verdict_has_its_group_and_blunt_goldens_are_warned_of(tmp_path):
    project = Project(tmp_path)
    project.write("k.cu", MIXED)
    project.write("k.case.toml", MIXED_CASE)
    project.write("a.case.toml", "source = ")
    result = project.run()
    found = groups_of(project)
    assert list(found.drop_duplicates("group")[["verdict", "kind"]].itertuples(index=False, name=None)) == [
        ("error", "error"),
        ("crash", "crash"),
        ("fail", "memory"),
        ("flaky", "rounding"),
        ("new", "new"),
    ]
    assert all(project.cli("explain", run["id"]).status == 0 for run in result.runs)
    assert project.cli("report", "--html", "page.html").status == 0
    assert "no outputs to approve or reject" in project.cli("approve", "--group", 2).output
    assert "give its id and --force" in project.cli("approve", "--group", 3).output
    reviewed = project.cli("review", input="a\nn\ns\nm\ns\nm\nq\n").output
    assert "Approve it anyway?" in reviewed and "2 runs produced no outputs" in reviewed

    assert re.findall("^warning: (.*)", project.cli("approve", "--new").output, re.M) == [
        "k.case.toml[mode=0]: y is all zero",
        "k.case.toml[mode=1]: y would pass even if it held only zeros, because of its tolerance (atol = 0.001)",
    ]
    with project.open() as database:
        flaky = database.flakiness()
    assert flaky[["case", "runs", "flaky", "rate"]].values.tolist() == [["k.case.toml[mode=5]", 1, 1, 1.0]]
    project.edit("k.case.toml", "tolerance = { atol = 1e-3 }", found.suggestion.dropna().item())
    assert project.run("k.case.toml", "-k", "mode=5").only["verdict"] == "new"


def test_runs_whose_payloads_are_gone_are_still_reported(planted):
    with planted.open() as database:
        batch = database.runs(batch="latest").batch[0]
    planted.run("steady.case.toml")
    planted.run("third.case.toml[n=60]")
    assert planted.cli("gc", "--older-than", 0).status == 0
    gone = planted.id_of("third[n=60]")
    assert "gc" in planted.cli("explain", gone).output
    assert "goldendb diff" not in planted.cli("status").output
    assert "source or options changed" in planted.cli("triage", "--batch", batch).output
    assert planted.cli("report", "--html", "page.html", "--batch", batch).status == 0
    assert planted.cli("review", "--batch", batch, input="S\nm\nq\n").status == 0
    for command in (["replay", gone], ["repro", gone, "-o", "out"], ["diff", gone], ["approve", gone]):
        refused = planted.cli(*command)
        assert (refused.status, "gc" in refused.output) == (2, True)
