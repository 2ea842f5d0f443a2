"""Reading case files, which needs no compiler."""

import shutil

import numpy as np
import pytest

from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import to_numpy, view
from goldendb.runner.read_ahead import read_files

CPU = DeviceInfo("cpu", "x86_64", "", "")
X = 'x = { dtype = "float32", shape = ["n"], arange = true }'


@pytest.fixture
def scale(project):
    project.add_scale()
    return project


def read(project, name="scale.case.toml", **options):
    return read_cases(project.root / name, ReadContext(project.root, CPU, **options))


def buffer_x(project, text):
    project.edit("scale.case.toml", X, f"x = {{ {text} }}")
    (case,) = read(project)
    assert not hasattr(case, "reason"), case.reason
    x = case.buffer("x")
    return view(x.contents.data.data, x.dtype, x.shape)


def test_variants_are_named_by_their_varying_params_sorted(scale):
    scale.edit(
        "scale.case.toml",
        "n = 40",
        'n = [1, 2]\nfixed = 3\n[[variants]]\nz = "a"\n[[variants]]\nz = "b"\nn = 9\nb = true',
    )
    assert [case.variant for case in read(scale)] == ["n=1,z=a", "n=2,z=a", "b=true,n=9,z=b"]


def test_arithmetic_and_insertion(scale):
    scale.edit(
        "scale.case.toml",
        '["cdiv(n, 32)"]',
        '["2 ** 3 + n % 7", "max(1, n // 6)", "n / 4"]\noptions = ["-DN=${n * 2}"]',
    )
    (case,) = read(scale)
    assert (case.launches[0].grid, case.kernel.options) == ((13, 6, 10), ("-DN=80",))


def test_structs_are_laid_out_as_in_c(scale):
    fields = '[["c", "int8"], ["d", "float64"], ["v", "int16", 3], ["f", "float4"]]'
    x = buffer_x(scale, f"dtype = {fields}, data = [{{ c = 1, d = 2, v = [3, 4, 5], f = [6, 7, 8, 9] }}]")
    assert ([x.dtype.fields[name][1] for name in "cdvf"], x.itemsize) == ([0, 8, 16, 32], 48)
    assert (x["v"].tolist(), x["f"]["w"].tolist()) == ([[3, 4, 5]], [9])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('dtype = "int16", data = [[1, 2], [3, "n"]]', [[1, 2], [3, 40]]),
        ('dtype = "int16", shape = [2, 2], data = [1, 2, 3, 4]', [[1, 2], [3, 4]]),
        ('dtype = "complex64", data = [[1, 2], [3, 4]]', [1 + 2j, 3 + 4j]),
        ('dtype = "complex64", shape = [2], data = [1, 2]', [1, 2]),
        ('dtype = "uint64", data = [0xFFFFFFFFFFFFFFFF]', [2**64 - 1]),
        ('dtype = "float16", data = [inf, 65504]', [np.inf, 65504]),
        ('dtype = "bool", data = [true, false]', [True, False]),
        ('dtype = [["a", "int8"], ["b", "int8"]], data = [[1, 2], [3, 4]]', [(1, 2), (3, 4)]),
        (
            'dtype = [["a", "int8"], ["b", "int8"]], data = [{ a = 1, b = 2 }, { b = 4, a = 3 }]',
            [(1, 2), (3, 4)],
        ),
    ],
)
def test_literal_data(scale, text, expected):
    assert buffer_x(scale, text).tolist() == expected


@pytest.mark.parametrize("saved", [np.float64, ">f4"])
def test_a_file_is_read_in_any_byte_and_memory_order(scale, saved):
    np.save(scale.root / "x.npy", np.asfortranarray([[1, 2, 3], [4, 5, 6]], saved))
    x = buffer_x(scale, 'dtype = "float32", file = "x.npy"')
    assert (x.dtype, x.tolist()) == (to_numpy("float32"), [[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("block =", "blok =", "unknown key 'blok'. Did you mean 'block'?"),
        ("arange", "arrange", "args.x: unknown key 'arrange'. Did you mean 'arange'?"),
        ('"int32"', '"in32"', "args.n.dtype: unknown dtype 'in32'. Did you mean 'int32'?"),
        ('"out"', '"output"', "args.y.access: unknown access 'output'. Did you mean 'out'?"),
        ('"scale"', '"scal3"', "entry: unknown kernel 'scal3'. Did you mean 'scale'?"),
        (
            "scale.cu",
            "scales.cu",
            "source: there is no file 'scales.cu' (paths are relative to the case file's folder). Did you mean 'scale.cu'?",
        ),
        ('source = "scale.cu"', "", "add the key `source`"),
        ("block = [32]", "block = [32, 64]", "block: it has 2048 threads"),
        ("block = [32]", "block = 0", "block: must be at least 1"),
        ("block = [32]", "block = {}", "block: expected"),
        ("block = [32]", "block = [32", "not valid TOML"),
        ("block = [32]", "format = 2", "Upgrade goldendb"),
        ("cdiv(n, 32)", "n / 32", "grid: expected a whole number, got 1.25. Divide with // or cdiv"),
        ("cdiv(n, 32)", "ceil(n)", "unknown function 'ceil'"),
        ("cdiv(n, 32)", "m", "grid: unknown param 'm'"),
        ("cdiv(n, 32)", "n // 0", "grid: cannot evaluate"),
        ("cdiv(n, 32)", "n.real", "cannot read 'n.real' as arithmetic"),
        ("cdiv(n, 32)", "9 ** 9 ** 9", "too large"),
        ("cdiv(n, 32)", "1+" * 200 + "1", "the limit is 256"),
        (
            '["n"], arange',
            '["n * 225000000"], arange',
            "args.x: it takes 36,000,000,000 bytes; the limit is 32 GiB",
        ),
        ("n = 40", "".join(f"p{i} = [1, 2, 3, 4]\n" for i in range(20)), "the limit is 4,096"),
        ("n = 40", "n = [40, 40]", "listed twice"),
        ('value = "n"', "value = 2147483648", "args.n.value: 2147483648 does not fit int32"),
        ("value = 2", "value = 1e39", "does not fit float32"),
        ("arange = true", "data = [1, 2]", "args.x.data: it lists 2 values, but the shape [40] holds 40"),
        ("arange = true", "arange = true, fill = 1", "Keep one"),
        (", arange = true", "", "args.x: give it a value, or contents"),
        ("arange = true", "arange = true, tolerance = { ulp = 1 }", "'tolerance' is for outputs"),
        ("arange = true", "random = { low = 1 }", "args.x.random: add the key `seed`"),
        ("arange = true", "random = { seed = 1, low = 2 }", "must be less than high"),
        ("arange = true", 'file = "scale.cu"', "args.x.file: scale.cu is not a numeric array"),
        ('"out"', '"out", fill = 0', "an `out` buffer has no contents"),
        (
            '"out"',
            '"out", tolerance = { ulps = 1 }',
            "args.y.tolerance: unknown key 'ulps'. Did you mean 'ulp'?",
        ),
        ('"out"', '"scratch"', "nothing would be compared"),
        ("block = [32]", 'block = 32\noptions = ["-O3 -DB=5"]', "contains several options"),
        ("n = 40", 'n = 40\nreference = "ref.py:f"', "params.reference: nothing uses this param"),
        ('"out"', '"out", tolerance = 1e-5', "Write it as { atol = 1e-5 }"),
        (X, 'x = { address = "z" }', "args.x: unknown buffer 'z'"),
        ("block = [32]", 'block = 32\nbackends = ["gpu"]', "backends: unknown backend 'gpu'"),
    ],
)
def test_a_mistake_names_its_key_and_remedy(scale, old, new, message):
    scale.edit("scale.case.toml", old, new)
    (case,) = read(scale)
    assert (case.verdict, message in case.reason) == ("error", True), case.reason


def test_a_pickle_is_never_loaded(scale):
    np.save(scale.root / "x.npy", np.array([{}], object))
    scale.edit("scale.case.toml", "arange = true", 'file = "x.npy"')
    assert "is not a numeric array" in read(scale)[0].reason


def test_backends_restrict_a_case_unless_conditions_are_ignored(scale):
    scale.edit("scale.case.toml", "[params]", 'backends = ["cuda"]\n[params]')
    assert read(scale)[0].verdict == "skip"
    assert read(scale, ignore_conditions=True)[0].launches


def test_the_hash_follows_includes_but_not_place_line_ends_or_bom(project):
    project.add_scale()
    project.edit("scale.cu", "__global__", '#include <deep.h>\n#include "named.h"\n__global__')
    project.edit("scale.case.toml", "[params]", 'options = ["-I", "inc"]\n[params]')
    project.write("inc/deep.h", '#include "../other/deeper.h"')
    project.write("other/deeper.h", "// one\n")
    project.write("named.h", "// one\n")
    (original,) = read(project)

    moved = shutil.copytree(project.root, project.root / "thé copy")
    for path in (path for path in moved.rglob("*") if path.is_file()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read(project, "thé copy/scale.case.toml")[0].kernel.hash == original.kernel.hash

    hashes = {original.kernel.hash}
    for header in ("other/deeper.h", "named.h"):
        project.edit(header, "one", "two")
        hashes.add(read(project)[0].kernel.hash)
    assert len(hashes) == 3


def test_many_files_are_read_ahead_in_order(scale):
    text = (scale.root / "scale.case.toml").read_text()
    paths = [scale.write(f"{n}.case.toml", text.replace("n = 40", f"n = {n}")) for n in range(1, 251)]
    readings = read_files(paths, [ReadContext(scale.root, CPU)], jobs=8)
    assert [case.buffer("x").shape for ((case,),) in readings] == [(n,) for n in range(1, 251)]
