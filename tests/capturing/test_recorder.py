"""The recording, apart from its hooks. NumPy stands for the program, and the cpu backend checks each case."""

import json
import mmap
import re
import sys
import tomllib
from dataclasses import dataclass, field

import numpy as np
import pytest

import goldendb
from goldendb.capturing import hooks
from goldendb.capturing.launch import Argument, SeenLaunch, Source, address_bytes
from goldendb.capturing.sources import cpp_name
from goldendb.interop.arrays import Strided
from goldendb.model.errors import KernelFault

pytest.importorskip("cuda.bindings.nvrtc")

MODULE = Source("""
typedef float real;
struct View { int count; const real* data; };
namespace app {
__constant__ float weights[2];
__device__ unsigned calls = 7;
__device__ const int primes[2] = {2, 3};
__device__ int unused;

template <int N>
__global__ void all(int n, real a, float2 pair, View view, const real* x, const real* middle, const real* end,
                    const int* bits, const real* none, const real** table, real* y, real* same) {
  int i = threadIdx.x;
  y[i] = N * a * middle[i - 1] + x[0] + (end - x) + (bits[0] >> 23) + !none + pair.y + n
         + view.data[view.count] + table[i % 2][0] + weights[i % 2] + primes[i % 2];
  if (i == 0) same[4] = calls++;
}
}
__global__ void step(float* x) { x[threadIdx.x] += 1; app::unused += 1; }
""")

STEP = Source("__global__ void step(float* x) { x[threadIdx.x] += 1; }")


@dataclass
class HostMemory:
    arrays: list
    variables: dict = field(default_factory=dict)
    fault: str = ""
    target = "cuda/sm_90"

    def settle(self):
        if self.fault:
            raise KernelFault(self.fault)

    def read(self, address, size):
        start, _ = self.allocation_at(address)
        (array,) = [array for array in [*self.arrays, *self.variables.values()] if array.ctypes.data == start]
        return array.reshape(-1).view(np.uint8)[address - start :][:size].copy()

    def allocation_at(self, address):
        spans = [(array.ctypes.data, array.nbytes) for array in [*self.arrays, *self.variables.values()]]
        return next(((start, size) for start, size in spans if start <= address < start + size), None)

    def variable(self, symbol):
        array = self.variables[cpp_name(symbol)]
        return array.ctypes.data, array.nbytes


def mapped(values, dtype):
    """Above 4 GiB, as a GPU's memory is and some Pythons' heap is not."""
    array = np.array(values, dtype)
    copy = np.frombuffer(mmap.mmap(-1, array.nbytes), dtype)
    copy[:] = array
    return copy


def pointer(array, offset=0, known=False):
    whole = Strided(array.ctypes.data, array.dtype, array.shape) if known else None
    return Argument(address_bytes(array.ctypes.data + offset), array=whole)


def value(number):
    return Argument(number.tobytes(), number.dtype)


def launch(source, name, threads, arguments, memory, effect, **details):
    seen = SeenLaunch((1, 1, 1), (threads, 1, 1), tuple(arguments), memory, **details)
    calls = []
    hooks.current().record(source, name, lambda: seen, lambda: calls.append(effect()))
    assert len(calls) == 1


def step(x, source=STEP, name="step", arguments=None, **details):
    arguments = arguments or [pointer(x, known=True)]
    launch(source, name, len(x), arguments, HostMemory([x]), lambda: np.add(x, 1, out=x), **details)


def names(captured):
    return [path.name.removesuffix(".case.toml") for path in captured.cases]


def test_a_launch_with_everything_runs_again(db, project):
    x, y = mapped(range(1, 9), np.float32), np.full(6, 1e30, np.float32)
    near, far = mapped([0, 0.25], np.float32), mapped([1000], np.float32)
    table = np.array([far.ctypes.data, x.ctypes.data + 4], np.uint64)
    weights, calls = np.array([0.5, 1.5], np.float32), np.array([41], np.uint32)
    memory = HostMemory([x, y, near, far, table], {"app::weights": weights, "app::calls": calls})
    view = np.array([(1, near.ctypes.data)], np.dtype([("count", "i4"), ("data", "u8")], align=True))[0]
    arguments = [
        value(np.int64(3)),
        value(np.float32(0.5)),
        Argument(np.float32([9, 20]).tobytes()),
        value(view),
    ]
    arguments += [pointer(x), pointer(x, 12), pointer(x, 32), pointer(x), Argument(bytes(8)), pointer(table)]
    arguments += [pointer(y, known=True), pointer(y, known=True)]

    def effect():
        y[:4] = x[2:6] + (1 + 8 + 127 + 1 + 20 + 3 + 0.25) + np.tile([1000 + 0.5 + 2, 2 + 1.5 + 3], 2)
        y[4] = 41
        calls[0] = 42

    with goldendb.capture("out") as captured:
        launch(
            MODULE, "_ZN3app3allILi2EEEvif6float24ViewPKfS4_S4_PKiS4_PS4_PfS8_", 4, arguments, memory, effect
        )
    assert (names(captured), captured.missed) == (["app_all_2"], [])
    file = tomllib.loads(captured.cases[0].read_text())
    assert file["entry"] == "app::all<2>" and sorted(file["symbols"]) == ["app::calls", "app::weights"]
    assert file["args"]["n"] == {"dtype": "int32", "value": 3}
    assert file["args"]["pair"] == {"dtype": "float2", "value": {"x": 9, "y": 20}}
    assert file["args"]["middle"] == {"address": "x", "offset": 12}
    assert file["args"]["same"] == {"address": "y"}
    assert "access" not in file["args"]["x"] and file["args"]["y"]["expect_tolerance"]["atol"] < 0.1
    result = db.run(captured.cases[0], backend="cpu")
    assert (result.verdict, result.expectation) == ("new", "met"), result

    project.edit("out/kernels.cu", "+ !none", "+ 2 * !none")
    assert db.run(captured.cases[0], backend="cpu").expectation == "unmet"


def test_repeats_are_thinned_and_nothing_is_replaced(db, project):
    project.write("out/step.cu", "// mine")
    with goldendb.capture("out", per_kernel=4) as captured:
        x = np.zeros(4, np.float32)
        for _ in range(150):
            step(x)
        for size in (5, 6):
            step(np.zeros(size, np.float32))
    assert names(captured) == ["step", "step-2", "step-3", "step-4"]
    firsts = [np.load(f"out/{name}.data/x.npy").tolist() for name in names(captured)]
    assert firsts == [[0] * 4, [9] * 4, [99] * 4, [0] * 5]
    assert x[0] == 150 and (project.root / "out/step.cu").read_text() == "// mine"

    before = sorted(project.root.glob("out/*"))
    with goldendb.capture("out") as again:
        step(np.zeros(5, np.float32))
    assert names(again) == ["step-4"] and sorted(project.root.glob("out/*")) == before


def test_headers_and_options_travel(db, project):
    project.write("first/one.h", '#include "deep/two.h"')
    project.write("second/deep/two.h", "#define ONE (TWO - 1)")
    options = ("-I", "first", "-Isecond", "-DTWO=2", "-arch", "sm_90")
    source = Source(
        "#include <one.h>\r\n__global__ void add(float* x) { atomicAdd(&x[threadIdx.x], ONE); }", options
    )
    with goldendb.capture("out") as captured:
        step(np.zeros(4, np.float32), source, "add")
    (project.root / "second/deep/two.h").unlink()
    file = tomllib.loads(captured.cases[0].read_text())
    assert file["options"] == ["-DTWO=2", "-Iadd.include"] and file["args"]["x"]["tolerance"]["rtol"] == 1e-5
    assert db.run(captured.cases[0], backend="cpu").expectation == "met"


def test_a_fault_leaves_its_inputs(db):
    x = np.zeros(4, np.float32)
    memory = HostMemory([x])
    with goldendb.capture("out") as captured:
        launch(STEP, "step", 9, [pointer(x)], memory, lambda: setattr(memory, "fault", "illegal address"))
    assert "illegal address" in captured.cases[0].read_text()
    result = db.run(captured.cases[0], backend="cpu")
    assert result.verdict in ("fail", "crash") and result.expectation == "none"


def test_what_cannot_be_captured_is_named_once(db, capsys):
    def kernel(name, parameters="float* x", body=""):
        return Source(f"__global__ void {name}({parameters}) {{ {body} }}"), name

    x = np.zeros(4, np.float32)
    with goldendb.capture("out", max_mib=0.001) as captured:
        for size in (1000, 2000):
            step(np.zeros(size, np.float32))
        step(x, "there is no source", "binary")
        step(x, Source(STEP.text, generated_by="PyCUDA"))
        step(x, *kernel("broken", body="oops;"))
        step(x, *kernel("few", "float* x, int n"))
        step(x, *kernel("narrow", "long long n"), [value(np.int32(1))])
        step(x, *kernel("wide", "int n"), [value(np.int64(1))], is_packed=True)
        step(x, *kernel("wild"), [Argument(address_bytes(64))])
        step(x, *kernel("idle", "int n"), [value(np.int32(1))])
        step(x, *kernel("textured", "cudaTextureObject_t t"))
        step(x, *kernel("stateful", body="static int count; x[0] = count++;"))
    expected = [
        r"step: its buffers take .* the limit is 0.0009\d* MiB",
        "binary: there is no source",
        "step: PyCUDA generated it",
        "broken: goldendb cannot compile it: .*oops",
        "few: it takes 2 arguments, but the program passes 1",
        "narrow: its argument n takes 8 bytes, but the program passes 4",
        "wide: its argument n takes 4 bytes, but the program passes 8",
        "wild: its argument x points to no device memory",
        "idle: it changes no memory",
        "textured: it takes a cudaTextureObject_t",
        "stateful: it keeps state in .*count",
    ]
    for pattern, text in zip(expected, captured.missed, strict=True):
        assert re.match(pattern, text), text
    assert not captured.cases and capsys.readouterr().err.count("not captured") == len(expected)


def test_the_filter_and_the_programs_own_errors(db):
    x = np.zeros(4, np.float32)
    with goldendb.capture("out", kernels="not binary") as captured:
        step(x, "there is no source", "binary")
        with pytest.raises(ZeroDivisionError):
            launch(STEP, "step", 1, [pointer(x)], HostMemory([x]), lambda: 1 / 0)
        step(x, Source(STEP.text, generated_by="PyCUDA"))
    assert (names(captured), captured.missed) == (["step"], [])
    assert hooks.current() is None


def test_the_command_leaves_a_program_as_it_is(project):
    project.write("site/sitecustomize.py", "import builtins; builtins.customized = True")
    project.write(
        "app.py",
        """
        import json, sys
        print(json.dumps([sys.argv[1:], customized, "numpy" in sys.modules, "boot" in str(sys.path)]))
        sys.exit(int(sys.argv[1]))
        """,
    )

    def capture(*command):
        path = ":".join([str(project.root / "site"), *sys.path])
        process = project.spawn("capture", "-o", "out", "--", *command, stderr=-1, env={"PYTHONPATH": path})
        return *process.communicate(), process.returncode

    output, report, status = capture(sys.executable, "app.py", "7", "-k")
    assert json.loads(output) == [["7", "-k"], True, False, False]
    assert status == 7 and report.startswith("No matching kernel")
    project.write("site/cupy.py", "version = 'that has no RawKernel'")
    output, report, status = capture(sys.executable, "-c", "import cupy; print(cupy.version)")
    assert output == "that has no RawKernel\n" and "cupy: this version cannot be hooked" in report
    project.write("broken.py", "import sys; sys.modules['ml_dtypes'] = None; import cupy; print('ran')")
    output, report, status = capture(sys.executable, "broken.py")
    assert (output, status) == ("ran\n", 2) and "goldendb does not work in this Python" in report
    _, report, status = capture("true")
    assert status == 2 and "no Python that can import goldendb was started" in report
    assert "Try: -- python app.py" in project.cli("capture", "-o", "out", "app.py").output
    assert "cannot read -k" in project.cli("capture", "-o", "out", "-k", "(", "true").output
