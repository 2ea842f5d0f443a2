"""Python functions as cases. With NumPy, all but the recording runs without a GPU."""

import importlib
import sys
import textwrap
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import pytest
from support import Project

import goldendb
from goldendb.model.case import Case, Launch
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel
from goldendb.pool.machine import Machine
from goldendb.worker.functions import call_function
from goldendb.worker.functions.files import Home

OPS = """
    import os
    import numpy as np
    from .constants import OFFSET

    def affine(x, scale, y, rounds=1):
        y[:] = scale * x + OFFSET * rounds
        return x.sum(), y, {"low": x[:2]}
"""
CASE = """
    source = "ops/affine.py"
    call = "affine"
    [params]
    rounds = 3
    [args]
    y = { dtype = "float32", shape = [4], access = "out", expect = [3, 5, 7, 9] }
    x = { dtype = "float32", shape = [4], arange = true }
    scale = { dtype = "int32", value = 2 }
    [returns]
    result0 = { expect = 6.5, expect_tolerance = { atol = 0.5 } }
"""
MISTAKES = """
    import ctypes, os, sys
    import numpy as np
    calls = []
    def raises(x): raise ValueError("no such size")
    def exits(x): sys.exit(3)
    def dies(x): os._exit(3)
    def overruns(x): ctypes.memset(x.ctypes.data + x.nbytes, 0, 4); return x + 1
    def writes_input(x): x += 1; return x * 2
    def leaves_unset(x): return np.empty(5000, np.float32)
    def leaves_few_unset(x): x * 2; return np.empty_like(x)
    def varies(x): calls.append(1); return x + len(calls)
    def changes_shape(x): calls.append(1); return np.ones(len(calls))
    def returns_nothing(x): pass
    def returns_text(x): return "done"
    def returns_twice(x): return {1: x, '1': x}
    def needs_more(x, y): pass
    def needs_cuda(x):
        assert x.is_cuda
    def mistypes(x): return np.onez(1, device="cuda")
    def misimports(x): import numpy.no_such_module
    def needs_cupy(x): import cupy.no_such_module
"""
VERDICTS = {
    "raises": ("crash", "raises raised ValueError: no such size (at mistakes.py:5)"),
    "exits": ("crash", "SystemExit: 3"),
    "dies": ("crash", "dies ended the process with status 3"),
    "overruns": ("fail", "past its end"),
    "writes_input": ("fail", "x"),
    "leaves_unset": ("fail", "never written"),
    "leaves_few_unset": ("fail", "4 of 4 elements were never written"),
    "varies": ("flaky", "two launches disagree"),
    "changes_shape": ("crash", "and then result as float64"),
    "returns_nothing": ("error", "nothing would be compared"),
    "returns_text": ("error", "a str cannot be compared"),
    "returns_twice": ("error", "would be named 1"),
    "needs_more": ("error", "needs_more takes (x, y), but is given (x)"),
    "needs_cuda": ("skip", "it seems to need a GPU"),
    "mistypes": ("crash", "AttributeError"),
    "misimports": ("crash", "ModuleNotFoundError"),
    "needs_cupy": ("crash", "ModuleNotFoundError") if find_spec("cupy") else ("skip", "it needs a GPU"),
    "raise": ("error", "Did you mean 'raises'?"),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.write("goldendb.toml", 'jobs = 1\nbackends = ["cpu"]')
    project.write("ops/__init__.py", "")
    project.write("ops/affine.py", OPS)
    project.write("ops/constants.py", "OFFSET = 1")
    project.write("ops/unused.py", "")
    project.write("affine.case.toml", CASE)
    project.git("init", "-b", "main")
    project.commit()
    project.first = project.run().only
    project.cli("approve", "--new")
    return project


@pytest.fixture
def approved(original, tmp_path):
    return original.copy_to(tmp_path)


def test_a_function_gets_its_arguments_by_name_and_its_results_are_outputs(original):
    assert original.first["expectation"] == "met"
    assert original.buffer(original.first, "result0") == 6
    assert original.buffer(original.first, "result2.low").tolist() == [0, 1]
    assert (
        "ops/affine.py, ops/__init__.py, ops/constants.py"
        in original.cli("show", original.first["id"]).output
    )


def test_an_imported_module_is_part_of_the_kernel(approved):
    approved.write("ops/constants.py", "OFFSET = 2")
    for options in ([], ["--against", "HEAD"]):
        run = approved.run(*options).only
        assert run["verdict"] == "diff"
        assert run["kernel_hash"] != approved.first["kernel_hash"]
    assert "ops/constants.py edited" in approved.cli("explain", run["id"]).output


def test_a_warm_worker_runs_no_stale_code(approved, monkeypatch):
    monkeypatch.chdir(approved.root)
    with approved.open() as database:
        assert database.run("affine.case.toml").verdict == "pass"
        approved.write("ops/constants.py", "OFFSET = 2")  # of the same size, and within the second
        assert database.run("affine.case.toml").verdict == "diff"


def test_each_batch_imports_anew(project, monkeypatch):
    project.write("goldendb.toml", 'jobs = 1\nbackends = ["cpu"]')
    project.write("ops.py", "import glob\nCOUNT = len(glob.glob('*.json'))\ndef f(): return COUNT")
    monkeypatch.chdir(project.root)
    case = goldendb.Case("ops.py", call="f", args={})
    with goldendb.open(create=True) as database:
        assert database.run(case).outputs["result"] == 0
        project.write("tuned.json", "{}")
        assert database.run(case).outputs["result"] == 1


@pytest.mark.parametrize("change", ["np.sign = abs", "setattr(np, 'sign', abs)", "np.seterr(all='raise')"])
def test_one_files_changes_to_a_library_do_not_reach_another(project, change):
    project.write("a.py", f"import numpy as np\n{change}\ndef f(): return 1")
    project.write("a.case.toml", 'source = "a.py"\ncall = "f"')
    project.write("b.py", "import numpy as np\ndef f(): return np.sign(np.float32(-1) / 0)")
    project.write("b.case.toml", 'source = "b.py"\ncall = "f"\nreturns.result.expect = -1')
    assert project.run()["b"]["expectation"] == "met"


def test_two_folders_keep_their_modules_apart(project):
    for value in (1, 2):
        project.write(f"{value}/helper.py", f"VALUE = {value}")
        project.write(f"{value}/my-ops.py", "import helper\ndef f(): return helper.VALUE")
        project.write(
            f"{value}/f.case.toml", f'source = "my-ops.py"\ncall = "f"\nreturns.result.expect = {value}'
        )
    assert [run["expectation"] for run in project.run().runs] == ["met", "met"]


def test_a_run_repeats_without_the_project(approved, monkeypatch):
    monkeypatch.syspath_prepend(approved.root)
    (approved.root / "ops/constants.py").unlink()
    assert approved.cli("replay", approved.first["id"]).status == 0
    assert approved.cli("repro", approved.first["id"], "-o", "bug").status == 0
    assert Project(approved.root / "bug").run().only["expectation"] == "met"


def test_each_mistake_gets_its_verdict(project):
    project.write("mistakes.py", MISTAKES)
    project.write(
        "m.case.toml",
        f"""source = "mistakes.py"\ncall = "${{f}}"\nparams.f = {list(VERDICTS)}
        args.x = {{ dtype = "float32", shape = [4], arange = true }}""",
    )
    result = project.run()
    for name, (verdict, reason) in VERDICTS.items():
        assert result[f"m[f={name}]"]["verdict"] == verdict, result.output
        assert reason in result[f"m[f={name}]"]["reason"]


def test_a_case_takes_a_function(project, monkeypatch):
    project.write("goldendb.toml", 'jobs = 1\nbackends = ["cpu"]')
    project.write("tenth_of.py", "def scaled(x, by): return x * by")
    monkeypatch.chdir(project.root)
    monkeypatch.syspath_prepend(project.root)
    arguments = {"x": np.arange(3.0), "by": 0.1}
    returns = {"result": {"expect": np.array([0, 0.1, 0.2])}}
    case = goldendb.Case(importlib.import_module("tenth_of").scaled, args=arguments, returns=returns)
    with goldendb.open(create=True) as database:
        assert database.run(case).verdict == "new"
    with pytest.raises(goldendb.GoldenDBError, match="top level"):
        goldendb.Case(lambda x: x, args=arguments)


def test_a_script_that_runs_itself_is_refused(project):
    script = """
        import goldendb
        def f(): return 1
        goldendb.open(create=True).run(goldendb.Case(__file__, call="f", args={}), backend="cpu")
    """
    project.write("script.py", textwrap.dedent(script))
    project.write("f.case.toml", 'source = "script.py"\ncall = "f"')
    assert "runs goldendb when it is imported" in project.run().only["reason"]


def test_pytorch_gets_views_of_every_kind_of_buffer(project, backend):
    pytest.importorskip("torch")
    project.write(
        "ops.py", "import torch\ndef f(x, none, y):\n    y.copy_(x.t())\n    return x.t() + none.sum()"
    )
    project.write(
        "f.case.toml",
        """source = "ops.py"\ncall = "f"\nreturns.result.expect = [[0, 2], [1, 3]]
        args.x = { dtype = "bfloat16", shape = [2, 2], arange = true }
        args.none = { dtype = "int64", shape = [0], fill = 1 }
        args.y = { dtype = "float16", shape = [2, 2], access = "out", expect = [[0, 2], [1, 3]] }""",
    )
    result = project.run("--backend", backend)
    assert result.only["expectation"] == "met", result.output
    assert result.only["seconds"], result.output


def test_a_worker_without_the_project_says_so(tmp_path):
    kernel = Kernel("python", "ops.py", {}, ("f",), is_function=True)
    case = Case("f.case.toml", "", kernel, (Launch("f", (1, 1, 1)),), ())
    home = Home(str(tmp_path / "ops.py"), str(tmp_path), str(tmp_path))
    with Machine(1) as machine, pytest.raises(CaseError, match="needs the project at the same path"):
        machine.function_pool("cpu", "python").submit(
            call_function, case, None, "cpu", home, 1, 2, True, 0
        ).result()


def test_one_files_settings_do_not_reach_another(project):
    pytest.importorskip("torch")
    for name, setting, size in (("a", "torch.set_default_dtype(torch.float64)", 8), ("b", "", 4)):
        project.write(f"{name}.py", f"import torch\n{setting}\ndef f(): return torch.ones(1).element_size()")
        project.write(
            f"{name}.case.toml", f'source = "{name}.py"\ncall = "f"\nreturns.result.expect = {size}'
        )
    assert [run["expectation"] for run in project.run().runs] == ["met", "met"]


def test_the_headers_of_an_opened_source_are_part_of_the_kernel(project):
    project.write("csrc/op.cpp", '#include "lib/scale.h"')
    project.write("include/lib/scale.h", "")
    project.write("include/unused.h", "")
    project.write("ops.py", 'SOURCE = open("csrc/op.cpp").read()\ndef f(): return 1')
    project.write("f.case.toml", 'source = "ops.py"\ncall = "f"')
    assert (
        "ops.py, csrc/op.cpp, include/lib/scale.h\n" in project.cli("show", project.run().only["id"]).output
    )


def test_a_revision_does_not_take_todays_large_data(project):
    project.write("ops.py", f"def f(): return len(open({str(project.root / 'table')!r}).read())")
    project.write("f.case.toml", 'source = "ops.py"\ncall = "f"')
    project.write("table", "1" * 2_000_000)
    project.git("init")
    project.commit()
    assert project.run("--against", "HEAD").only["verdict"] == "pass"
    project.write("table", "1" * 3_000_000)
    assert "table, which differs at HEAD" in project.run("--against", "HEAD").only["reason"]


def test_a_revision_builds_extensions_apart(project, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", "shared")
    project.write("ops.py", "import os\ndef f(): return os.environ['TORCH_EXTENSIONS_DIR'] == 'shared'")
    project.write("f.case.toml", 'source = "ops.py"\ncall = "f"')
    project.git("init")
    project.commit()
    assert "result = True (golden False)" in project.run("--against", "HEAD").only["reason"]


def test_a_returned_argument_is_compared_by_the_arguments_rules(project):
    project.write("ops.py", "def f(a, b):\n    a[:1], b[:1] = 1, 2\n    return a, b")
    output = '{ dtype = "float32", shape = [2], access = "out", partial = true, tolerance.atol = 0.5 }'
    project.write("f.case.toml", f'source = "ops.py"\ncall = "f"\nargs.a = {output}\nargs.b = {output}')
    assert project.run().only["verdict"] == "new"
    project.cli("approve", "--new")
    project.edit("ops.py", "1, 2", "1.25, 2")
    assert project.run().only["verdict"] == "pass"
    project.edit("ops.py", "return a, b", "return b, a")
    assert project.run().only["verdict"] == "diff"


def test_a_function_with_a_golden_is_not_skipped_on_a_guess(approved):
    approved.write("ops/constants.py", "open('cuda_tables/offset.txt')")
    run = approved.run().only
    assert run["verdict"] == "error"
    assert "FileNotFoundError" in run["reason"]


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return 1\nif __name__ == '__main__':\n    def f(): return 2",
        "for k in (1, 2):\n    def f(k=k): return k",
        "f = lambda: 1\ndef choose():\n    global f\n    f = lambda: 2",
        "def f(): return 1\nglobals()['f'] = lambda: 2",  # as `monkeypatch` does
    ],
)
def test_a_function_that_an_import_may_not_give_is_refused(project, monkeypatch, source):
    monkeypatch.setitem(sys.modules, "rebound", module := ModuleType("rebound"))
    module.__file__ = str(project.write("rebound.py", source))
    exec(source, vars(module))
    with pytest.raises(goldendb.GoldenDBError, match="cannot import"):
        goldendb.Case(module.f, args={})
