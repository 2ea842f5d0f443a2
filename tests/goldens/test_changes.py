"""`goldendb diff --goldens`, as a pull request's reviewer uses it."""

import shutil

import pytest
from support import Project


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    """Of y = 2x + 1, the last three of 40 elements rise by 0.5; 36 stay; 8 are new, and 12 are pruned."""
    project = Project(tmp_path_factory.mktemp("branch"))
    project.write("goldendb.toml", 'goldens = "goldens"\nslowdown_percent = 1e6')
    project.add_scale()
    project.edit("scale.case.toml", "n = 40", "n = [12, 36, 40]")
    project.git("init", "-b", "main")
    project.run("--no-timing")
    project.cli("approve", "--new")
    project.commit()
    project.git("checkout", "-b", "work")
    project.edit("scale.cu", "+ 1;", "+ 1 + (i > 36) * 0.5f;")
    project.edit("scale.case.toml", "[12, 36, 40]", "[8, 36, 40]")
    project.run("--no-timing")
    project.cli("approve", "--all", "-m", "A | <b>new</b> @tail")
    project.cli("prune", "--delete")
    return project


@pytest.fixture
def copy(branch, tmp_path):
    return branch.copy_to(tmp_path)


def test_each_changed_golden_is_listed_without_a_database(copy):
    shutil.rmtree(copy.root / ".goldendb")
    result = copy.cli("diff", "--goldens", "main")
    lines = [line.split() for line in result.output.splitlines()]
    assert result.status == 0
    assert [line[:2] for line in lines if line[1].startswith("scale.case")] == [
        ["changed", "scale.case.toml[n=40]"],
        ["removed", "scale.case.toml[n=12]"],
        ["added", "scale.case.toml[n=8]"],
    ]
    assert "y: 3 of 40 elements moved; worst error 0.5 absolute" in result.output
    assert "scale.cu edited" in result.output
    assert result.output.endswith("Since main: 1 golden changed, 1 golden removed, 1 golden added.\n")
    assert not (copy.root / ".goldendb").exists()


def test_markdown_keeps_a_reason_as_text(copy):
    printed = copy.cli("diff", "--goldens", "main", "--markdown").output
    copy.cli("diff", "--goldens", "main", "--markdown", "out.md")
    assert (copy.root / "out.md").read_text() == printed
    (row,) = [line for line in printed.splitlines() if "n=40" in line]
    assert "| y | 3 of 40 | 0.5 absolute" in row
    assert row.endswith(": A \\| <b>new</b> @tail` |")


def test_a_move_is_no_change_and_a_base_that_went_on_is_named(copy):
    copy.commit()
    assert copy.cli("diff", "--goldens", "HEAD").output == "No golden has changed since HEAD.\n"
    copy.git("mv", "scale.case.toml", "moved.case.toml")
    copy.cli("mv", "scale.case.toml", "moved.case.toml")
    assert copy.cli("diff", "--goldens", "HEAD").output.endswith("Since HEAD: 3 goldens renamed.\n")
    copy.commit()
    copy.git("checkout", "main")
    assert "work has commits that this branch lacks" in copy.cli("diff", "--goldens", "work").output


def test_a_new_name_hides_no_change(copy):
    copy.git("mv", "scale.case.toml", "moved.case.toml")
    copy.cli("mv", "scale.case.toml", "moved.case.toml")
    renamed = copy.cli("diff", "--goldens", "main").output
    assert "y: 3 of 40 elements moved" in renamed
    assert renamed.endswith("1 golden changed, 1 golden removed, 1 golden added, 1 golden renamed.\n")


def test_the_worst_change_comes_first(copy):
    copy.commit()
    copy.edit("scale.cu", "(i > 36) * 0.5f", "(i > 36) * 9.f + (i == 30) * 4e-6f")
    copy.run("--no-timing")
    copy.cli("approve", "--all")
    listed = copy.cli("diff", "--goldens", "HEAD", "--markdown").output
    assert listed.index("n=40") < listed.index("n=36")


def test_a_project_that_has_moved_is_not_passed_off_as_new(copy):
    inner = Project(copy.root / "inner")
    for name in ("goldens", "goldendb.toml"):
        (copy.root / name).rename(inner.root / name)
    assert "values are not compared" in inner.cli("diff", "--goldens", "main").output


def test_what_cannot_be_compared_is_never_called_unchanged(copy):
    copy.commit()
    (record,) = copy.root.glob("goldens/*/n=36*/golden.json")
    record.write_text("<<<<<<< ours\n")
    damaged = copy.cli("diff", "--goldens", "HEAD")
    assert damaged.status == 2
    assert damaged.output.endswith("Since HEAD: 1 could not be read.\n")

    copy.git("rm", "-rf", "--cached", "goldens")
    copy.write(".gitignore", "goldens/\n")
    copy.commit()
    assert "git does not track" in copy.cli("diff", "--goldens", "HEAD").output
    copy.write("goldendb.toml", "")
    assert "the goldens are in the database" in copy.cli("diff", "--goldens", "HEAD").output
