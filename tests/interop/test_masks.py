"""A mask is compared, or refused. It is never dropped."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import goldendb
from goldendb.interop.arrays import to_host
from goldendb.model.errors import CaseError
from goldendb.model.masks import split

MASKED = np.ma.masked_array([1, 2, 3], [False, True, False], np.int32)

SUITE = """
    import os
    import numpy as np

    LATER = "LATER" in os.environ

    def masked(last, is_masked):
        return np.ma.masked_array([1.0, last], [False, is_masked])

    def test_mask(golden):
        golden.check(y=masked(0, LATER), tolerance={"atol": 5})

    def test_hidden_value(golden):
        golden.check(y=masked(np.nan if LATER else 7, True), inputs={"x": masked(LATER, True)})

    def test_visible_value(golden):
        golden.check(y=masked(LATER, False))

    def test_input(golden):
        golden.check(y=1, inputs={"x": masked(0, LATER)})

    def test_taken_name(golden):
        golden.check(y=masked(0, True), inputs={"y.mask": 1})

    def test_rounded(golden):
        golden.check(y=[2**60 + 1, 0.5])
"""


def test_check_compares_the_mask_and_not_what_it_hides(project, run_pytest, monkeypatch):
    project.write("test_m.py", SUITE)
    output = run_pytest("--golden-approve")[1]
    assert "names another array" in output
    assert "integers rounded" in output
    monkeypatch.setenv("LATER", "1")
    run_pytest()
    with project.open() as database:
        runs = database.runs(batch="latest")
    assert dict(zip(runs.case, runs.verdict, strict=True)) == {
        "test_m.py::test_mask::y": "diff",
        "test_m.py::test_hidden_value::y": "pass",
        "test_m.py::test_visible_value::y": "diff",
        "test_m.py::test_input::y": "stale",
    }


@pytest.mark.parametrize(
    ("given", "values", "mask"),
    [
        (MASKED.astype(">i4"), [1, 0, 3], [0, 1, 0]),
        (np.ma.masked_array(np.ones(2, ml_dtypes.bfloat16), [1, 0]), [0, 1], [1, 0]),
        (np.ma.masked_array(np.ones(1, "i4,f4"), [(0, 1)]), [(1, 0)], [(0, 1)]),
        (np.ma.masked, 0, 1),
        ([[MASKED], [[4, 5, 6]]], [[[1, 0, 3]], [[4, 5, 6]]], [[[0, 1, 0]], [[0, 0, 0]]]),
        (pd.array([2**60 + 1, None]), [2**60 + 1, 0], [0, 1]),
        (pd.Series([True, None], dtype="boolean"), [1, 0], [0, 1]),
        (pd.DataFrame({"a": pd.array([1, None]), "b": [3, 4]}), [[1, 3], [0, 4]], [[0, 0], [1, 0]]),
    ],
)
def test_a_mask_reaches_the_host(given, values, mask):
    found_values, found_mask = split(to_host(given)[0])
    assert found_values.tolist() == values
    assert found_mask.tolist() == mask


def test_the_masks_of_dasks_chunks_are_kept():
    lazy = pytest.importorskip("dask.array").from_array(MASKED, chunks=2, asarray=False)
    assert to_host(lazy)[0].tolist() == [1, None, 3]


@pytest.mark.parametrize("given", [pd.array([1, 2]), pd.Series([1.0, np.nan]), [np.ones(2), [1, 2]]])
def test_what_has_no_missing_value_stays_plain(given):
    assert type(to_host(given)[0]) is np.ndarray


def test_arrows_nulls_are_refused():
    with pytest.raises(CaseError, match="has nulls"):
        to_host(pytest.importorskip("pyarrow").chunked_array([[1.0, None]]))


def test_a_mask_on_the_gpu_is_refused():
    class Masked:
        @property
        def __cuda_array_interface__(self):
            return {"shape": (0,), "typestr": "<f4", "data": (0, False), "version": 3, "mask": self}

    with pytest.raises(CaseError, match="has a mask on the GPU"):
        to_host(Masked())


def case_with(**arguments):
    arguments = {"y": goldendb.Out(3, "int32"), **arguments}
    return goldendb.Case("__global__ void k(int* y, int* x) {}", "k", grid=1, block=1, args=arguments)


@pytest.mark.parametrize(
    "argument",
    [
        MASKED,
        pd.array([1, None]),
        np.ma.masked_array(np.ones(1, "i4,f4"), [(0, 1)]),
        goldendb.InOut(MASKED),
        goldendb.Out(3, "int32", expect=MASKED),
    ],
)
def test_a_kernels_buffer_refuses_masked_elements(argument):
    with pytest.raises(CaseError, match=r"args\.x.*1 of its elements are masked"):
        case_with(x=argument)


def test_a_kernels_buffer_takes_a_masked_array_that_hides_nothing():
    assert "int32[3]" in repr(case_with(x=np.ma.masked_array(MASKED.data)))


def test_a_references_masked_result_is_an_error(project):
    project.add_scale()
    project.edit("scale.case.toml", "block = [32]", 'block = [32]\nreference = "ref.py:scale"')
    project.write("ref.py", "import numpy as np\ndef scale(x): return {'y': np.ma.masked_less(2 * x + 1, 4)}")
    run = project.run().only
    assert run["verdict"] == "error"
    assert "2 of its elements are masked" in run["reason"]
