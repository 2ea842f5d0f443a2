"""WMMA and the 8-bit floats, against NumPy and ml_dtypes, on every backend."""

import re

import ml_dtypes
import numpy as np
import pytest
from compilers.host.harness import KERNELS, runner
from numpy.testing import assert_array_equal

from goldendb.model.errors import KernelFault

PRODUCTS = re.findall(r"// entry: (product<.+>)", (KERNELS / "tensor.cu").read_text())
# The type in memory, and a range of whole numbers whose sums no accumulator rounds.
TYPES = {
    "half": (np.float16, -4, 5),
    "nv_bfloat16": (ml_dtypes.bfloat16, -100, 100),
    "signed char": (np.int8, -128, 128),
    "unsigned char": (np.uint8, 0, 256),
    "precision::tf32": (np.float32, -500, 500),
    "double": (np.float64, -(2**20), 2**20),
    "s4": (np.int8, -8, 8),
    "u4": (np.uint8, 0, 16),
    "b1": (np.uint8, 0, 2),
}
SUMS = {"half": np.float16, "float": np.float32, "double": np.float64, "int": np.int32}
FORMATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e8m0": ml_dtypes.float8_e8m0fnu}


@pytest.fixture
def run(backend):
    with np.errstate(all="ignore"):
        yield runner("tensor.cu", backend)


def in_memory(matrix, layout, name):
    dtype, padded = TYPES[name][0], np.zeros((128, 256), np.int64)
    matrix = matrix if layout == "row_major" else matrix.T
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    if name == "b1":
        return np.packbits(padded, bitorder="little")
    return (
        (padded[:, ::2] & 15 | padded[:, 1::2] << 4).astype(np.uint8) if "4" in name else padded.astype(dtype)
    )


@pytest.mark.parametrize("entry", PRODUCTS)
def test_fragments_multiply(run, entry):
    given = entry[len("product<") : -1].split(", ")
    *shape, name, sums, of_a, of_b, saturates = given + ["row_major", "col_major", ""][len(given) - 5 :]
    (m, n, k), random = map(int, shape), np.random.default_rng(1)
    a, b = (random.integers(*TYPES[name][1:], size) for size in ((m, k), (k, n)))
    c = random.integers(-50, 50, (2, 32, 256)) + (2**31 - 260_000 if saturates else 0)
    exact = c[:, :m, :n] + ((a[:, :, None] ^ b).sum(axis=1) if name == "b1" else a @ b)
    expected = np.zeros_like(c)
    expected[:, :n, :m] = (np.minimum(exact, 2**31 - 1) if saturates else 3 * exact + 1).transpose(0, 2, 1)
    c = c.astype(SUMS[sums])
    found = run(entry, 1, 64, in_memory(a, of_a, name), in_memory(b, of_b, name), c, np.zeros_like(c))
    assert_array_equal(found, expected)


def test_an_accumulator_is_laid_out_as_two_tiles_of_ptx(run):
    # The PTX manual's figure for mma.m16n8k16, side by side: (tile, upper or lower half, group, lane, element).
    cells = np.arange(256, dtype=np.float32)
    expected = cells.reshape(2, 8, 2, 4, 2).transpose(1, 3, 2, 0, 4)
    assert_array_equal(run("accumulator_layout", 1, 32, cells, np.zeros_like(cells)), expected.ravel())


def test_tf32_rounds_ties_away_from_zero(run):
    x = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf])
    assert_array_equal(run("to_tf32", 1, 4, x), [1 + 2**-10, -1 - 2**-10, 1, np.inf])


def test_half_a_warp_cannot_load_a_fragment():
    with pytest.raises(KernelFault, match="all 32 lanes"):
        runner("tensor.cu", "cpu")("accumulator_layout", 1, 16, *np.zeros((2, 256), np.float32))


def near_every_tie():
    """Each float with four bits of fraction, which takes in every tie of the formats, and its neighbours."""
    bits = np.arange(0, 2**32, 2**19, np.uint32)[:, None] + np.uint32([0, 1, 2**19 - 1, 2**18])
    return bits.ravel().view(np.float32)


def instance(kernel, name, *more):
    return f"{kernel}<{', '.join([*(f'__nv_fp8{count}_{name}' for count in ('', 'x2', 'x4')), *more])}>"


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_floats_narrow_as_ml_dtypes_does(run, name):
    x, dtype = near_every_tie(), FORMATS[name]
    most = np.float32(ml_dtypes.finfo(dtype).max)
    through = [x] * 4 + [x.astype(t).astype(np.float32) for t in (np.float16, ml_dtypes.bfloat16)]
    expected = np.column_stack([*(np.clip(v, -most, most) for v in through), x]).astype(dtype)
    entry = instance("narrowed", name, f"__NV_{name.upper()}")
    found = run(entry, x.size // 256, 256, x, np.zeros((x.size, 7), np.uint8))
    is_nan = np.isnan(expected.astype(np.float32))
    assert_array_equal(np.isnan(found.view(dtype).astype(np.float32)), is_nan)
    assert_array_equal(found[~is_nan], expected.view(np.uint8)[~is_nan])


@pytest.mark.parametrize("name", FORMATS)
def test_every_code_widens_as_ml_dtypes_does(run, name):
    codes = np.arange(256, dtype=np.uint8)
    x = codes.view(FORMATS[name]).astype(np.float32)
    whole = np.trunc(np.clip(np.nan_to_num(x), -128, 127))
    found = run(instance("widened", name), 1, 256, codes, np.zeros((256, 6), np.float32))
    assert_array_equal(found, np.column_stack([x, x, x, x, x.astype(np.float16), whole]))


def test_scales_round_up_or_towards_zero(run):
    x = near_every_tie()
    powers = np.arange(255, dtype=np.uint8).view(FORMATS["e8m0"]).astype(np.float32)
    up, down = np.searchsorted(powers, abs(x)), np.searchsorted(powers, abs(x), "right") - 1
    expected = np.column_stack([np.minimum(up, 254), up, np.where(np.isinf(x), 255, np.maximum(down, 0))])
    expected[np.isnan(x)] = 255
    assert_array_equal(run("scales", x.size // 256, 256, x, np.zeros((x.size, 3), np.uint8)), expected)
