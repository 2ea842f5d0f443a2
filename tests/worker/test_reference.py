"""Each reference gets its own folder's modules, as they are today."""

import os
import sys

import pytest

from goldendb.model.case import Buffer, Case
from goldendb.model.expectations import Reference
from goldendb.model.kernel import Kernel
from goldendb.model.tolerance import Tolerance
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


def expected(folder, head):
    write(folder / "ref.py", f"{head}\ndef f(): return {{'y': [N]}}")
    reference = Reference(str(folder / "ref.py"), "f", "ref.py:f", {}, {"y": Tolerance()})
    return expected_values(reference, CASE)[0].data.data[0]


@pytest.mark.parametrize("kind", HELPERS)
def test_a_helper_is_neither_another_folders_nor_an_earlier_one(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr("goldendb.worker.reference._WORKERS_PACKAGES", {"goldendb", "numpy"})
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
