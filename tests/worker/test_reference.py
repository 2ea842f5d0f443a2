"""Each reference gets its own folder's modules, as they are today."""

import os
import subprocess
import sys

import pytest

from goldendb.model.case import Buffer, Case
from goldendb.model.errors import CaseError, Outdated
from goldendb.model.expectations import Reference
from goldendb.model.kernel import Kernel
from goldendb.model.tolerance import Tolerance
from goldendb.worker.modules import _installed_by_pip
from goldendb.worker.reference import expected_values

CASE = Case("k", "", Kernel("cuda", "", {}, ()), (), (Buffer("y", "uint8", (1,), "out"),))
EXTENDED = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/../lib')\n"
BY_PATH = """import importlib.util as u, os, sys
spec = u.spec_from_file_location('helper', os.path.dirname(__file__) + '/helper.py')
helper = sys.modules.get('helper') or sys.modules.setdefault('helper', u.module_from_spec(spec))
helper.__spec__.loader.exec_module(helper)
N = helper.N"""
HELPERS = {
    "module": ("helper.py", "from helper import N"),
    "package": ("helper/__init__.py", "from helper import N"),
    "namespace package": ("space/deep/helper.py", "from space.deep.helper import N"),
    "edited sys.path": ("../lib/helper.py", EXTENDED + "from helper import N"),
    "loaded by path": ("helper.py", BY_PATH),
    "a library's name": ("colorsys.py", "from colorsys import N"),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (1, 1))  # bytecode would pass for current


def expected(folder, head, cwd=None):
    write(folder / "ref.py", f"{head}\ndef f(): return {{'y': [N]}}")
    reference = Reference(str(folder / "ref.py"), "f", "ref.py:f", {}, {"y": Tolerance()})
    return expected_values(reference, CASE, cwd)[0][0].data.data[0]


@pytest.mark.parametrize("kind", HELPERS)
def test_a_helper_is_neither_another_folders_nor_an_earlier_one(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr("goldendb.worker.modules.WORKERS_PACKAGES", {"goldendb", "numpy"})
    assert expected(tmp_path / "plain", "import colorsys\nN = 0") == 0
    name, head = HELPERS[kind]
    found = []
    for folder, value in (("a", 1), ("b", 2), ("a", 3)):
        (tmp_path / folder / "case").mkdir(parents=True, exist_ok=True)
        write(tmp_path / folder / "case" / name, f"N = {value}")
        found.append(expected(tmp_path / folder / "case", head))
    assert found == [1, 2, 3]


def test_installed_libraries_stay_imported(tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("simpleeval")]:
        monkeypatch.delitem(sys.modules, name)
    expected(tmp_path, "import simpleeval\nN = 0")
    assert "simpleeval" in sys.modules


def test_only_what_pip_recorded_in_a_folder_is_installed(tmp_path):
    write(tmp_path / "lib-1.dist-info/RECORD", "lib/a.py,sha256=x,1\none.py,,\n../../bin/lib,,\n")
    write(tmp_path / "own.py", "")
    assert _installed_by_pip(str(tmp_path)) == {f"{tmp_path}/lib", f"{tmp_path}/one.py"}


def test_a_reference_runs_in_the_callers_folder_and_leaves_no_settings(tmp_path):
    write(tmp_path / "cwd/n.txt", "7")
    head = "import os, numpy as np\n"
    setting = "np.seterr(all='raise'); os.environ['LEFT'] = '1'; N = int(np.loadtxt('n.txt'))"
    assert expected(tmp_path, head + setting, str(tmp_path / "cwd")) == 7
    assert expected(tmp_path, head + "N = int(np.exp(np.float32(-200))) + ('LEFT' in os.environ)") == 0


def test_a_rebuilt_shared_library_needs_a_new_worker(tmp_path, monkeypatch):
    monkeypatch.setattr("goldendb.worker.reference._loaded", {})
    head = f"import ctypes\nN = ctypes.CDLL('{tmp_path}/n.so').n()"
    for value in (1, 2):
        write(tmp_path / "n.c", f"int n() {{ return {value}; }}")
        subprocess.run(["cc", "-shared", "n.c", "-o", f"{value}.so"], cwd=tmp_path, check=True)
    (tmp_path / "1.so").replace(tmp_path / "n.so")
    assert expected(tmp_path, head) == expected(tmp_path, head) == 1
    (tmp_path / "2.so").replace(tmp_path / "n.so")
    with pytest.raises(Outdated):
        expected(tmp_path, head)


def test_a_neighbour_that_cannot_be_imported_is_named(tmp_path):
    write(tmp_path / "numbers.py", "N = 1")
    with pytest.raises(CaseError, match="a module named numbers, so rename"):
        expected(tmp_path, "from numbers import N")
