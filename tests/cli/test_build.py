"""`goldendb build`."""

import json
import sqlite3
from contextlib import closing

import pytest
from fixtures.samples import approve, make_run
from msgspec.structs import replace

from goldendb.model.build import Entry
from goldendb.project import read_project
from goldendb.store import Store
from goldendb.store.writer import save_runs

TABLES = ("batches", "runs", "builds")


def build(project, *arguments):
    result = project.cli("build", ".", "-j", 1, "--json", project.root / ".builds.json", *arguments)
    text = (project.root / ".builds.json").read_text()
    return result, {each["case"].partition(".")[0]: each for each in json.loads(text)["builds"]}


def test_it_compiles_and_binds_with_no_gpu(project):
    project.add_scale()
    case = (project.root / "scale.case.toml").read_text()
    project.write("misbound.case.toml", case.replace('"float32", value', '"float64", value'))
    project.write("broken.cu", '__global__ void scale(int, float, const float*, float*) { asm("no.such;"); }')
    project.write("broken.case.toml", case.replace("scale.cu", "broken.cu"))
    project.write("later.case.toml", 'arch = "sm_100"\n' + case)
    project.write("ops.py", "raise SystemExit")
    project.write("python.case.toml", 'source = "ops.py"\ncall = "f"')
    project.edit("scale.case.toml", "entry", 'reference = "ops.py:f"\nentry')
    with closing(Store(project.db, create=True)) as store:
        golden = make_run("scale.case.toml")
        entries = {"scale": Entry("scale", registers=3, spill_bytes=8)}
        golden = replace(golden, build=replace(golden.build, entries=entries))
        save_runs(store, replace(read_project(project.root).new_batch("run"), id=golden.batch), [golden])
        approve(store, read_project(project.root), golden)

    result, builds = build(project, "--target", "cuda/sm_90")
    if "NVRTC cannot be loaded" in result.output:
        pytest.skip("needs NVRTC")
    outcomes = [f"{name} {each['outcome']}" for name, each in builds.items()]
    assert outcomes == ["broken error", "later skip", "misbound error", "python skip", "scale built"]
    assert result.status == 1 and "args.a: argument 2 of scale is float32" in result.output
    entry = builds["scale"]["entries"]["scale"]
    assert entry["registers"] > 3 and entry["golden"]["registers"] == 3
    assert f"registers 3 to {entry['registers']}, spilled bytes 8 to 0" in result.output
    assert "Not checked: results" in result.output and "2 skipped cases" in result.output
    with closing(sqlite3.connect(project.db)) as connection:
        counts = [connection.execute(f"select count(*) from {t}").fetchone()[0] for t in TABLES]
    assert counts == [1, 1, 2]  # the golden's, and one build for the cache


def test_a_launch_that_the_gpu_would_refuse_is_an_error(project):
    project.write(
        "k.cu", "struct P { float a; int n; };\n__global__ void __launch_bounds__(64) k(P p, int* y) {}"
    )
    case = 'source = "k.cu"\nentry = "k"\ngrid = 1\nblock = 64\nshared_bytes = 101376\n'
    case += 'args.p = { dtype = [["a", "float32"], ["n", "int32"]], value = [1, 2] }\n'
    case += 'args.y = { dtype = "int", shape = 1, access = "out" }'
    project.write("fits.case.toml", case)
    project.write("threads.case.toml", case.replace("64", "[13, 5]"))
    project.write("shared.case.toml", case.replace("101376", "101377"))
    project.write("field.case.toml", case.replace("float32", "int32"))
    result, builds = build(project, "--target", "cuda/sm_86")
    if "NVRTC cannot be loaded" in result.output:
        pytest.skip("needs NVRTC")
    assert [name for name, each in builds.items() if each["outcome"] != "error"] == ["fits"], result.output
    for text in ("__launch_bounds__ allow 64", "sm_86 has 101,376", "a is float32 at byte 0, and not int32"):
        assert text in result.output


@pytest.mark.parametrize("target", ["cuda", "cuda/sm_90a", "metal/1"])
def test_a_wrong_target_is_refused(project, target):
    project.add_scale()
    result = project.cli("build", ".", "--target", target)
    assert result.status == 2 and "cuda/sm_90" in result.output
