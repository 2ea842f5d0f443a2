import numpy as np
import pytest
from msgspec.structs import replace
from support import REPOSITORY

from goldendb.compare.golden import input_digests
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.formats.native.writer import write_case
from goldendb.model.blob import Blob
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError
from goldendb.model.inputs import materialize

CORPUS = sorted((REPOSITORY / "corpus").rglob("*.case.toml"))

AWKWARD = """
    source = "src/k.cu"
    options = ['-DTEXT="a b"', "-Iinclude"]
    xfail = "it says \\"no\\""
    block = [2, 1, 3]
    [[launches]]
    entry = "first<2>"
    grid = 1
    arguments = []
    [[launches]]
    entry = "second"
    grid = [1, 2]
    shared_bytes = 64
    [args]
    tenth = { dtype = "float32", value = 0.1 }
    odd = { dtype = "float16", value = [-nan, inf, -0.0, 65504, 6e-8] }
    brain = { dtype = "bfloat16", value = 3.14 }
    big = { dtype = "uint64", value = 18446744073709551615 }
    z = { dtype = "complex64", value = [1, -2] }
    nothing = { null = true }
    inside = { address = "a", offset = 4 }
    A = { dtype = "bool", data = [true, false] }
    "a/../../b" = { dtype = "int8", data = [] }
    packed = { file = "packed.npy" }
    table = { dtype = "pointer", data = [{ address = "A" }, { null = true }] }
    vectors = { dtype = [["id", "int32"], ["v", "float4"]], data = [[1, [1, 2, 3, 4]]] }
    plain = { dtype = [["id", "int32"], ["v", [["x", "float"], ["y", "float"]]]], value = [1, [2, 3]] }
    tight.dtype = { fields = [["n", "int8"], ["p", "pointer"]], offsets = [0, 1], size = 32 }
    tight.value = [3, { address = "a" }]
    view = { dtype = [["n", "int32"], ["p", "pointer"]], value = { n = 3, p = { address = "a", offset = 2 } } }
    [args.a]
    dtype = "bfloat16"
    data = [1, 2, 3]
    access = "inout"
    tolerance = { ulp = 1 }
    expect = [2, 4, 6]
    expect_tolerance = { ulp = 0 }
    [symbols]
    "ns::gain" = { dtype = "float64", value = 2.5 }
    start = { address = "A" }
"""


def read(path, root):
    cases = read_cases(path, ReadContext(root, DeviceInfo("cpu", "x86_64", "", ""), ignore_conditions=True))
    assert isinstance(cases[0], Case), cases[0]
    return cases[0]


def essence(case):
    named = [sorted(items, key=lambda item: item.name) for items in (case.buffers, case.values)]
    rest = replace(case, path="", variant="", kernel=None, buffers=(), values=(), expectations=())
    return case.kernel.hash, named, set(case.expectations), replace(rest, fixed_params={}, tuning=None)


@pytest.fixture
def awkward(project):
    project.write("src/k.cu", '#include "h.cuh"\n// first second')
    project.write("include/h.cuh", "// a header")
    np.save(project.root / "packed.npy", np.array([(1, 2.5)], [("tag", "u1"), ("x", "f8")]))
    return read(project.write("k.case.toml", AWKWARD), project.root)


def test_every_corpus_case_reads_back_the_same(tmp_path):
    assert CORPUS
    for number, path in enumerate(CORPUS):
        case = replace(read(path, REPOSITORY), expectations=())
        written = write_case(case, tmp_path / str(number), "copy")
        assert essence(read(written, tmp_path)) == essence(case), path


def test_awkward_values_read_back_the_same(awkward, tmp_path):
    stored = replace(awkward, buffers=tuple(replace(b, contents=materialize(b)) for b in awkward.buffers))
    again = read(write_case(stored, tmp_path / "out", "copy", "Two\nlines"), tmp_path)
    assert essence(again) == essence(awkward)
    assert input_digests(again) == input_digests(stored)
    assert "value = 0.1 " in (tmp_path / "out/copy.case.toml").read_text()


@pytest.mark.parametrize("path", ["../escape.h", "link/escape.h"])
def test_nothing_is_written_outside_the_folder(awkward, tmp_path, path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    kernel = replace(awkward.kernel, files={**awkward.kernel.files, path: Blob(b"")})
    with pytest.raises(CaseError, match="leads outside"):
        write_case(replace(awkward, kernel=kernel), tmp_path / "out", "copy")
    with pytest.raises(CaseError, match="not the name of a file"):
        write_case(awkward, tmp_path / "out", "../copy")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["link"]


def test_a_value_that_would_change_is_refused(awkward, tmp_path):
    signalling_nan = replace(awkward.values[0], data=bytes.fromhex("0100807f"))
    with pytest.raises(CaseError, match=r"tenth: .*NaN's payload"):
        write_case(replace(awkward, values=(signalling_nan, *awkward.values[1:])), tmp_path / "out", "copy")
