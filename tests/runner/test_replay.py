import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from support import REPOSITORY, Project

from goldendb.compilers.nvidia import toolkit
from goldendb.model.blob import Blob
from goldendb.model.run import new_id
from goldendb.store import Store
from goldendb.store.runs import load_batch, load_run
from goldendb.store.writer import save_runs

# Between them: headers, references, several launches, symbols, textures and registers.
CUDA_CASES = ["primitives/scan.case.toml", "image/convolve.case.toml"]
SHADER_CASES = ["slang/upscale.case.toml", "offload/particles.test"]


def run_then_delete(tmp_path, backend, files):
    project = Project(tmp_path, backend)
    shutil.copytree(REPOSITORY / "corpus", tmp_path / "corpus")
    result = project.run(*(f"corpus/{file}" for file in files), "--ignore-conditions", "-j", 1)
    assert {run["verdict"] for run in result.runs} == {"new"}, result.output
    shutil.rmtree(tmp_path / "corpus")
    return project, list({run["path"]: run for run in result.runs}.values())


def stored(project, run_id):
    store = Store(project.db)
    run = load_run(store, run_id)
    outputs = {output.name: output.data.data for output in run.outputs}
    store.close()
    return run, outputs


def assert_replays(project, run, *options):
    result = project.cli("replay", run["id"], *options)
    assert (
        result.status == 0 and f"The outputs are identical to those of {run['id'][:10]}" in result.output
    ), result.output
    with project.open() as database:
        latest = database.runs().iloc[-1]
    assert (latest.command, latest.case) == ("replay", run["case"])
    (before, old_bytes), (after, new_bytes) = stored(project, run["id"]), stored(project, latest.id)
    assert old_bytes and old_bytes == new_bytes
    assert (before.inputs_digest, before.expectation) == (after.inputs_digest, after.expectation)
    assert (before.build_key == after.build_key) == (not options)


def test_a_replay_after_deleting_the_corpus_gives_the_same_bytes(tmp_path, backend):
    project, runs = run_then_delete(tmp_path, backend, CUDA_CASES)
    for run in runs:
        assert_replays(project, run)
    assert_replays(project, runs[-1], "--rebuild")
    assert "2 runs: 2 new" in project.cli("status").output


def test_shaders_replay_too(tmp_path, shader_backend):
    project, runs = run_then_delete(tmp_path, shader_backend, SHADER_CASES)
    for run in reversed(runs):
        assert_replays(project, run)
        command = project.cli("repro", run["id"], "-o", run["id"]).output.partition("&& goldendb ")[2]
        assert list((tmp_path / run["id"] / "actual").glob("*.npy"))
    again = Project(tmp_path / run["id"]).cli(*command.split())  # of the pipeline, which has no case file
    assert again.status == 0 and "The outputs are identical" in again.output, again.output


def test_a_gpu_run_replays_on_the_cpu(tmp_path, gpu):
    project = Project(tmp_path, gpu)
    project.add_scale()
    run = project.run().only
    (tmp_path / "scale.cu").unlink()
    assert_replays(project, run, "--backend", "cpu")


def with_changed_copy(project, run_id, change):
    """Stores a copy of a run, as a database from elsewhere might hold it."""
    store = Store(project.db)
    run = replace(change(load_run(store, run_id)), id=new_id())
    save_runs(store, load_batch(store, run.batch), [run])
    store.close()
    return run.id


def test_a_replay_that_differs_fails_and_shows_how(planted):
    def zeroed(run):
        return replace(run, outputs=(replace(run.outputs[0], data=Blob(bytes(20))),))

    result = planted.cli("replay", with_changed_copy(planted, planted.id_of("steady[n=5]"), zeroed))
    assert result.status == 1
    assert "The outputs differ from those of" in result.output and "5 of 5 elements differ" in result.output


def test_a_build_for_another_target_is_not_run(planted):
    def moved(run):
        return replace(run, device=replace(run.device, architecture="riscv64"))

    result = planted.cli("replay", with_changed_copy(planted, planted.id_of("steady[n=5]"), moved))
    assert (result.status, "Add --rebuild" in result.output) == (2, True)


def test_a_repro_fails_by_itself_until_the_bug_is_repaired(planted, tmp_path):
    folder = tmp_path / "bug"
    assert planted.cli("repro", planted.id_of("amplify[n=12]"), "-o", folder).status == 0
    assert planted.cli("repro", planted.id_of("amplify[n=12]"), "-o", folder).status == 2
    shutil.rmtree(planted.root)
    x = np.load(folder / "amplify.data/x.npy")
    assert np.array_equal(np.load(folder / "amplify.data/y.expect.npy"), 2 * x)
    assert np.array_equal(np.load(folder / "actual/y.npy"), 3 * x)
    assert "a constant factor of 1.5" in (folder / "README.txt").read_text()
    project = Project(folder)
    assert project.run().only["expectation"] == "unmet"
    project.edit("common/gain.cuh", "3.0f", "2.0f")
    assert project.run().only["expectation"] == "met"


@pytest.mark.parametrize("path", ["../escaped.h", "{root}/escaped.h", "a/../../escaped.h", ".git/config"])
def test_a_stored_path_cannot_leave_the_folder(planted, tmp_path, path):
    def tampered(run):
        files = {**run.case.kernel.files, path.format(root=tmp_path): Blob(b"//")}
        return replace(run, case=replace(run.case, kernel=replace(run.case.kernel, files=files)))

    run_id = with_changed_copy(planted, planted.id_of("steady[n=5]"), tampered)
    assert planted.cli("repro", run_id, "-o", tmp_path / "out").status == 2
    assert [found.name for found in tmp_path.iterdir()] == ["planted"]


def test_the_sanitizer_sees_a_read_that_guard_bands_cannot(tmp_path, gpu):
    if not toolkit.program("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    project = Project(tmp_path, gpu)
    project.add_scale()
    clean = project.cli("replay", project.run().only["id"], "--sanitize")
    if "Device not supported" in clean.output:
        pytest.skip("compute-sanitizer refuses this device")
    assert clean.status == 0 and clean.output.count(": clean") == 3, clean.output

    project.edit(
        "scale.cu",
        "if (i < n) y[i] = a * x[i] + 1;",
        "float v = ((volatile const float*)x)[i]; if (i < n) y[i] = v;",
    )
    run = project.run().only
    assert run["verdict"] == "new"
    caught = project.cli("replay", run["id"], "--sanitize")
    assert caught.status == 1 and "Invalid __global__ read" in caught.output, caught.output
