"""Each of these runs pytest in a process of its own."""

import re
from importlib.util import find_spec

import pytest

SUITE = """
    import os
    import numpy as np
    import pytest

    SHIFT = float(os.environ.get("SHIFT", 0))

    @pytest.mark.parametrize("n", range(1, 7))
    def test_twice(golden, n, monkeypatch, tmp_path):
        monkeypatch.chdir(tmp_path)
        x = np.arange(n, dtype=np.float32)
        golden.check(y=2 * x + SHIFT * (n == 6), inputs={"x": x})
        golden.check(y=3 * x + SHIFT, total=n, tolerance={"y": {"atol": 1}})

    class TestGroup:
        def test_repeats(self, golden):
            for step in range(2):
                golden.check(state=np.full((2, 2), step))
            golden.check("scaled", state=np.ones(3), inputs={"scale": 1 + SHIFT})
"""

TROUBLE = """
    import numpy as np
    import pytest
    import goldendb

    def kernel(body):
        source = "__global__ void k(int* y) { %s }" % body
        return goldendb.Case(source, "k", grid=1, block=1, args={"y": goldendb.Out(1, "int32")})

    @pytest.fixture
    def checked_late(golden):
        yield
        golden.check(late=np.zeros(1))

    def test_sound(golden):
        golden.check(y=np.ones(2))
        golden.run("scale.case.toml")

    def test_same_file(golden):
        golden.run_all("scale.case.toml")

    def test_late(checked_late):
        pass

    def test_own_assertion(golden):
        golden.check(y=np.ones(2))
        assert 1 == 2

    def test_skips_afterwards(golden):
        golden.check(y=np.ones(2))
        pytest.skip("enough")

    def test_compile_error(golden):
        golden.run(kernel("*y = oops;"))
        raise SystemError("went on")

    def test_elsewhere(golden):
        golden.run("elsewhere.case.toml")

    def test_unnamed(golden):
        golden.check(np.ones(2))

    def test_nothing(golden):
        golden.check(inputs={"x": 1})

    def test_tolerance(golden):
        golden.check(y=np.ones(2), tolerance={"z": {"ulp": 1}})

    def test_not_callable(golden):
        golden.time(np.ones(2))
"""

ON_GPU = """
    import numpy as np, torch, triton, triton.language as tl

    @triton.jit
    def square(x, y):
        i = tl.arange(0, 1024)
        value = tl.load(x + i, mask=i < 1000)
        tl.store(y + i, value * value, mask=i < 1000)

    def test_triton(golden):
        x, y = torch.arange(1000.0, device="cuda"), torch.zeros(1000, device="cuda")
        square[(1,)](x, y)
        golden.check(y=y, inputs={"x": x})

    def test_torch(golden):
        y = 2 * torch.arange(4.0, device="cuda", requires_grad=True).reshape(2, 2).T
        golden.check(y=y)
        golden.check(on_host=y.cpu(), backend="cuda")

    def test_pycuda(golden):
        import pycuda.autoinit
        from pycuda import gpuarray
        x = gpuarray.to_gpu(np.arange(6, dtype=np.int32))
        golden.check(y=x[1::3])
        golden.time(lambda: x.fill(0))
"""


def test_a_golden_is_made_held_and_moved_under_xdist(project, run_pytest, monkeypatch):
    project.write("tests/test_ops.py", SUITE)
    status, output = run_pytest("-n", "2")
    assert status == 1 and "7 failed" in output and "15 runs: 15 new" in output
    assert re.search(
        r"It has no golden on cpu/\w+\. Make this run the golden with `goldendb approve [0-9a-f]{10}`", output
    )
    assert "Approved 15 runs" in project.cli("approve", "--new").output
    assert run_pytest()[0] == 0

    monkeypatch.setenv("SHIFT", "0.5")
    status, output = run_pytest()
    assert status == 1 and "2 failed, 5 passed" in output
    assert "the input scale changed since the golden" in output
    with project.open() as database:
        runs = database.runs(batch="latest").set_index("case")
        changed = runs.id["tests/test_ops.py::test_twice[6]::y"]
        assert runs.verdict["tests/test_ops.py::TestGroup::test_repeats::state#2"] == "pass"
        assert database.diffs(batch="latest")["count"].tolist() == [6]
        assert database.buffer(changed, "x").tolist() == [0, 1, 2, 3, 4, 5]
    assert project.cli("diff", changed).output in output
    assert f"goldendb approve {changed[:10]}" in output
    assert "0.5, 2.5, 4.5" in project.cli("show", changed).output
    assert "def test_twice" in project.cli("show", changed, "--source").output
    assert "3 runs" in project.cli("history", "test_twice[6]::y").output
    for command in (["status"], ["triage"], ["trends"]):
        assert project.cli(*command).status == 0

    status, output = run_pytest("-n", "2", "--golden-approve")
    assert status == 0 and "Approved 2 runs" in output
    assert project.cli("undo").output.count("reverted") == 2


def test_only_sound_results_are_approved(project, run_pytest):
    project.add_scale()
    project.write(
        "elsewhere.case.toml", 'backends = ["cuda"]\n' + (project.root / "scale.case.toml").read_text()
    )
    project.write("test_trouble.py", TROUBLE)
    options = "--golden-backend", "cpu", "--golden-db", "my db.sqlite"

    status, output = run_pytest(*options)
    assert status == 1 and "9 failed, 1 passed, 1 skipped, 1 error" in output
    assert f"goldendb approve --new --db '{project.root}/my db.sqlite'" in output
    assert re.search(r"assert 1 == 2.*- goldendb -.*test_own_assertion::y", output, re.S)
    assert "oops" in output and "SystemError" not in output
    for message in (
        "give the array a name",
        "nothing to check",
        "unknown output 'z'",
        "time needs a function",
    ):
        assert message in output

    status, output = run_pytest(*options, "--golden-approve")
    assert status == 1 and "6 failed, 3 passed, 2 skipped" in output
    assert "Approved 3 runs" in output and "Left out 2 runs" in output
    approved = re.findall(r"\S+::\S+|scale\.case\.toml", project.cli("log", "--db", "my db.sqlite").output)
    assert sorted(approved) == [
        "scale.case.toml",
        "test_trouble.py::test_late::late",
        "test_trouble.py::test_sound::y",
    ]


def test_the_page_runs_from_goldens_in_git(project, run_pytest, examples):
    project.write("goldendb.toml", 'goldens = "goldens"\nsanitize = false')
    project.write("test_page.py", examples("pytest.md"))
    assert run_pytest()[0] == 1
    assert project.cli("approve", "--new").status == 0
    status, output = run_pytest("--golden-db", project.root / "fresh.db")
    assert status == 0 and re.search(r"3 passed, 1 skipped|4 passed", output)
    with project.open() as database:
        timings = database.timings(case="test_softmax[8]::time")
    assert timings.method.tolist() == ["callable-wall"] and timings["count"][0] >= 5


def test_a_suite_that_does_not_use_it_pays_nothing(project, run_pytest):
    project.write(
        "test_plain.py",
        """
        import sys

        def test_plain():
            loaded = {name for name in sys.modules if name.startswith(("goldendb", "sqlalchemy", "msgspec"))}
            assert loaded == {"goldendb", "goldendb.pytest_plugin", "goldendb.model", "goldendb.model.targets"}
        """,
    )
    status, output = run_pytest()
    assert status == 0 and "= goldendb =" not in output
    assert not project.db.parent.exists()


def test_results_on_the_gpu_are_held_by_its_target(gpu, project, run_pytest):
    if not (find_spec("torch") and find_spec("triton")):
        pytest.skip("PyTorch and Triton are not installed")
    project.write("test_gpu.py", ON_GPU)
    assert run_pytest("--golden-approve")[0] == 0
    project.edit("test_gpu.py", "i < 1000", "i < 999")
    status, output = run_pytest()
    assert status == 1 and "1 failed, 2 passed" in output
    assert "y: 1 of 1,000 elements differ, first y[999] = 0.0 (golden 998001.0)" in output
    with project.open() as database:
        runs = database.runs(batch="latest").set_index("case")
        assert set(runs.backend) == {"cuda"}
        assert database.buffer(runs.id["test_gpu.py::test_torch::y"], "y").tolist() == [[0, 4], [2, 6]]
        assert database.buffer(runs.id["test_gpu.py::test_pycuda::y"], "y").tolist() == [1, 4]


CHANGING_TESTS = """
    import itertools, os, unittest
    import numpy as np, pytest

    BROKEN, calls = "BROKEN" in os.environ, itertools.count()

    @pytest.mark.xfail(BROKEN, reason="a known bug", strict=True)
    def test_known_bug(golden):
        golden.check(y=np.arange(4) + BROKEN)

    def test_retried(golden):
        golden.check(y=np.arange(4) + (BROKEN and next(calls) == 0))

    def test_weak(golden):
        golden.check(y=np.zeros(4))

    def test_known_bug_declared_late(golden):
        golden.check(y=np.arange(4) + BROKEN)
        if BROKEN:
            pytest.xfail("another known bug")

    def test_skip_raised(golden):
        golden.check(y=np.arange(4) + BROKEN)
        if BROKEN:
            raise unittest.SkipTest

    @pytest.fixture
    def skipping(golden):
        golden.check(y=np.arange(4) + BROKEN)
        if BROKEN:
            pytest.skip()

    def test_skip_in_fixture(skipping):
        pass

    class TestUnit(unittest.TestCase):
        @pytest.fixture(autouse=True)
        def keep(self, golden):
            self.golden = golden

        def test_skip_called(self):
            self.golden.check(y=np.arange(4) + BROKEN)
            if BROKEN:
                self.skipTest("enough")
"""
RETRY = """
    from _pytest.runner import runtestprotocol

    def pytest_runtest_protocol(item, nextitem):
        if any(report.failed for report in runtestprotocol(item, nextitem=nextitem, log=False)):
            runtestprotocol(item, nextitem=nextitem)
            return True
"""


def test_no_skip_hides_a_diff_and_no_approval_takes_an_xfail_test_or_a_failed_attempt(
    project, run_pytest, monkeypatch
):
    def goldens():
        with project.open() as database:
            return set(database.sql("SELECT run FROM goldens")["run"])

    project.write("test_it.py", CHANGING_TESTS)
    assert "y is all zero" in run_pytest("--golden-approve")[1]
    before = goldens()
    assert len(before) == 7

    monkeypatch.setenv("BROKEN", "1")
    status, output = run_pytest("--golden-approve", "-k", "known_bug")
    assert status == 0
    assert "2 xfailed" in output
    assert project.cli("approve", "--all").output.count("its test is marked xfail") == 2
    assert goldens() == before
    project.write("conftest.py", RETRY)
    assert "1 pass, 1 diff" in run_pytest("-k", "retried")[1]
    assert "Nothing to approve" in project.cli("approve", "--all").output
    assert goldens() == before

    (project.root / "conftest.py").unlink()
    status, output = run_pytest("-k", "test_skip or late")
    assert status == 1
    assert re.search(r"= 3 failed, \d+ deselected, 1 error in", output)


def test_an_interrupted_session_says_so(project, run_pytest):
    project.write(
        "test_it.py",
        "def test_a(golden): golden.time(int, backend='cpu')\ndef test_b(): raise KeyboardInterrupt",
    )
    run_pytest()
    assert "interrupted" in project.cli("status").output
    run_pytest("-k", "test_a")
    assert "interrupted" not in project.cli("status").output


def test_the_nearest_project_is_used_unless_the_outer_one_has_its_goldens(project, run_pytest):
    project.write("pytest.ini", "")
    for folder in ("old", "young"):
        project.write(f"{folder}/test_it.py", "def test_a(golden): golden.check(y=1)")
    run_pytest("old", "--golden-approve")
    for folder in ("old", "young"):
        project.write(f"{folder}/goldendb.toml", 'goldens = "goldens"')

    status, output = run_pytest("old")
    assert status == 0
    assert f"{project.root / 'old'} is a separate project" in output
    assert "separate project" not in run_pytest("young/test_it.py::test_a", "--golden-approve")[1]
    assert (project.root / "young/goldens").is_dir()


def test_a_case_file_that_one_test_refuses_is_not_approved_through_another(project, run_pytest):
    project.add_scale()
    project.write(
        "test_it.py",
        "def test_all(golden): golden.run_all('.')\ndef test_one(golden): assert not golden.run('scale.case.toml').outputs",
    )
    assert "Left out 2 runs" in run_pytest("--golden-backend", "cpu", "--golden-approve")[1]
    with project.open() as database:
        assert database.sql("SELECT run FROM goldens").empty


def test_a_golden_that_its_test_no_longer_reaches_is_named(project, run_pytest):
    tests = """
        import pytest
        def test_loop(golden):
            for step in range(2):
                golden.check(y=step + 1)
        def test_other(golden):
            golden.check(y=1)
        def test_deselected(golden):
            golden.check(y=1)
    """
    project.write("test_a.py", tests)
    assert "not checked" not in run_pytest("--golden-approve")[1]
    project.edit("test_a.py", "range(2)", "range(1)")
    project.edit("test_a.py", "def test_other", "@pytest.mark.skip\ndef test_other")
    status, output = run_pytest("-k", "not deselected")
    (warning,) = re.findall("these have a golden but were not checked: (.*)", output)
    assert (status, re.findall(r"test_a.py::([\w:#]+)", warning)) == (0, ["test_loop::y#2", "test_other::y"])
