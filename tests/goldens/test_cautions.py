"""Every way of approving warns of a golden that tests little."""

import warnings

import numpy as np
import pytest

from goldendb import Case, InOut, Out

SOURCE = "__global__ void k(int n, const float* x, float* y) { for (int i = 0; i < n; ++i) y[i] = x[i]; }"
SMALL = np.float32([0.001, 0.002])


def copying(values, y=None, n=2):
    return Case(
        SOURCE, "k", grid=1, block=1, args={"n": n, "x": np.float32(values), "y": y or Out(2, "float32")}
    )


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (copying([0, -0.0]), "y is all zero"),
        (copying([np.nan, np.nan]), "y is all NaN$"),
        (copying([np.nan, np.inf]), "y is all NaN or infinite"),
        (copying([1, 2], InOut(SMALL), n=0), "the kernel never changed y"),
        (
            copying(SMALL, Out(2, "float32", tolerance={"atol": 0.01})),
            "y would pass even if it held only zeros",
        ),
        (
            copying([1, 2], InOut(np.float32([1.01, 2]), tolerance={"rtol": 0.1})),
            "y would pass even if it held only its initial values",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_weak_golden(db, project, case, message):
    result = db.run(case, backend="cpu")
    assert f"warning: python::k: {message.rstrip('$')}" in project.cli("approve", "--new", "--dry-run").output
    with pytest.warns(UserWarning, match=message):
        result.approve()


def test_every_way_of_approving(db, project):
    result = db.run(copying([0, 0]), backend="cpu")
    for command in (["approve", result.id], ["approve", "--all"], ["approve", "--group", 1], ["review"]):
        assert "y is all zero" in project.cli(*command, input="a\n").output
        db.undo()
    with pytest.warns(UserWarning, match="y is all zero"):
        db.approve(result.id)


def test_a_golden_that_tests_something_gets_no_warning(db):
    with warnings.catch_warnings(action="error"):
        db.run(copying([np.nan, 1], InOut(SMALL, tolerance={"atol": 0.01})), backend="cpu").approve()
    assert len(db.sql("SELECT * FROM goldens")) == 1


def test_run_warns_of_an_output_that_passes_by_being_all_zero(project):
    project.add_scale()
    project.edit("scale.case.toml", 'access = "out"', 'access = "out", tolerance = { atol = 100 }')
    project.run()
    project.cli("approve", "--new")
    assert "all zero" not in project.run().output
    project.edit("scale.cu", "a * x[i] + 1", "0")
    result = project.run("-q")
    assert result.only["verdict"] == "pass"
    assert "y is all zero, and passes only because its tolerance allows that" in result.output
