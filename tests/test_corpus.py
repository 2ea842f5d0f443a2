from support import REPOSITORY, Project


def test_the_cuda_corpus_meets_its_references(backend, tmp_path):
    folders = {path.parent for path in (REPOSITORY / "corpus").rglob("*.cu")}
    functions = REPOSITORY / "corpus/functions"  # the others there need a GPU, and have tests of their own
    result = Project(tmp_path, backend).run(*sorted(folders - {functions}), functions / "normalize.case.toml")
    assert len({run["path"] for run in result.runs}) >= 25
    runs = [run for run in result.runs if "sm_90 or later" not in run["reason"]]
    assert {(run["verdict"], run["expectation"]) for run in runs} == {("new", "met")}, result.output
