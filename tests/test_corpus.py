from support import REPOSITORY, Project


def test_the_cuda_corpus_meets_its_references(backend, tmp_path):
    folders = sorted({path.parent for path in (REPOSITORY / "corpus").rglob("*.cu")})
    result = Project(tmp_path, backend).run(*folders)
    assert len({run["path"] for run in result.runs}) >= 25
    assert {(run["verdict"], run["expectation"]) for run in result.runs} == {("new", "met")}, result.output
