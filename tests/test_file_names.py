"""Names that are not UTF-8."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import REPOSITORY, SCALE_CASE, SCALE_SOURCE, Project

import goldendb

LATIN1, SPELLED = "caf\udce9", r"caf\udce9"


def test_such_a_folder_costs_only_its_own_cases(project):
    project.add_scale()
    project.write(f"{LATIN1}/scale.cu", SCALE_SOURCE)
    project.write(f"{LATIN1}/scale.case.toml", SCALE_CASE)
    project.write(f"{LATIN1}.case.toml", SCALE_CASE)
    project.write(f"{LATIN1}/module.slang", "int one() { return 1; }")
    result = project.run("--junit", "runs.xml", "--markdown", "runs.md")
    assert result.status == 1
    assert {run["case"]: run["verdict"] for run in result.runs} == {
        "scale.case.toml": "new",
        f"{SPELLED}.case.toml": "error",
        f"{SPELLED}/scale.case.toml": "error",
    }
    assert "is not UTF-8" in result[SPELLED]["reason"]
    assert "is not UTF-8" in result[f"{SPELLED}/scale"]["reason"]
    assert ElementTree.parse(project.root / "runs.xml").getroot().get("errors") == "2"
    assert SPELLED in (project.root / "runs.md").read_text()


def test_a_project_and_its_database_may_lie_in_such_a_folder(tmp_path):
    project = Project(tmp_path / LATIN1)
    for folder in ("sparse", "common"):  # with a header, a .npy file and a reference
        shutil.copytree(REPOSITORY / "corpus" / folder, project.root / folder)
    git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *command], cwd=project.root, check=True)
    run = project.run("sparse/spmv.case.toml", "--against", "HEAD").only
    assert run["verdict"] == "pass"
    assert run["expectation"] == "met"


def test_a_python_case_refuses_such_a_source(project):
    source = project.write(f"{LATIN1}.cu", "__global__ void k(int* y) { *y = 1; }")
    case = goldendb.Case(source, "k", grid=1, block=1, args={"y": goldendb.Out(1, "int32")})
    with pytest.raises(goldendb.GoldenDBError, match="is not UTF-8"):
        case.save(project.root / "saved")


def test_an_error_spells_out_such_a_name():
    assert str(goldendb.GoldenDBError(f"cannot read {LATIN1}")) == f"cannot read {SPELLED}"
