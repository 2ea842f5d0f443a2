"""What `explore` makes of each kind of edit. The cases are NumPy functions, which need no compiler."""

import contextlib

import pytest
from support import Project

INPUTS = 12
FLOATS = 'x = { dtype = "float32", shape = ["n"], random = { seed = 1, mean = 0, std = 1 } }'
INTEGERS = 'x = { dtype = "int32", shape = ["n"], random = { seed = 1, low = 3, high = 90000 } }'
FLOAT8 = 'x = { dtype = "float8_e5m2", shape = ["n"], random = { seed = 1, mean = 0, std = 1 } }'
LISTED = 'x = { dtype = "int32", data = [1, 2] }'
NARROW = "params.n = { multiple_of = 4 }\nargs.x = { low = -9, high = 9 }"
LONGER = "params.n = [1000]\ncontents = []"
AS_FLOAT8 = "({}).astype(__import__('ml_dtypes').float8_e4m3fn)"
REFERENCE = "def f(x): return x.astype('float64').max()"

# By name: what the golden returns, what today's returns, the argument, and the lines of [explore].
HARMLESS = {
    "reordered": ("x.cumsum()[-1]", "x[::-1].cumsum()[-1]", FLOATS, ""),
    "in_range": ("x + 0", "x.clip(3, 89999)", INTEGERS, ""),
    "contract": ("x.reshape(-1, 2)[:, 0]", "x[::2]", FLOATS, ""),
    "float8_step": (
        AS_FLOAT8.format("x.astype('f') * 1.0625"),
        AS_FLOAT8.format("x.astype('f') * (1.0625 + (np.arange(len(x)) % 16 == 0) / 2**20)"),
        FLOAT8,
        "contents = []",
    ),
    "narrowed": ("x * 2", "x.clip(-9, 9) * (2 + len(x) % 4)", FLOATS, NARROW),
}
BUGS = {
    "nan": ("x.max()", "np.fmax.reduce(x)", FLOATS, 'params.n = false\ncontents = ["nan"]'),
    "huge": ("np.logaddexp(0, x)", "np.log1p(np.exp(x))", FLOATS, 'params.n = false\ncontents = ["huge"]'),
    "ties": ("x.argmax()", "len(x) - 1 - x[::-1].argmax()", FLOATS, "params.n = false"),
    "tail": ("x.sum()", "x[: len(x) // 4 * 4].sum()", FLOATS, ""),
    "range_end": ("x + 0", "x % 89999", INTEGERS, "params.n = false"),
    "declared_size": ("x[-1]", "x[(len(x) - 1) % 2**17]", FLOATS, "params.n = [200_000]\ncontents = []"),
    "float8_out": (AS_FLOAT8.format("x"), AS_FLOAT8.format("x * (1 + (len(x) > 64) / 8)"), FLOATS, LONGER),
    "float8_in": ("x.astype('f')", "x.astype('f') * (1 + (len(x) > 64) / 8)", FLOAT8, LONGER),
    "crash": ("x * 2", "x.reshape(-1, 2).ravel() * 2", FLOATS, ""),
}
UNEXPLORED = {
    "fixed": ("x + 1", "1 + x", LISTED, ""),
    "opted_out": ("x + 1", "1 + x", FLOATS, 'skip = "too slow"'),
    "broken": ("x + 1", "x +", FLOATS, ""),
    "hidden": ("x + 1", "x + 1", FLOATS, ""),
    "misspelt": ("x + 1", "x + 1", FLOATS, ""),
    "all_dropped": ("x.reshape(64)", "x", FLOATS, "contents = []"),
}
CASES = HARMLESS | BUGS | UNEXPLORED


def write(project, name, result, argument=FLOATS, limits="", keys=""):
    project.write(f"{name}.py", f"import numpy as np\ndef f(x): return {result}\n")
    params = "[params]\nn = 64" * ('"n"' in argument)
    project.write(
        f"{name}.case.toml",
        f'source = "{name}.py"\ncall = "f"\n{keys}\n{params}\n[args]\n{argument}\n[explore]\n{limits}\n',
    )


def explore(project, *paths, **options):
    with contextlib.chdir(project.root), project.open() as database:
        return database.explore(*paths, seconds=120, inputs=INPUTS, backend="cpu", jobs=1, **options)


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("explore"), sanitizes=True)
    for name, (old, _, *rest) in CASES.items():
        write(project, name, old, *rest)
    # This golden starts to change its input once a file is there, so every difference would be dropped.
    flag = tmp_path_factory.mktemp("flag") / "flag"
    write(project, "biased", "x * 3")
    write(project, "unsound", f"(x.max(), __import__('os').path.exists('{flag}') and x.fill(7))[0]")
    assert project.run().status == 0
    assert project.cli("approve", "--new").status == 0
    for name, (_, new, *rest) in CASES.items():
        write(project, name, new, *rest)
    write(project, "hidden", "x + 1", keys='backends = ["cuda"]')
    write(project, "misspelt", "x + 1", limits="params.m = false")
    write(project, "unsound", "x.max() + len(x) % 2")
    write(project, "biased", "x * np.float32(3.00001)")
    flag.touch()
    project.write("ref.py", REFERENCE)
    write(project, "referenced", "x[: len(x) // 2 * 2].max(initial=-9)", keys='reference = "ref.py:f"')
    return project


@pytest.fixture(scope="module")
def explored(edited):
    return {case.name.removesuffix(".case.toml"): case for case in explore(edited, ".").cases}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit_is_clean(explored, name):
    assert explored[name].status == "clean", explored[name]
    assert explored[name].against == "the golden"
    assert explored[name].tried == INPUTS


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_that_the_cases_own_input_misses_is_found(explored, name):
    assert explored[name].status == "found", explored[name]
    assert explored[name].input != "the case's own"


def test_a_bias_as_small_as_rounding_is_found_on_the_cases_own_input(explored):
    assert explored["biased"].status == "found"
    assert "a constant factor of 1 + 3.3e-06" in explored["biased"].message


def test_every_written_case_fails(edited, explored):
    runs = edited.run("found").runs
    assert len(runs) == len(BUGS) + 2
    assert {run["verdict"] for run in runs} == {"fail", "crash"}


def test_an_input_is_shrunk_to_the_least_size_with_no_pattern(explored):
    assert explored["tail"].input == "n = 1"


def test_an_input_that_the_golden_cannot_take_is_dropped(explored):
    assert explored["contract"].dropped > 0


def test_without_a_golden_the_reference_decides(explored):
    assert explored["referenced"].status == "found"
    assert "ref.py:f" in explored["referenced"].message


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("fixed", "skip", "no float input"),
        ("opted_out", "skip", "too slow"),
        ("broken", "error", "SyntaxError"),
        ("hidden", "error", "golden"),
        ("misspelt", "error", "explore.params"),
        ("unsound", "error", "on the case's own input, the golden gives fail"),
        ("all_dropped", "error", "every input was dropped"),
    ],
)
def test_a_case_that_is_not_explored_says_why(explored, name, status, reason):
    assert explored[name].status == status
    assert reason in explored[name].message


def test_only_skips_exit_with_2(edited):
    result = edited.cli("explore", "opted_out.case.toml", "--backend", "cpu", "-j", 1)
    assert result.status == 2
    assert "not explored: too slow" in result.output


def test_a_seed_gives_the_same_input_whatever_else_is_explored(edited, explored, tmp_path):
    (again,) = explore(edited, "crash.case.toml", output=tmp_path).cases
    assert again.input == explored["crash"].input
    assert again.file.name == explored["crash"].file.name


@pytest.mark.parametrize("option", ["--seconds", "--inputs"])
def test_an_empty_budget_is_refused(edited, option):
    result = edited.cli("explore", ".", option, 0)
    assert result.status == 2
    assert f"{option[2:]} must be" in result.output
