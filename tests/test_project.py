"""What a project knows of its git checkout."""

import socket

import pytest
from support import Project

from goldendb.project import find_project


@pytest.fixture
def checkout(project):
    project.add_scale()
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    return project


@pytest.fixture
def anothers_checkout(checkout, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")  # git's own switch, since chown needs root
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return checkout


def test_a_sound_checkout_has_no_problem(checkout):
    project = find_project(checkout.root)
    assert project.new_batch("run").git_commit == checkout.git("rev-parse", "HEAD").strip()
    assert project.git("rev-parse", "--verify", "no-such-branch") is None
    assert project.git_problem is None


def test_having_no_checkout_is_no_problem(project):
    assert find_project(project.root).git_problem is None


def test_a_checkout_above_gits_ceiling_is_not_the_projects(checkout, monkeypatch):
    inner = checkout.write("inner/goldendb.toml", "").parent
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(checkout.root))
    assert find_project(inner).git_problem is None


def test_another_users_checkout_is_explained(anothers_checkout):
    problem = find_project(anothers_checkout.root).git_problem
    assert f"git config --global --add safe.directory {anothers_checkout.root}" in problem


def test_against_explains_another_users_checkout(anothers_checkout):
    result = anothers_checkout.run("--against", "HEAD")
    assert result.status == 2
    assert "safe.directory" in result.output


def test_a_work_tree_without_its_repository_is_explained(project):
    project.write(".git", "gitdir: /nonexistent/worktrees/a\n")
    assert "not a git repository" in find_project(project.root).git_problem


def test_a_missing_git_is_explained(checkout, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert "Install it" in find_project(checkout.root).git_problem


def test_a_batch_has_asked_git_already(anothers_checkout, monkeypatch):
    project = find_project(anothers_checkout.root)
    project.new_batch("run")
    monkeypatch.setenv("PATH", "/nonexistent")
    assert "safe.directory" in project.git_problem


@pytest.mark.parametrize(("branch", "stored"), [("caf\udce9", r"caf\xe9"), ("a\u2028b", "a\u2028b")])
def test_any_branch_name_is_recorded(checkout, branch, stored):
    checkout.git("checkout", "-qb", branch)
    batch = find_project(checkout.root).new_batch("run")
    assert batch.git_branch == stored
    assert batch.git_dirty is False


def test_a_host_name_that_is_not_utf8_is_spelled_out(project, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "caf\udce9")
    assert find_project(project.root).new_batch("run").host == r"caf\udce9"


def test_run_and_doctor_explain_gits_refusal(anothers_checkout):
    anothers_checkout.add_scale()
    assert "safe.directory" in anothers_checkout.run().output
    assert "safe.directory" in anothers_checkout.cli("doctor").output


def test_a_link_to_the_project_changes_no_name(tmp_path):
    project, link = Project(tmp_path / "real"), tmp_path / "link"
    link.symlink_to(project.root)
    project.add_scale()
    project.cli("approve", project.run().only["id"])
    run = project.run(link, link / "scale.case.toml").only
    assert (run["case"], run["verdict"]) == ("scale.case.toml", "pass")
    assert "2 runs" in project.cli("history", link / "scale.case.toml").output
    assert project.cli("mv", link / "scale.case.toml", link / "other.case.toml").status == 0
    assert " other.case.toml" in project.cli("log").output

    # Goldens that are stored under the link's name are pointed out, and can be moved.
    link.unlink()
    project.cli("mv", "other.case.toml", "../link/scale.case.toml")
    link.symlink_to(project.root)
    assert "goldendb mv ../link/scale.case.toml scale.case.toml" in project.run().output
    project.cli("mv", "../link/scale.case.toml", "scale.case.toml")
    assert project.run().only["verdict"] == "pass"


def test_run_says_that_a_case_is_another_projects(project):
    inner = Project(project.root / "inner")
    inner.write("k.case.toml", "")
    assert f"warning: {inner.root} is a separate project" in project.run().output
    assert "separate project" not in inner.run().output
