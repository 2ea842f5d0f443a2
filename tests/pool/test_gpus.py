import os
import time
from concurrent.futures import wait
from contextlib import closing

import pytest

from goldendb.model.errors import DeviceUnavailable
from goldendb.pool.gpus import GpuPool, visible_gpus
from goldendb.pool.machine import Machine
from goldendb.pool.processes import WorkerLost
from goldendb.worker import tasks


def meet(folder, count):
    """Returns once `count` processes are here at the same time."""
    (folder / str(os.getpid())).touch()
    deadline = time.monotonic() + 60
    while len(list(folder.iterdir())) < count and time.monotonic() < deadline:
        time.sleep(0.02)
    return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]


def meet_on_the_gpu(folder):
    return meet(folder, 2)[0], tasks.describe_device("cuda")


def model_of(_):
    """For these tests, a GPU is named by its model and a number."""
    if (model := os.environ["CUDA_VISIBLE_DEVICES"][0]) == "x":
        raise DeviceUnavailable("it is broken")
    return model


@pytest.fixture(autouse=True)
def _importable_by_workers(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)


def test_the_variable_lists_the_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, GPU-8f,")
    assert visible_gpus() == ["2", "GPU-8f"]


def test_tasks_spread_over_the_gpus_that_are_like_the_first(tmp_path):
    with closing(GpuPool(["a0", "b1", "x2", "a3"], model_of, "cuda")) as pool:
        futures = [pool.submit(meet, tmp_path, 2) for _ in range(12)]
        wait(futures)
        assert {future.result()[1] for future in futures} == {"a0", "a3"}
        with pytest.raises(WorkerLost):
            pool.submit(os._exit, 1).result()
        assert [future.result() for future in [pool.submit(abs, -n) for n in range(4)]] == [0, 1, 2, 3]


def test_two_workers_share_one_gpu(gpu, project, monkeypatch, tmp_path_factory):
    first = visible_gpus()[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"{first},{first}")
    folder = tmp_path_factory.mktemp("meeting")
    with Machine(1) as machine:
        futures = [machine.pool(gpu).submit(meet_on_the_gpu, folder) for _ in range(2)]
        processes, devices = zip(*(future.result() for future in futures), strict=True)
    assert (len(set(processes)), len(set(devices))) == (2, 1)

    project.add_scale()
    project.edit("scale.case.toml", "n = 40", f"n = {list(range(1, 201))}")
    runs = project.run("--backend", gpu).runs
    assert [run["verdict"] for run in runs] == ["new"] * 200
    for run in runs[::20]:
        y = project.buffer(run, "y")
        assert run["case"].endswith(f"[n={len(y)}]")
        assert y.tolist() == [2 * i + 1 for i in range(len(y))]
    project.cli("approve", "--new")
    assert project.run("--backend", gpu, "--strict").status == 0
