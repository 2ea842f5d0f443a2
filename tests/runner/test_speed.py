"""The rematch's plumbing. How finely it resolves is for scripts/bench-rematch: here the work differs a hundredfold."""

import json
import subprocess
from datetime import timedelta

import pytest
from msgspec.structs import replace

from goldendb.goldens.baselines import RunBaseline
from goldendb.model.device import DeviceInfo
from goldendb.model.outcome import Timing
from goldendb.model.run import Batch, Run, new_id, now
from goldendb.store import Store
from goldendb.store.writer import save_runs

BODY = "float v = y[i], w = v; for (int k = 0; k < 200; ++k) w = w * 0.5f + v; y[i] = w > 1e9f ? w : v + 1;"
SOURCES = {
    "k.cu": f"__global__ void k(float* y) {{ int i = threadIdx.x; {BODY} }}",
    "k.slang": f"RWStructuredBuffer<float> y; [numthreads(64, 1, 1)] void k(uint i: SV_GroupIndex) {{ {BODY} }}",
}


def add_case(project, source):
    project.write(source, SOURCES[source])
    project.write(
        "k.case.toml",
        f"""source = "{source}"\nentry = "k"\ngrid = 1\nblock = 64\nbytes = 512\nslowdown_percent = 20
        args.y = {{ dtype = "float32", shape = 64, arange = true, access = "inout" }}""",
    )


def test_a_slowdown_fails_until_it_is_approved(project, shader_backend):
    project.backend, source = shader_backend, "k.slang" if shader_backend == "vulkan" else "k.cu"
    add_case(project, source)
    golden = project.run().only
    project.cli("approve", "--new")
    project.edit(source, "float v", "/* A comment. */ float v")
    assert (project.run().only["speed"], "GB/s" in project.cli("show", golden["id"]).output) == ("same", True)

    project.edit(source, "200", "20000")
    slow = project.run()
    assert (slow.status, slow.only["verdict"], slow.only["speed"]) == (1, "pass", "slower"), slow.output
    assert "speed baseline" in project.cli("approve", "--all").output
    settled = project.run()
    assert (settled.status, settled.only["speed"], settled.only["golden"]) == (0, "same", golden["id"])

    project.edit(source, "20000", "200")
    fast = project.run()
    assert (fast.status, fast.only["speed"]) == (0, "faster")


def test_a_folders_golden_that_cannot_be_built_again_does_not_pass(project, tmp_path_factory, monkeypatch):
    header = tmp_path_factory.mktemp("library") / "tune.h"
    header.write_text("#define ROUNDS 200\n")
    project.write("goldendb.toml", 'goldens = "goldens"')
    add_case(project, "k.cu")
    project.write("k.cu", f'#include "{header}"\n' + SOURCES["k.cu"].replace("200", "ROUNDS"))
    project.run()
    project.cli("approve", "--new")
    header.write_text("#define ROUNDS 20000\n")
    with monkeypatch.context() as patch:  # as on a machine with another compiler
        recorded = RunBaseline.recorded_build
        patch.setattr(RunBaseline, "recorded_build", lambda b: replace(recorded(b), toolchain="another"))
        elsewhere = project.run("-q")
    assert (elsewhere.only["speed"], f"the current {header}" in elsewhere.output) == ("unsure", True)
    assert project.run().only["verdict"] == "stale"

    (record,) = project.root.glob("goldens/**/golden.json")
    sources = json.loads(record.read_text())["approvals"][0]["sources"]
    record.with_name(f"{sources[:32]}.zst").write_text("damaged")
    assert project.run().only["verdict"] == "error"


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=project.root, text=True)


def test_against_a_revision_needs_no_history(project):
    add_case(project, "k.cu")
    git(project, "init", "-q")
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    project.edit("k.cu", "200", "20000")
    project.edit("k.cu", "v + 1;", "v + 2;")
    project.add_scale()
    before = git(project, "status", "--porcelain", "-uno")

    result = project.run("--against", "HEAD")
    assert (result.status, result["k"]["verdict"], result["k"]["speed"], result["scale"]["verdict"]) == (
        1,
        "diff",
        "slower",
        "new",
    )
    assert "64 of 64 elements differ" in project.cli("diff", result["k"]["id"]).output
    assert git(project, "status", "--porcelain", "-uno") == before
    assert (
        git(project, "rev-parse", "--short=10", "HEAD").strip()
        in project.cli("show", result["k"]["id"]).output
    )
    assert project.run("--against", "nonesuch").status == 2


def test_trends_name_the_first_run_and_what_changed(project):
    store, runs = Store(project.db, create=True), []
    for index in range(20):
        device = DeviceInfo("cuda", "sm_90", "H100", "580" if index < 12 else "590")
        batch = Batch(new_id(), "run", now(), "host", "0", git_commit=f"{index:040x}"[::-1])
        timing = Timing("run", "events", (1e-3 if index < 12 else 1.25e-3,))
        runs.append(
            Run(
                new_id(), batch.id, "k", "k", device, now() + timedelta(days=index), "pass", timings=(timing,)
            )
        )
        other_model = replace(
            runs[-1],
            id=new_id(),
            device=replace(device, name="H200"),
            timings=(replace(timing, seconds=(5,)),),
        )
        save_runs(store, batch, [runs[-1], other_model])
    store.close()
    with project.open() as database:
        (row,) = database.trends().itertuples()
    assert (row.kind, row.run, row.cause, row.git_commit[0]) == (
        "step",
        runs[12].id,
        "driver (580 to 590)",
        "c",
    )
    assert row.change == pytest.approx(0.25)
    assert "+25.0%" in project.cli("trends").output


def test_compile_stores_a_history_without_a_device(project):
    project.write("k.slang", SOURCES["k.slang"])
    project.write("bad.slang", "[numthreads(1, 1, 1)] void main() { oops(); }")
    assert project.cli("compile", "k.slang", "--target", "cuda", "--repeat", "3").status == 0
    assert project.cli("compile", "bad.slang").status == 1
    with project.open() as database:
        timings = database.timings()
    assert set(zip(timings.target, timings["count"], strict=True)) == {("compile/cuda", 3)}
    assert {"compile", "compile.parse"} <= set(timings.metric)


def test_calibrate_reports_each_size(project, gpu):
    result = project.cli("calibrate", "--backend", gpu, "--trials", "2")
    assert (result.status, result.output.count(" of 2")) == (0, 6)
