import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import psutil
import pytest
from support import SCALE_SOURCE

import goldendb
from goldendb import Address, Case, GoldenDBError, InOut, Out, Scratch

X = np.arange(40, dtype=np.float32)

EVERYTHING = """
#include "bias.h"
struct Range { int low; double high; };
__constant__ float gain;
__device__ int visits[2];
template <int N>
__global__ void mix(Range range, long long big, bool flag, const int* grid, const int* tail, const int* none,
                    double* work, double* y, int* few) {
  extern __shared__ double staged[];
  int i = threadIdx.x;
  staged[i] = work[i] = grid[i] * gain + range.low + range.high + (big >> 32) + flag + BIAS + EXTRA + N;
  __syncthreads();
  y[i] = staged[5 - i] + *tail + (none != nullptr);
  if (i == 0) few[0] = 9, visits[1] += 1, printf("hello");
}
"""


def scale(source=SCALE_SOURCE, name=None, **changes):
    args = {"n": 40, "a": 2.0, "x": X, "y": Out(40, np.float32)} | changes
    return Case(source, "scale", grid=2, block=32, args=args, name=name)


def test_the_page_runs(db, examples):
    exec(examples("python.md"), {})


def test_every_kind_of_argument(db, project, backend):
    project.write("headers/bias.h", "#define BIAS 100")
    grid = np.arange(6, dtype=np.int32).reshape(2, 3).T  # in C order: 0, 3, 1, 4, 2, 5
    layout = np.dtype([("low", "i4"), ("high", "f8")], align=True)
    case = Case(
        EVERYTHING,
        "mix<1000>",
        grid=np.int64(1),
        block=(6,),
        shared_bytes=48,
        options=["-DEXTRA=10000", "-Iheaders"],
        symbols={"gain": 2.0, "visits": InOut(np.array([5, 6], np.int32))},
        args={
            "range": np.array([(10, 0.5)], layout)[0],
            "big": 3 << 32,
            "flag": True,
            "grid": grid,
            "tail": Address("grid", 20),
            "none": None,
            "work": Scratch(6, "double"),
            "y": Out((2, 3), float),
            "few": Out(4, "int32", partial=True, expect=[9]),
        },
    )
    grid[:] = 0  # the case has its own copy
    for result in db.run(case, backend=backend), db.run(case.save("saved"), backend=backend):
        assert (result.verdict, result.expectation, result.log) == ("new", "met", "hello"), result
        assert (result.outputs["y"] - 11119.5).tolist() == [[10, 4, 8], [2, 6, 0]]
        assert result.outputs["visits"].tolist() == [5, 7]
        assert sorted(result.outputs) == ["few", "visits", "y"]


def test_a_shader(db):
    source = """
        RWStructuredBuffer<float> y; uniform float a;
        [shader("compute")] [numthreads(4, 1, 1)] void fill(uint3 i : SV_DispatchThreadID) { y[i.x] = a * i.x; }
    """
    case = Case(source, "fill", language="slang", grid=1, args={"a": 1.5, "y": Out(4, "float32")})
    assert db.run(case, backend="cpu").outputs["y"].tolist() == [0, 1.5, 3, 4.5]


def test_the_library_and_the_command_line_agree(db, project):
    project.add_scale()
    case = scale("scale.cu")
    first = db.run(case, backend="cpu")
    assert not first and first.case == "python::scale" and first.seconds > 0
    assert project.cli("approve", "--new").status == 0
    assert db.run(case, backend="cpu").verdict == "pass"

    project.edit("scale.cu", "+ 1", "+ (i != 7)")
    changed = db.run(case, backend="cpu")
    assert changed.verdict == "diff" and not changed.passed
    assert changed.diff() + "\n" == project.cli("diff", changed.id).output
    assert "y[7] = 14.0 (golden 15.0)" in repr(changed)
    changed.approve("meant")
    assert "meant" in project.cli("log").output
    db.undo()
    assert db.result(changed.id[:10]).outputs["y"][7] == 14

    slack = Out(40, np.float32, tolerance={"atol": 1})
    assert db.run(scale("scale.cu", y=slack), backend="cpu").verdict == "pass"
    assert db.run(scale("scale.cu", a=3.0), backend="cpu").verdict == "stale"


def test_case_files(db, project):
    project.add_scale()
    project.edit("scale.case.toml", "n = 40", "n = [8, 40]")
    results = db.run_all(".", backends=["cpu"])
    assert [result.case for result in results] == ["scale.case.toml[n=40]", "scale.case.toml[n=8]"]
    assert not results and "2 runs: 2 new" in repr(results)
    db.approve(*(result.id for result in results))
    assert [run["verdict"] for run in project.run().runs] == ["pass", "pass"]
    assert db.run("scale.case.toml[n=8]", backend="cpu").verdict == "pass"
    assert len(db.run_all(".", backends=["cpu"], keywords="n=40")) == 1
    with pytest.raises(GoldenDBError, match="this path has 2 cases"):
        db.run("scale.case.toml", backend="cpu")
    with pytest.raises(GoldenDBError, match="no case matches -k 'gemm'"):
        db.run_all(".", keywords="gemm", backends=["cpu"])
    project.edit("scale.case.toml", "entry", 'backends = ["cuda"]\nentry')
    with pytest.warns(UserWarning, match="it has a golden"):
        assert not db.run_all(".", backends=["cpu"])  # nothing ran


def test_workers_stay_warm_and_outlive_a_crash(db):
    def workers():
        return {child.pid for child in psutil.Process().children() if "goldendb.worker" in child.cmdline()}

    db.run(scale(), backend="cpu")
    before = workers()
    db.run(scale(), backend="cpu")
    assert before and before <= workers()
    crashed = db.run(scale(x=None), backend="cpu")
    assert crashed.verdict == "crash" and crashed.diff() == ""
    with pytest.raises(KeyError, match=r"this run \(crash\) has no output 'y'"):
        crashed.outputs["y"]
    assert db.run(scale(), backend="cpu").verdict == "new"


def test_a_notebook_shows_text_as_text(db):
    result = db.run(scale(name="<b>bold</b>", y=Out(40, "float32", expect=X)), backend="cpu")
    page = result._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;bold" in page
    assert "40 of 40 elements differ" in page
    assert re.search(r"y +out +float32\[40\]", repr(scale()))


def test_a_wrong_type_is_an_error_and_no_wrong_number(db):
    result = db.run(scale(a=2), backend="cpu")
    assert (
        result.verdict == "error"
        and "argument 2 of scale is float32, but this value is int32" in result.reason
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: scale(x=[1.0, 2.0]), "args.x: a Python list has no dtype"),
        (lambda: scale(x="text"), "args.x: arrays of <U4 are not supported"),
        (lambda: scale(x=np.zeros(2, ml_dtypes.float8_e3m4)), "args.x: arrays of float8_e3m4"),
        (lambda: scale(y=X), "nothing would be compared"),
        (lambda: scale(y=Out(-1, "float32")), "args.y.shape: must be at least 0"),
        (lambda: scale(y=Out(2**33 + 1, "float32")), "the limit is 32 GiB"),
        (lambda: scale(y=Out(4, "flaot32")), "Did you mean 'float32'"),
        (lambda: scale(y=Out(4, 17)), "expected a NumPy dtype"),
        (lambda: scale(y=Out(4, "float32", tolerance=1e-5)), "args.y.tolerance: expected a dict"),
        (lambda: scale(y=Out(4, "float32", tolerance={"rtl": 1})), "Did you mean 'rtol'"),
        (lambda: scale(y=Out(4, "float32", expect=X)), "args.y.expect: it has the shape [40]"),
        (lambda: scale(x=Address("z")), "unknown buffer 'z'"),
        (lambda: scale("absent.cu"), "cannot read absent.cu"),
        (lambda: scale(SCALE_SOURCE.replace("scale", "scalar")), "Did you mean 'scalar'"),
        (lambda: Case(SCALE_SOURCE, "scale", grid=1, block=2048, args={"y": InOut(X)}), "limit is 1,024"),
        (lambda: Case(SCALE_SOURCE, "scale", grid=1, block=1, args=[X]), "expected a dict by name"),
        (lambda: Case(SCALE_SOURCE, "scale", grid=1, block=1, args={}, language="c"), "unknown language"),
    ],
)
def test_mistakes_are_explained(db, make, message):
    with pytest.raises(GoldenDBError, match=re.escape(message)):
        db.run(make(), backend="cpu")


def test_swapped_arguments_are_an_error(db):
    result = db.run(scale(SCALE_SOURCE.replace("int n, float a", "float a, int n")), backend="cpu")
    assert (result.verdict, "in that order" in result.reason) == ("error", True)


def test_bad_options_are_refused(db):
    with pytest.raises(GoldenDBError, match="Did you mean 'cuda'"):
        db.run(scale(), backend="CUDA")
    with pytest.raises(GoldenDBError, match="timeout must be above 0"):
        db.run(scale(), timeout=0)


def test_the_public_names_exist_and_cost_nothing_to_import():
    assert all(getattr(goldendb, name).__name__ == name for name in goldendb.__all__)
    code = "import goldendb, goldendb.capturing.startup, sys; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
