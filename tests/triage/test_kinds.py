import re
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import Project

from goldendb.compare.outputs import compare
from goldendb.model.blob import Blob, LazyBlob
from goldendb.model.dtypes import Field, Record
from goldendb.model.outcome import Output
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.report.pictures import pictures
from goldendb.triage.diagnosis import Pair
from goldendb.triage.kinds import classify

# In the order of the kernel's cases: the bug, its kind, and what is said of it.
BUGS = [
    ("relu", "signed-zeros", "signed zeros only"),
    ("attenuate", "subnormals", "subnormals flushed to zero"),
    ("third", "rounding", "rounding within 1 ULP"),
    ("window_sum", "rounding", "rounding within .*, which near zero is up to .* ULP"),
    ("softplus", "nan-or-inf", r"\d+ new infinities"),
    ("magnitude", "nan-or-inf", r"\d+ new NaN"),
    ("by_whole_tiles", "tail", "only the last 64 elements"),
    ("row_above", "row", "only row 0"),
    ("next_in_warp", "stride", "only lane 31 of every 32"),
    ("by_fours", "stride", "only where index % 4 is 3"),
    ("transposed", "reordered", "the same values reordered"),
    ("mean_of_four", "factor", "a constant factor of 0.8"),
    ("kelvin", "offset", r"a constant offset of -0.1(5|499\d*)"),
    ("halved", "all-zero", "all zero"),
    ("wave", "general", "no simple pattern"),
]
CASE = f"""
    source = "bugs.cu"
    entry = "bugs"
    grid = [15]
    block = [64]
    slowdown_percent = 1e6
    [params]
    which = {list(range(len(BUGS)))}
    [args]
    which = {{ dtype = "int32", value = "which" }}
    x = {{ dtype = "float32", shape = [24, 40], random = {{ seed = 7, low = -1, high = 1 }} }}
    y = {{ dtype = "float32", shape = [24, 40], access = "out" }}
"""


def test_each_bug_of_a_real_kernel_gets_its_kind(tmp_path, backend):
    project = Project(tmp_path, backend)
    project.write("bugs.cu", (Path(__file__).parent / "kernels/bugs.cu").read_text())
    project.write("bugs.case.toml", CASE)
    project.run()
    project.cli("approve", "--new")
    project.edit("bugs.cu", "kBuggy = false", "kBuggy = true")
    project.run()
    with project.open() as database:
        found = database.triage().set_index("case")
    rows = {bug[0]: found.loc[f"bugs.case.toml[which={which}]"] for which, bug in enumerate(BUGS)}
    assert {name: row.kind for name, row in rows.items()} == {name: kind for name, kind, _ in BUGS}
    for name, _, phrase in BUGS:
        assert re.fullmatch(f"y: {phrase}", rows[name].detail)
    assert (rows["softplus"].group, rows["relu"].group) == (1, found.group.max())
    assert found.suggestion.notna().sum() == 4
    harmless = found[found.suggestion.notna()].group.nunique()
    assert project.cli("triage").output.count("the same change came with worse results") == harmless
    project.cli("report", "--html", "page.html")
    assert (tmp_path / "page.html").read_text().count("the same change came with worse results") == harmless
    assert (
        "came with worse results" in project.cli("review", "--group", found.group.max(), input="q\n").output
    )

    project.edit("bugs.case.toml", 'access = "out"', f'access = "out", {rows["window_sum"].suggestion}')
    assert project.run("-k", "which=3").only["verdict"] == "pass"


def output(array, dtype=None):
    return Output("y", dtype or array.dtype.name, array.shape, Blob(array.tobytes()))


def kind_of(expected, actual, tolerance=EXACT):
    return classify(output(expected), output(actual), tolerance)


def changed(array, where):
    result = array.copy()
    result[where] = np.random.default_rng(2).uniform(5, 9, result[where].shape)
    return result


def stepped(array, where, steps):
    result = array.copy()
    result.view(f"i{array.itemsize}")[where] += steps
    return result


TOO_FEW = "in too few values to tell rounding from a systematic error"
VALUES = np.random.default_rng(1).uniform(1, 2, (32, 64)).astype(np.float32)
FLAT, CUBE = VALUES.ravel(), VALUES.reshape(1, 8, 64, 4)
HALVES = FLAT.astype(np.float16)


@pytest.mark.parametrize(
    ("expected", "actual", "phrase"),
    [
        (VALUES, changed(VALUES, np.s_[:, 5]), "only column 5"),
        (VALUES, changed(VALUES, np.s_[:, -3:]), "only the last 3 elements of each row"),
        (VALUES, changed(VALUES, np.s_[-1]), "only row 31"),
        (CUBE, changed(CUBE, np.s_[:, 3]), "only the slice [0, 3, :, :]"),
        (CUBE, changed(CUBE, np.s_[..., 1]), "only index 1 of the last axis"),
        (FLAT, changed(FLAT, np.arange(2048) % 32 >= 16), "only lanes 16 to 31 of every 32"),
        (FLAT, changed(FLAT, np.s_[2::7]), "only where index % 7 is 2"),
        (FLAT, changed(FLAT, np.s_[-1:]), "only the last element"),
        (FLAT, changed(FLAT, [10, 20, 30]), "no simple pattern"),
        (FLAT, changed(FLAT, np.s_[:100]), "no simple pattern"),
        (
            FLAT,
            np.where(np.arange(2048) < 2040, FLAT, np.nan).astype("f4"),
            "8 new NaN, only the last 8 elements",
        ),
        (FLAT, np.where(np.arange(2048) < 2040, FLAT, 2 * FLAT), "only the last 8 elements"),
        (FLAT, -FLAT, "a constant factor of -1"),
        (FLAT, FLAT * np.float32(1.001), "a constant factor of 1.001"),
        (FLAT, FLAT * np.float32(1 - 2**-18), "a constant factor of 1 - 3.8e-06"),
        (FLAT + 1000, FLAT + 1001, "a constant offset of +1"),
        (np.arange(9), np.arange(9) + 1, "a constant offset of +1"),
        (np.arange(9), np.arange(9) * 4, "a constant factor of 4"),
        (np.arange(9) + 2**62, np.arange(9) % 2 + np.arange(9) + 2**62, "only where index % 2 is 1"),
        (np.float32([1e30, 1, 1, 1]), np.float32([1e30, 2, 1, 1]), "no simple pattern"),
        (np.float32([np.nan, 1, 2, 3]), np.float32([5, 1, 2, 3]), "no simple pattern"),
        (np.float32([0, 1]), np.float32([1e-40, 1]), "subnormals no longer flushed to zero"),
        (np.array([True, False]), np.array([False, False]), "all zero"),
        (np.float32([0, 0.5]), np.float32([0, 1.5]), "only the last element"),
        (np.array(3.0), np.array(4.0), "no simple pattern"),
        (np.complex64([1 + 1j, 2 + 3j]), np.complex64([1 - 1j, 2 - 3j]), "a constant factor of -1"),
        (HALVES, stepped(HALVES, 5, 1), "rounding within 1 ULP"),
        (HALVES, stepped(HALVES, [5, 70], [6, -6]), f"a shift within 6 ULP, {TOO_FEW}"),
        (*np.array([[1, 2], [1 + 2**-7, 2]], ml_dtypes.bfloat16), f"a shift within 1 ULP, {TOO_FEW}"),
        (FLAT, stepped(FLAT, [5, 70], [90, -90]), f"a shift within 90 ULP, {TOO_FEW}"),
        (FLAT, stepped(FLAT, np.s_[-20:], [90, -90] * 10), "only the last 20 elements, within 90 ULP"),
        (FLAT, stepped(FLAT, np.s_[-2:], [1, -1]), "rounding within 1 ULP, only the last 2 elements"),
        (np.float16([1e-5, 1]), np.float16([0, 1]), "subnormals flushed to zero"),
        (np.float16([1e-5, 2e-5]), np.float16([0, 0]), "all zero"),
        (np.float16([1e-5, 2e-5]), np.float16([1e-5, 0]), "only the last element"),
    ],
)
def test_patterns_and_near_misses(expected, actual, phrase):
    assert kind_of(expected, actual).phrase == phrase


def test_scattered_errors_show_no_pattern():
    generator = np.random.default_rng(3)
    for share in (0.002, 0.02, 0.3, 0.9, 0.99) * 10:
        where = generator.random(2048) < share
        assert not where.any() or kind_of(FLAT, changed(FLAT, where)).name == "general"


def test_the_suggested_tolerance_holds_and_a_smaller_one_does_not():
    moved = (FLAT.view(np.int32) + np.arange(2048, dtype=np.int32) % 6).view(np.float32)
    assert kind_of(FLAT, moved).tolerance == Tolerance(ulp=5)
    assert kind_of(FLAT, moved, Tolerance(ulp=5)) is None

    cancelled, before = moved.copy(), FLAT.copy()
    before[0], cancelled[0] = 1e-9, 1.243e-7
    assert kind_of(before, cancelled).tolerance == Tolerance(ulp=5, atol=1.3e-7)
    assert compare(output(before), output(cancelled), Tolerance(ulp=5, atol=1.3e-7)) is None
    assert compare(output(before), output(cancelled), Tolerance(ulp=5, atol=1.2e-7))


def test_no_tolerance_is_suggested_where_none_can_hold():
    assert kind_of(np.float32([1, 2]), np.float32([1, np.inf])).tolerance is None
    record = Record((Field("mass", "float32", 0), Field("id", "int32", 4)), 8)
    old, new = (np.array([(1.0, n)], [("mass", "f4"), ("id", "i4")]) for n in (1, 2))
    assert classify(output(old, record), output(new, record), EXACT).tolerance is None


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: x * 2, "factor"),
        (lambda x: x[::-1], "reordered"),
        (lambda x: np.nextafter(x, 9), "rounding"),
    ],
)
def test_naming_and_drawing_a_stored_difference_takes_under_three_buffers(change, kind):
    values = np.random.default_rng(0).random(4 << 20, np.float32) + 1

    def stored(array):
        blob = Blob(np.ascontiguousarray(array).view(np.uint8))
        return Output("y", "float32", array.shape, LazyBlob(blob.digest, blob.size, blob.chunks))

    old, new = stored(values), stored(change(values))
    tracemalloc.start()
    try:
        assert classify(old, new, EXACT).name == kind
        assert pictures(Pair("golden", old, new, EXACT, False))[0]["size"] == len(values)
        assert tracemalloc.get_traced_memory()[1] < 3 * values.nbytes
    finally:
        tracemalloc.stop()
