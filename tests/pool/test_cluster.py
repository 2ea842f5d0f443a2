"""A real Dask cluster on loopback, whose workers are processes with another working directory."""

import os
import signal
import subprocess
import sys
import time

import pytest

from goldendb.model.errors import CaseError, UsageError
from goldendb.pool import cluster
from goldendb.pool.cluster import Cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture(autouse=True)
def _importable_by_workers(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)


@pytest.fixture
def scheduler(tmp_path_factory, request):
    workers = []
    options = {"n_workers": 0, "host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0}
    with distributed.LocalCluster(**options, dashboard_address="127.0.0.1:0", processes=False) as local:

        def add_worker(**environment):
            command = [
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
                local.scheduler_address,
                "--no-nanny",
            ]
            command += [
                "--nthreads=1",
                "--host=127.0.0.1",
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
            ]
            folder = tmp_path_factory.mktemp("worker")
            environment |= {"PYTHONPATH": str(request.config.rootpath), "TMPDIR": str(folder)}
            workers.append(subprocess.Popen(command, cwd=folder, env=os.environ | environment))
            local.wait_for_workers(len([worker for worker in workers if worker.poll() is None]))
            return workers[-1]

        local.add_worker = add_worker
        try:
            yield local
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def kill_the_first_worker_to_try(marker):
    if not marker.exists():
        marker.write_text(str(os.getppid()))
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    return os.getppid()


def test_a_batch_runs_on_the_cluster_and_survives_a_death(project, scheduler, tmp_path):
    workers = {scheduler.add_worker().pid for _ in range(2)}
    with Cluster(scheduler.scheduler_address) as machine:
        survivor = machine.host.submit(kill_the_first_worker_to_try, tmp_path / "victim").result()
    assert {survivor, int((tmp_path / "victim").read_text())} == workers

    project.add_scale()
    project.edit(
        "scale.cu", "if (i < n)", "while (n == 2) *(volatile float*)y = 0; if (n == 3) y = 0; if (i < n)"
    )
    project.edit("scale.case.toml", "[params]", 'reference = "ref.py:scale"\ntimeout = 1\n[params]')
    project.edit("scale.case.toml", "n = 40", "n = [2, 3, 40]")
    project.write("ref.py", "from neighbour import ONE\ndef scale(a, x): return {'y': a * x + ONE}")
    project.write("neighbour.py", "ONE = 1")
    project.write("ops.py", "from neighbour import ONE\ndef f(): return ONE")
    project.write("z.case.toml", 'source = "ops.py"\ncall = "f"\nreturns.result.expect = 1')
    result = project.run("--scheduler", scheduler.scheduler_address)
    assert [run["verdict"] for run in result.runs] == ["timeout", "crash", "new", "new"]
    assert result["scale[n=40]"]["expectation"] == "met"


def test_unlike_workers_and_the_loss_of_all_are_reported(scheduler, monkeypatch):
    address = scheduler.scheduler_address
    monkeypatch.setattr(cluster, "WITHOUT_WORKERS_SECONDS", 0.5)
    with pytest.raises(UsageError, match="has no worker"):
        Cluster(address)
    worker = scheduler.add_worker()
    with pytest.raises(UsageError, match="has had no worker"), Cluster(address) as machine:
        with monkeypatch.context() as patch, pytest.raises(CaseError, match="began with goldendb 0-other"):
            patch.setattr("goldendb.__version__", "0-other")
            machine.host.submit(abs, 1).result()
        worker.kill()
        machine.host.submit(abs, 1).result()
