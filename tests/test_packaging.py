import os
import subprocess
import sys

from support import REPOSITORY


def test_a_wheel_works_outside_the_checkout(project, tmp_path_factory):
    built, site = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", built], cwd=REPOSITORY, check=True
    )
    subprocess.run([sys.executable, "-m", "zipfile", "-e", *built.glob("*.whl"), site], check=True)
    environment = {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
    where = (
        "import goldendb.store.migrate as m; print(m.configuration(None).get_main_option('script_location'))"
    )
    found = subprocess.check_output(
        [sys.executable, "-c", where], cwd=project.root, env=os.environ | environment, text=True
    )
    assert found.startswith(str(site))
    project.add_scale()
    with project.spawn("run", ".", "--backend", "cpu", env=environment) as process:
        assert ("1 new" in process.stdout.read(), process.wait()) == (True, 0)
