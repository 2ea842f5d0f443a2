"""`same_across`: tuning variants must agree, however the cases are selected."""

import re

import pytest
from fixtures.samples import make_run

from goldendb.runner.tuning import sharing_bytes

# What a variant adds comes from its arguments, so that one build serves them all.
KERNEL = "__global__ void k(float* y, float n, float error) { y[threadIdx.x] = n * threadIdx.x + error; }"
CASE = """
    source = "k.cu"
    entry = "k"
    grid = [1]
    block = [8]
    same_across = ["TILE"]
    [params]
    n = {n}
    TILE = [16, 32, 64]
    [args]
    y = {{ dtype = "float32", shape = [8], access = "out"{more} }}
    n = {{ dtype = "float32", value = "n" }}
    error = {{ dtype = "float32", value = "{error}" }}
"""


@pytest.fixture
def tuned(project):
    project.write("k.cu", KERNEL)

    def write(error, n=1, more=""):
        project.write("k.case.toml", CASE.format(error=error, n=n, more=more))

    return write


def failing(result):
    return {re.search(r"\[(.*)\]", run["case"])[1] for run in result.runs if run["verdict"] == "fail"}


def test_the_odd_one_is_named_in_each_group_and_the_rest_are_ranked(project, tuned):
    tuned("(n - 1) * (TILE // 64)", n=[1, 2])
    result = project.run()
    assert (result.status, failing(result)) == (1, {"TILE=64,n=2"})
    assert "it disagrees with the majority: 2 of 3 variants agree with [TILE=16,n=2]" in result.output
    assert "first y[0] = 1.0 ([TILE=16,n=2] has 0.0)" in result.output
    seconds = {run["case"].removeprefix("k.case.toml"): run["seconds"] for run in result.runs}
    listed = re.findall(r"^  (\[TILE=\d+,n=1\]) ", result.output, re.M)
    assert len(listed) == 3 and listed == sorted(listed, key=seconds.get)


def test_without_a_majority_all_fail_and_a_tolerance_does_not_add_up(project, tuned):
    for error, more, expected in [
        ("TILE", "", {"TILE=16", "TILE=32", "TILE=64"}),
        ("TILE", ", tolerance = { atol = 48 }", set()),
        ("TILE", ", tolerance = { atol = 32 }", {"TILE=16", "TILE=64"}),
        # The two that agree miss the expectation, and so cannot outvote the one that meets it.
        ("1 - TILE // 64", ", expect = [0, 1, 2, 3, 4, 5, 6, 7]", {"TILE=16", "TILE=32"}),
    ]:
        tuned(error, more=more)
        assert failing(project.run("--no-timing")) == expected, (error, more)


def test_no_selection_hides_the_odd_one(project, tuned):
    tuned("TILE // 64")
    shards = [project.cli("run", ".", "--no-timing", "--shard", f"{i}/2").output for i in (1, 2)]
    assert sorted("3 runs: 2 new, 1 fail" in output for output in shards) == [False, True]
    assert (
        failing(again := project.run("--no-timing", "--last-failed")) == {"TILE=64"} and len(again.runs) == 3
    )
    for selection in ([".", "-k", "TILE=64"], ["k.case.toml[TILE=64]"]):
        alone = project.cli("run", *selection, "--no-timing", "-q")
        assert alone.status == 0 and "did not compare it with the variants that were not" in alone.output
    assert failing(project.run("--no-timing", "--last-failed")) == {"TILE=64"}


def test_a_key_that_would_compare_nothing_says_so(project, tuned):
    tuned("0")
    project.edit("k.case.toml", '["TILE"]', '["n"]')
    assert project.run("--no-timing", "-q").output.count("no other case that differs only in n") == 3
    project.edit("k.case.toml", '["n"]', '["TIL"]')
    assert "same_across: unknown param 'TIL'. Did you mean 'TILE'?" in project.run().output


def test_a_variant_that_ran_alone_says_so_in_a_replay_and_at_its_approval(project, tuned):
    tuned("TILE // 64")
    (odd,) = (run for run in project.run("--no-timing").runs if run["verdict"] == "fail")
    assert "did not compare it with the variants" in project.cli("replay", odd["id"]).output
    project.run("k.case.toml[TILE=64]", "--no-timing")
    assert "did not compare it with the variants" in project.cli("approve", "--new").output


def test_variants_that_are_declared_to_fail_cannot_outvote_the_right_one(project, tuned):
    tuned("min(TILE // 32, 1)")
    project.write("goldendb.toml", '[[overrides]]\ncases = ["*=32]", "*=64]"]\nxfail = "too wide"')
    result = project.run("--no-timing")
    assert (result.status, sorted(run["verdict"] for run in result.runs)) == (0, ["new", "xfail", "xfail"])
    alone = project.run("k.case.toml[TILE=64]", "--no-timing").only
    assert alone["reason"] == "it is expected to fail, and passed without a full check of same_across"


def test_inputs_that_follow_the_param_are_named(project, tuned):
    tuned("0", more=', fill = "TILE // 64"')
    project.edit("k.case.toml", '"out"', '"inout"')
    project.edit("k.case.toml", "block = [8]", "block = [4]")
    assert "worst error 1. Their inputs differ too: y" in project.run("--no-timing").output


def test_a_group_holds_equal_outputs_once():
    seen = {}
    first, second = (sharing_bytes(make_run(), seen) for _ in range(2))
    assert first.outputs[0] is second.outputs[0]
