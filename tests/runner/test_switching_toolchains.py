"""Goldens and `--last-failed` where batches differ in their compiler, or in being timed."""

import json

import pytest
from fixtures.samples import OFFLOAD_TEST


def test_a_pass_counts_only_for_the_compiler_that_gave_it(project, vulkan, clang):
    project.write("a.test", OFFLOAD_TEST)

    def verdicts(name, value=1):
        project.write(name, f'#!/bin/sh\nexec {clang} "$@" -DVALUE={value}\n').chmod(0o755)
        arguments = "--toolchain", f"clang=./{name}", "--last-failed", "--no-timing", "--label", "cc=a=b"
        return [run["verdict"] for run in project.run("--backend", "vulkan", *arguments).runs]

    broken = "undefined"
    assert verdicts("stable") == ["new"]
    assert json.loads((project.root / ".runs.json").read_text())["labels"] == {"cc": "a=b"}
    assert verdicts("trunk", broken) == ["error"]
    assert verdicts("trunk") == ["new"]
    assert verdicts("trunk") == []
    assert verdicts("trunk", broken) == ["error"]


def test_a_golden_that_was_not_timed_shows_a_slowdown_which_an_untimed_pass_does_not_hide(project):
    project.add_scale()
    project.run("--no-timing")
    project.cli("approve", "--new")
    project.edit("scale.cu", "int i =", "for (volatile int k = 0; k < 20000; k = k + 1) {}\nint i =")
    assert project.run().only["speed"] == "slower"
    assert project.run("--no-timing").status == 0
    assert len(project.run("--last-failed", "--no-timing").runs) == 1


@pytest.mark.parametrize("labels", [["llvm"], ["llvm="], ["=a"], ["a=1", "a=2"], ["a=\x1b[0m"]])
def test_a_label_needs_one_plain_value(project, labels):
    project.add_scale()
    result = project.run(*(f"--label={label}" for label in labels))
    assert (result.status, "label" in result.output) == (2, True)


def test_last_failed_sees_a_file_of_values_change_and_an_xfail_go(project, vulkan):
    project.write(
        "k.slang",
        """
        //TEST:COMPARE_COMPUTE:-vk
        //TEST_INPUT: set o = out ubuffer(data=[0], stride=4)
        RWStructuredBuffer<int> o; [numthreads(1, 1, 1)] void computeMain() { o[0] = 1; }""",
    )
    project.write("known.txt", "k.slang (vk)")

    def verdicts(value, *more):
        project.write("k.slang.expected.txt", value)
        result = project.run("--backend", "vulkan", "--last-failed", "--no-timing", *more)
        return [run["verdict"] for run in result.runs]

    listed = "--expected-failures", "known.txt"
    assert [verdicts("2", *listed), verdicts("2", *listed)] == [["xfail"], []]
    assert [verdicts(value) for value in "2112"] == [["fail"], ["new"], [], ["fail"]]
