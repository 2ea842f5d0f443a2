"""The corpus's offload tests, through the command line."""

import shutil

import pytest
from support import REPOSITORY, Project

SKIPPED = {"cpu": "constants histogram triangles wave-scan", "cuda": "constants triangles", "vulkan": ""}


@pytest.mark.draws
def test_each_meets_its_expectation_unless_that_is_wrong(tmp_path, shader_backend):
    project = Project(shutil.copytree(REPOSITORY / "corpus" / "offload", tmp_path / "copy"), shader_backend)
    for name, old, new in (("layers", "[88]", "[89]"), ("compaction", "Counter: 3", "Counter: 4")):
        shutil.copy(project.root / f"{name}.test", project.root / f"wrong-{name}.test")
        project.edit(f"wrong-{name}.test", old, new)
    result = project.run()

    def having(verdict, expectation):
        found = (run for run in result.runs if (run["verdict"], run["expectation"]) == (verdict, expectation))
        return sorted(run["case"].removesuffix(".test") for run in found)

    assert having("skip", "none") == SKIPPED[shader_backend].split()
    assert having("fail", "unmet") == ["wrong-compaction", "wrong-layers"]
    assert len(having("new", "met")) == len(result.runs) - 2 - len(having("skip", "none")) > 10, result.output
    assert "Y[0] is 88.0" in result["wrong-layers.test"]["reason"]
    if shader_backend == "vulkan":
        picture = project.buffer(result["triangles.test"], "Picture")
        assert picture[..., 0].tolist() == [[7, 9], [0, 0]]
