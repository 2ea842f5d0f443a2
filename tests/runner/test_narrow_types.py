"""Floats of eight and four bits, and integers of four, from a case file to a verdict."""

import ml_dtypes
import numpy as np
import pytest

from goldendb.compare.numbers import is_zero, mismatches, ulp_distance
from goldendb.formats.native import npy
from goldendb.formats.native.arguments import ArgumentReader
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import ArgumentTable
from goldendb.interop.arrays import to_host
from goldendb.model.casting import as_output, cast
from goldendb.model.dtypes import NARROW, view
from goldendb.model.errors import CaseError
from goldendb.model.inputs import materialize
from goldendb.model.tolerance import Tolerance

# One build serves every case: it copies `count` bytes, and adds `step` to the first.
SOURCE = """
    #include <cuda_fp8.h>
    __global__ void copy(const unsigned char* x, unsigned char* y, const __nv_fp8x2_e4m3*, int count, int keep, int step) {
      for (int i = 0; i < count; ++i) y[i] = (y[i] & keep) | ((x[i % 2] + (i ? 0 : step)) & ~keep);
    }
"""
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def write(project, name, x, y, count=2, keep=0, step=0, other="float8_e4m3fn"):
    project.write("copy.cu", SOURCE)
    project.write(
        f"{name}.case.toml",
        f"""
        source = "copy.cu"
        entry = "copy"
        grid = [1]
        block = [1]
        [args]
        x = {{ {x} }}
        y = {{ access = "out", {y} }}
        other = {{ dtype = "{other}", data = [1, 2] }}
        count = {{ dtype = "int32", value = {count} }}
        keep = {{ dtype = "int32", value = {keep} }}
        step = {{ dtype = "int32", value = {step} }}
        """,
    )


def test_their_bits_are_the_standards_and_every_check_counts_numbers(project, backend):
    project.backend = backend
    codes = {
        "float8_e4m3fn": ([0x7E, 0x81], [448, -(2**-9)]),
        "float8_e5m2": ([0x7B, 0xBC], [57344, -1]),
        "float8_e8m0fnu": ([127, 129], [1, 4]),
        "float4_e2m1fn": ([0xF1, 0xA5], [0.5, -6, 3, -1]),  # the last two are the poisons
        "packed_int4": ([0x87, 0x0F], [7, -8, -1]),
        "packed_uint4": ([0x87, 0x1F], [7, 8, 15, 1]),
    }
    for dtype, (bits, values) in codes.items():
        given, expected = f'dtype = "{dtype}", data = {values}', f'dtype = "{dtype}", expect = {values}'
        write(project, f"in-{dtype}", given, f'dtype = "uint8", expect = {bits}')
        write(project, f"out-{dtype}", f'dtype = "uint8", data = {bits}', expected)
    x, y = 'dtype = "float4_e2m1fn", data = [1, 2, 3, 4]', 'dtype = "float4_e2m1fn", shape = [2, 2]'
    write(project, "half", x, y, keep=0xF0)
    write(project, "past", x, y, count=3)
    write(project, "near", x, y + ", expect = [1, 2, 3, 4], tolerance = { ulp = 1 }", step=1)
    write(project, "far", x, y + ", expect = [1, 2, 3, 4], tolerance = { ulp = 1 }", step=2)
    write(project, "kind", x, y, other="float8_e5m2")
    result = project.run("--no-timing")
    reasons = {run["case"].partition(".")[0]: run["reason"] for run in result.runs if run["verdict"] != "new"}
    expected = {
        "half": "y: 2 of 4 elements were never written, first y[0, 1]",
        "past": "y: written past its end, first at index 4; it has 4 elements",
        "far": "1 of 4 elements differ, first y[0, 0] = 2.0 (expected 1.0)",
        "kind": "is a pointer to float8_e4m3fn, but this buffer is float8_e5m2[2]",
    }
    assert reasons.keys() == expected.keys(), result.output
    assert all(expected[name] in reason for name, reason in reasons.items()), result.output
    # A reproduction goes through .npy files, which cannot name these types.
    for name in ("in-float8_e5m2", "in-packed_int4", "out-float4_e2m1fn"):
        assert project.cli("repro", result[name]["id"], "-o", f"again/{name}").status == 0
    assert [(r["verdict"], r["expectation"]) for r in project.run("again", "--no-timing").runs] == [
        ("new", "met")
    ] * 3


def test_float4_is_packed_as_nvidias_headers_pack_it(project, gpu):
    source = "__global__ void k(const float2* x, __nv_fp4x2_e2m1* y) { y[threadIdx.x] = __nv_fp4x2_e2m1(x[threadIdx.x]); }"
    project.write("k.cu", f"#include <cuda_fp4.h>\n{source}")
    x, y = f'dtype = "float32", data = {E2M1}', f'dtype = "float4_e2m1fn", access = "out", expect = {E2M1}'
    project.write(
        "k.case.toml", f'source = "k.cu"\nentry = "k"\ngrid = 1\nblock = 4\n[args]\nx = {{{x}}}\ny = {{{y}}}'
    )
    result = project.run("--backend", gpu)
    assert (result.only["verdict"], result.only["expectation"]) == ("new", "met"), result.output


@pytest.mark.parametrize("name", NARROW)
def test_a_step_is_the_next_value_of_the_type(name):
    numbers = np.arange(256 if "float8" in name else 16, dtype=np.uint8).view(NARROW[name])
    first, second = (side.reshape(-1) for side in np.meshgrid(numbers, numbers))
    old, new = first.astype(float), second.astype(float)
    ladder, finite = np.unique(old[np.isfinite(old)]), np.isfinite(old) & np.isfinite(new)
    steps = np.abs(np.searchsorted(ladder, old) - np.searchsorted(ladder, new))
    assert np.array_equal(ulp_distance(first, second)[finite], steps[finite])
    alike = (finite & (steps <= 2)) | (old == new) | (np.isnan(old) & np.isnan(new))
    found = np.concatenate(list(mismatches(first, second, Tolerance(ulp=2))))
    assert np.array_equal(found, np.flatnonzero(~alike))
    assert np.array_equal(is_zero(first), old == (2.0**-127 if "e8m0" in name else 0))


def contents(folder, dtype, **keys):
    buffer = ArgumentReader(NO_PARAMS, folder).buffer("x", ArgumentTable(dtype, **keys)).buffer
    return view(materialize(buffer).data.data, buffer.dtype, buffer.shape).astype(float)


def test_generated_numbers_stay_within_the_type(tmp_path):
    def drawn(dtype, **keys):
        return set(contents(tmp_path, dtype, shape=4000, random={"seed": 1, **keys}))

    assert drawn("float4_e2m1fn", low=0, high=6) == set(E2M1[:-1])
    assert drawn("packed_int4") == set(range(-8, 8)) and drawn("packed_uint4") == set(range(16))
    assert drawn("float8_e8m0fnu", low=0.3, high=4) == {0.5, 1, 2}
    assert min(drawn("float8_e8m0fnu", distribution="integer")) >= 1
    assert max(drawn("float8_e4m3fn", low=0, high=1)) == 0.9375
    wide = drawn("float8_e4m3fn", std=1000)
    assert np.isfinite(list(wide)).all() and (min(wide), max(wide)) == (-448, 448)
    assert contents(tmp_path, "float8_e4m3fn", shape=1000, arange=True)[-1] == 448
    np.save(tmp_path / "x.npy", np.array([1.5, -2], ml_dtypes.float8_e5m2))
    assert contents(tmp_path, "float8_e5m2", file="x.npy").tolist() == [1.5, -2]
    assert npy.load(tmp_path / "x.npy").itemsize == 1
    for dtype, keys, message in [
        ("float8_e4m3fn", {"shape": 1, "random": {"seed": 1, "high": 500}}, "only numbers from -448 to 448"),
        (
            "float4_e2m1fn",
            {"shape": 1, "random": {"seed": 1, "low": 4.5, "high": 6}},
            "has no value that is at least",
        ),
        ("float8_e4m3fn", {"data": [float("inf")]}, "inf does not fit"),
        ("packed_int4", {"data": [8]}, "runs from -8 to 7"),
        (None, {"file": "x.npy"}, "add a dtype"),
        ([["q", "packed_int4", 8]], {"shape": 1, "fill": 0}, "a struct cannot hold packed_int4"),
    ]:
        with pytest.raises(CaseError, match=message):
            contents(tmp_path, dtype, **keys)


def test_values_that_would_change_or_be_misread_are_refused():
    for values, dtype, message in [
        ([500.0], "float8_e4m3fn", "500 does not fit"),
        ([7.5], "float4_e2m1fn", "7.5 does not fit"),
        ([np.nan], "float4_e2m1fn", "nan does not fit"),
        ([0.0], "float8_e8m0fnu", "0 does not fit"),
        ([-1], "packed_uint4", "-1 does not fit"),
        (np.uint8([56]), "float8_e4m3fn", "numbers or their bits"),
        (np.uint8([0x21]).view(ml_dtypes.float4_e2m1fn), "float4_e2m1fn", "this has two"),
    ]:
        with pytest.raises(CaseError, match=message):
            cast(values, dtype, (1,))


def test_tensors_of_pytorch():
    torch = pytest.importorskip("torch")
    for name in ("float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"):
        array = to_host(torch.tensor([[0.5, 1], [2, 8]]).to(getattr(torch, name)).T)[0]
        assert (array.dtype.name, array.astype(float).tolist()) == (name, [[0.5, 2], [1, 8]])
    pairs = torch.tensor([[0xF1], [0x25]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert to_host(pairs)[0].astype(float).tolist() == [[0.5, -6], [3, 1]]
    # As a reference returns them.
    assert cast(pairs, "float4_e2m1fn", (4,)) == bytes([1, 15, 5, 2])
    assert cast(torch.tensor([448.0]).to(torch.float8_e4m3fn), "float8_e4m3fn", (1,)) == b"\x7e"
    assert as_output("y", torch.ones(2, dtype=torch.bfloat16)).data.data == b"\x80\x3f" * 2
