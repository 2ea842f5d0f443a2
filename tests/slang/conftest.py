"""Runs shaders in this process. No kernel here may fault."""

import pytest

from goldendb.compilers import slang
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.case import Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError
from goldendb.runner import tasks

_BUILDS = {}


class Shaders:
    def __init__(self, folder):
        self.folder = folder

    def write(self, source, case_file=None):
        (self.folder / "k.slang").write_text(source)
        if case_file is None:
            return self.folder / "k.slang"
        (self.folder / "k.case.toml").write_text(f'source = "k.slang"\n{case_file}')
        return self.folder / "k.case.toml"

    def read(self, path, backend="cpu"):
        cases = read_cases(path, ReadContext(path.parent, DeviceInfo(backend, "", "", "")))
        for case in cases:
            if isinstance(case, Unrunnable):
                raise CaseError(case.reason)
        return cases

    def bind(self, path, backend="cpu"):
        """Needs no device."""
        (case,) = self.read(path, backend)
        return tasks.bind_only(case, self.build(case.kernel, f"{backend}/sm_90"), backend)

    def run(self, path, backend="cpu"):
        target = tasks.device(backend).info.target
        cases = self.read(path, backend)
        return [tasks.execute(case, self.build(case.kernel, target), backend, 60, 3) for case in cases]

    def outputs(self, path, backend):
        (trial,) = self.run(path, backend)
        assert trial.findings == ()
        return {output.name: output.array.tolist() for output in trial.outputs}

    def build(self, kernel, target):
        if (kernel.hash, target) not in _BUILDS:
            _BUILDS[kernel.hash, target] = slang.build(kernel, target)
        return _BUILDS[kernel.hash, target]


@pytest.fixture
def shaders(tmp_path):
    return Shaders(tmp_path)
