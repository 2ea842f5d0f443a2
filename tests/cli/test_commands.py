"""The command line, from outside."""

import functools
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import REPOSITORY, Project

from goldendb.cli import main
from goldendb.runner.selection import keyword_filter


@pytest.fixture
def approved(project):
    project.add_scale()
    project.first = project.run().only
    assert project.cli("approve", "--new", "-m", "the first values").status == 0
    return project


def test_a_new_case_fails_only_when_strict(project, monkeypatch):
    project.add_scale()
    result = project.run()
    assert (result.status, result.output.startswith("cpu/"), "\x1b" in result.output) == (0, True, False)
    assert "goldendb approve --new" in result.output
    monkeypatch.setenv("CI", "true")
    assert (project.run().status, project.run("--no-strict").status) == (1, 0)


def test_approve_diff_undo(approved):
    approved.edit("scale.cu", "i < n) y[i] = a * x[i] + 1", "i < n) y[i] = a * x[i] + 1 + (i == 17)")
    changed = approved.run().only
    assert (changed["verdict"], changed["findings"], changed["golden"]) == (
        "diff",
        ["diff"],
        approved.first["id"],
    )
    assert changed["id"][:10] in approved.cli("status").output
    assert "Nothing to approve" in approved.cli("approve", "--new").output

    with approved.open() as database:
        row = database.diffs().iloc[0]
        assert (row.buffer, row["count"], row.first_index, row.first_expected, row.max_abs) == (
            "y",
            1,
            (17,),
            "35.0",
            1,
        )
        assert list(database.runs(kernel_hash=changed["kernel_hash"][:8]).id) == [changed["id"]]
        assert len(database.timings(case="scale").query("metric == 'run'").samples.iloc[0]) >= 3
        assert database.runs(verdict="crash").dtypes.equals(database.runs().dtypes)

    assert approved.cli("approve", "--all").status == 0
    assert approved.run().only["verdict"] == "pass"
    assert approved.cli("undo").status == 0
    assert approved.run().only["verdict"] == "diff"
    log = approved.cli("log").output
    assert (log.count("scale.case.toml"), "undo" in log, "the first values" in log) == (3, True, True)
    assert f"{approved.first['id'][:10]} *" in approved.cli("history", "scale").output

    approved.cli("show", changed["id"], "--buffer", "y", "--save", "y.npy")
    assert np.load(approved.root / "y.npy")[16:19].tolist() == [33, 36, 37]


def test_inputs_make_a_golden_stale_and_the_launch_does_not(approved):
    approved.edit("scale.case.toml", "block = [32]", "block = [64]")
    assert approved.run().only["verdict"] == "pass"
    approved.edit("scale.case.toml", "value = 2", "value = 3")
    result = approved.run()
    assert (result.status, result.only["verdict"]) == (1, "stale")
    assert "the input a changed" in result.only["reason"]


def test_drift_within_tolerance_does_not_add_up(approved):
    approved.edit("scale.case.toml", '"out"', '"out", tolerance = { atol = 0.3 }')
    approved.edit("scale.cu", "+ 1", "+ 1.25f")
    assert approved.run().only["verdict"] == "pass"
    approved.edit("scale.cu", "+ 1.25f", "+ 1.5f")
    assert approved.run().only["verdict"] == "diff"


def test_references_and_xfail(project):
    project.add_scale()
    project.write(
        "ref.py",
        "def right(a, x): return {'y': a * x + 1}\ndef wrong(x): return {'y': x}\ndef bad(x):\n  1 / 0",
    )
    project.write("other.py", "def typo(x): return {'z': x}\ndef needy(q): pass")
    template = (project.root / "scale.case.toml").read_text()
    for name in ("right", "wrong", "bad", "typo", "needy"):
        head = f'reference = "{"other" if name in ("typo", "needy") else "ref"}.py:{name}"\n'
        project.write(f"{name}.case.toml", head + template)
    for name in ("right", "wrong"):
        project.write(
            f"known_{name}.case.toml", f'reference = "ref.py:{name}"\nxfail = "rounding"\n' + template
        )
    project.write("broken.case.toml", "source =")
    result = project.run()
    assert {run["case"].split(".")[0]: (run["verdict"], run["expectation"]) for run in result.runs} == {
        "scale": ("new", "none"),
        "right": ("new", "met"),
        "wrong": ("fail", "unmet"),
        "known_wrong": ("xfail", "unmet"),
        "known_right": ("xpass", "met"),
        **dict.fromkeys(("bad", "typo", "needy", "broken"), ("error", "none")),
    }
    assert "line 4: ZeroDivisionError" in result["bad"]["reason"]
    assert "Traceback" not in result.output

    wrong = result["wrong"]["id"]
    assert "left out " + wrong[:10] in project.cli("approve", "--all").output
    assert project.cli("approve", wrong).status == 2
    assert project.cli("approve", wrong, "--force").status == 0
    assert project.run("wrong.case.toml").only["findings"] == ["fail"]


def test_wrong_usage_exits_2(project):
    assert [
        project.cli(*words.split()).status for words in ("status", "run .", "run nowhere", "approve")
    ] == [2] * 4
    project.add_scale()
    assert "goldendb init scale.cu" in project.cli("run", "scale.cu").output
    assert (project.run("-k", "absent").status, project.cli("run", ".", "--json", "-").status) == (2, 2)
    project.edit("scale.case.toml", "[params]", 'backends = ["cuda"]\n[params]')
    assert (project.run().status, project.cli("show", "zz").status) == (2, 2)
    project.write("goldendb.toml", "timout = 3")
    assert "Did you mean 'timeout'?" in project.cli("status").output


@pytest.mark.parametrize(
    ("expression", "matching"),
    [("GEMM", "ab"), ("gemm and not n=8", "b"), ("scan or gemm and n=8", "ac"), ("not (scan or n=8)", "b")],
)
def test_keywords(expression, matching):
    names = {"a": "gemm[n=8]", "b": "gemm[n=9]", "c": "scan"}
    assert "".join(key for key, name in names.items() if keyword_filter(expression)(name)) == matching


def test_odd_paths_and_line_ends_change_nothing(tmp_path):
    (tmp_path / "my projéct 100%?").mkdir()
    project = Project(tmp_path / "my projéct 100%?")
    project.add_scale()
    project.edit("scale.case.toml", "scale.cu", "é k.cu")
    (project.root / "scale.cu").rename(project.root / "é k.cu")
    for path in project.root.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert project.buffer(project.run().only, "y").tolist() == list(range(1, 81, 2))


def test_a_reader_that_leaves_does_not_fail_the_batch(project):
    project.add_scale()
    with project.spawn("run", ".", "--backend", "cpu") as process:
        process.stdout.close()
        assert process.wait() == 0


def test_a_database_in_a_read_only_folder_can_be_read(approved):
    approved.db.parent.chmod(0o555)
    as_anyone = (
        ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    )
    done = subprocess.run(
        [*as_anyone, sys.executable, "-m", "goldendb", "log"], cwd=approved.root, capture_output=True
    )
    approved.db.parent.chmod(0o755)
    assert b"the first values" in done.stdout, done.stderr


def test_ctrl_c_keeps_the_finished_runs(project):
    project.add_scale()
    project.write("spin.cu", "__global__ void spin(int* y) { while (clock64() != -1) {} *y = 1; }")
    project.write(
        "spin.case.toml",
        'source = "spin.cu"\nentry = "spin"\ngrid = 1\nblock = 1\nargs.y = { dtype = "int32", shape = 1, access = "out" }',
    )
    # A shell's background job inherits a SIGINT that is ignored.
    as_in_a_terminal = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with project.spawn("run", ".", "--backend", "cpu", "-j", "2", preexec_fn=as_in_a_terminal) as process:
        next(line for line in process.stdout if "scale.case.toml" in line)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert ("Traceback" in process.stdout.read(), process.wait()) == (False, 130)
    with project.open() as database:
        assert list(database.runs().case) == ["scale.case.toml"]


def test_cross_check(project, vulkan):
    project.write(
        "k.slang",
        """
        RWStructuredBuffer<int> y;
        [numthreads(1, 1, 1)] void k() {
          y[0] = 1;
          if (SPLIT) __target_switch { case cpp: y[0] = 2; default: break; }
        }""",
    )
    project.write(
        "k.case.toml",
        """source = "k.slang"\nentry = "k"\ngrid = 1\noptions = ["-DSPLIT=${split}"]\nparams.split = [false, true]
        args.y = { dtype = "int32", shape = 1, access = "out" }""",
    )
    result = project.run("--backend", "cpu", "--backend", "vulkan", "--cross-check")
    assert (result.status, [run["verdict"] for run in result.runs]) == (1, ["new", "new", "fail", "fail"]), (
        result.output
    )
    assert (
        "vulkan disagrees with cpu: y: 1 of 1 elements differ, first y[0] = 1 (cpu 2)"
        in result.runs[2]["reason"]
    )
    project.cli("reject", result.runs[2]["id"], "-m", "wrong on cpu")
    again = project.run("--backend", "cpu", "--backend", "vulkan", "--cross-check", "-k", "true")
    assert [run["verdict"] for run in again.runs] == ["xfail", "new"]


def test_a_cross_check_allows_what_a_pipelines_rule_does(project, vulkan):
    path = REPOSITORY / "corpus/offload/activations.test"
    result = project.run(path, "--backend", "cpu", "--backend", "vulkan", "--cross-check")
    assert [run["verdict"] for run in result.runs] == ["new", "new"], result.output


def test_doctor_names_each_backend(project):
    result = project.cli("doctor")
    assert (result.status, "ok  cpu/" in result.output, "\nvulkan" in result.output) == (0, True, True)


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "goldendb", "--help"], capture_output=True, text=True
    )
    assert "click" in imports.stderr
    assert not [name for name in ("sqlalchemy", "numpy", "pandas") if name in imports.stderr]


@pytest.mark.parametrize("command", main.commands)
def test_every_command_is_in_the_manual(command):
    assert f"`goldendb {command}" in (REPOSITORY / "docs/commands.md").read_text()


def test_run_starts_its_workers_before_it_loads_the_database_s_libraries():
    code = (
        "import sys, goldendb.cli, goldendb.api.batches; print({'sqlalchemy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
