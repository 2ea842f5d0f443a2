"""`goldendb bisect`. Each history is written here, so its culprit is known."""

import pytest
from fixtures.versions import add_shader, add_toolchains

from goldendb.search.bisection import _is_like

GOOD, BAD, TYPO = "y[i] = i;", "y[i] = i + 1;", "y[i] = typo;"


@pytest.fixture
def history(project, vulkan):
    """Commits a body of the shader for each message."""
    add_toolchains(project, 0)
    project.git("init", "-b", "main")

    def commit(**bodies):
        for message, body in bodies.items():
            add_shader(project, "k", f"{body} // {message}")
            project.git("add", "--all")
            project.git("commit", "-m", message)
            project.git("tag", message)

    return commit


def verdict(result):
    return next(part for part in result.output.split("\n\n") if part.startswith("The first"))


def test_commits_are_searched_around_those_that_do_not_build(project, history):
    # Whichever commit is taken for the middle, it does not build.
    history(a=GOOD, b=TYPO, c=TYPO, cc=TYPO, ccc=TYPO, d=GOOD, e=BAD, f="y[i] = i + 2;")
    project.write("k.slang", "work in progress")
    status = project.git("status", "--porcelain")

    result = project.cli("bisect", "k.case.toml", "--good", "a")
    commit = project.git("rev-parse", "--short=10", "e").strip()
    assert (result.status, verdict(result).splitlines()[0]) == (0, f"The first bad commit is {commit} e")
    assert "\nskip  " in result.output and "A later commit changes the outputs again" in result.output
    assert f"-  {GOOD} // d" in result.output and f"+  {BAD} // e" in result.output
    assert project.git("status", "--porcelain") == status
    assert (project.root / "k.slang").read_text() == "work in progress"

    broken = project.cli("bisect", "k.case.toml", "--good", "a", "--bad", "b")
    assert " b\nFrom there on, the case does not build." in verdict(broken)
    for options, message in {("a", "d"): "nothing to bisect", ("e", "a"): "not an ancestor"}.items():
        refused = project.cli(
            "bisect", "k.case.toml", "--good", options[0], "--bad", options[1], "--no-timing"
        )
        assert (refused.status, message in refused.output) == (2, True), refused.output


def test_a_merged_branch_is_searched_with_a_test_that_came_later(project, history):
    history(a=GOOD)
    project.git("rm", "k.case.toml")
    project.git("commit", "-m", "untested")
    project.git("checkout", "-b", "side")
    for message, body in {"b": TYPO, "c": BAD, "d": BAD}.items():
        add_shader(project, "k", f"{body} // {message}")
        project.git("commit", "-am", message)
    project.git("checkout", "main")
    project.git("merge", "--no-ff", "side", "-m", "merge")

    result = project.cli("bisect", "k.case.toml", "--good", "main^")
    lines = verdict(result).splitlines()
    assert (result.status, lines[0]) == (1, "The first bad commit is one of these:")
    assert [line[13:] for line in lines[1:3]] == ["b (which cannot be tested)", "c"]
    assert "the current k.case.toml" in result.output


def test_neither_an_old_branch_nor_a_reverted_change_is_blamed(project, history):
    history(older="y[i] = 9;")
    project.git("checkout", "-b", "side")
    for number in range(9):
        project.git("commit", "--allow-empty", "-m", f"notes{number}")
    project.git("checkout", "main")
    history(a=GOOD)
    project.git("merge", "--no-ff", "side", "-m", "merge")
    history(experiment=BAD, kept=BAD, reverted=GOOD, culprit="y[i] = i + 2;")
    result = project.cli("bisect", "k.case.toml", "--good", "a", "--no-timing")
    assert (result.status, verdict(result).splitlines()[0].split()[-1]) == (0, "culprit"), result.output

    (project.root / "k.slang").rename(project.root / "moved.slang")
    project.git("commit", "-am", "unreadable")
    result = project.cli("bisect", "k.case.toml", "--good", "culprit", "--no-timing")
    assert " unreadable\nFrom there on, the case does not build." in verdict(result)


def test_small_changes_that_add_up_are_not_blamed(project, history):
    history(start=GOOD)
    for step in (0, 2, 4, 5, 50):
        add_shader(project, "k", f"y[i] = i + {step};")
        case = project.root / "k.case.toml"
        case.write_text(case.read_text().replace('"out"', '"out", tolerance = { atol = 3 }'))
        project.git("commit", "-am", f"plus{step}")
    result = project.cli("bisect", "k.case.toml", "--good", "HEAD~4", "--no-timing")
    assert (result.status, verdict(result).splitlines()[0].split()[-1]) == (0, "plus50"), result.output
    result = project.cli("bisect", "k.case.toml", "--good", "HEAD~4", "--bad", "HEAD~1", "--no-timing")
    assert (result.status, "No single commit is responsible.\nAt " in result.output) == (1, True), (
        result.output
    )


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        (
            "y[i] = i + (V > 3 ? 1 : 0);",
            "The first bad toolchain is v4\nFrom there on, the case fails a check.",
        ),
        (
            "y[i] = i + (V < 3 ? 1 : 0);",
            "The first toolchain without the fault is v3\nBefore it, the case fails",
        ),
        (
            "\n#if V == 1\nunheard_of();\n#endif\ny[i] = i + (V > 2 ? 1 : 0);",
            "The first bad toolchain is v3\n",
        ),
        (
            "int n = i; for (int j = 0; j < (V > 2 ? 60000 : 1); ++j) n = n * n + j; y[i] = n == 77 ? 0 : i;",
            "The first bad toolchain is v3\nFrom there on, the case runs more slowly.",
        ),
    ],
    ids=["failure", "fix", "too old", "slowdown"],
)
def test_toolchains_are_searched(project, vulkan, body, culprit):
    add_toolchains(project, 4)
    add_shader(project, "k", body, [0, 1, 2, 3])
    names = ["v1", "slangc=/no/such/slangc", "v2", "v3", "v4"]
    result = project.cli("bisect", "k.case.toml", *(word for name in names for word in ("--toolchain", name)))
    assert (result.status, verdict(result).startswith(culprit)) == (0, True), result.output


def test_errors_are_told_apart_across_lines_and_layouts():
    old = "k.slang(3): error 30015: undefined identifier 'lerp2'.\n  y = lerp2();"
    new = "error[E30015]: undefined identifier\n --> k.slang:9:7\n  | y = lerp2();"
    assert _is_like(old, new)
    assert not _is_like(old, old.replace("lerp2", "typo"))
    assert not _is_like(old, "the compiler crashed (Segmentation fault)")
