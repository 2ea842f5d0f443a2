"""Takes each case's baseline from a git revision, in place of an approval."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import UsageError
from goldendb.model.outcome import Finding
from goldendb.model.run import Batch, Run, new_id, now
from goldendb.runner.baselines import Golden, SpeedBaseline, Standing
from goldendb.runner.job import CaseRunner
from goldendb.runner.judging import concluded
from goldendb.runner.project import Project
from goldendb.runner.steps import Steps
from goldendb.store import Store
from goldendb.store.saving import save_runs


class Revision:
    def __init__(self, name: str, root: Path, batch: Batch, store: Store, ignore_conditions: bool) -> None:
        self._name, self._root, self._batch, self._store = name, root, batch, store
        self._ignore_conditions = ignore_conditions
        self._cases_of = lru_cache(maxsize=8)(self._read)

    def _read(self, path: str, device: DeviceInfo) -> dict[str, Case | Unrunnable]:
        file = self._root / path
        context = ReadContext(self._root, device, self._ignore_conditions)
        return {case.name: case for case in read_cases(file, context)} if file.is_file() else {}

    def standing(self, runner: CaseRunner, run: Run) -> Steps[Standing]:
        """Runs the case as it was, and stores that run so that `diff` can show it."""
        case = self._cases_of(run.path, run.device).get(run.name)
        if not isinstance(case, Case):
            return Standing(absence=f"nothing was compared: {self._name} has no such case that runs here")
        old, inputs = yield from runner.execute(
            Run(new_id(), self._batch.id, run.name, run.path, run.device, now(), "new"), case
        )
        old = concluded(old, Finding("new", "golden", f"it stands for {self._name}, and has no golden"))
        save_runs(self._store, self._batch, [old])
        if not (old.case and old.inputs_digest) or old.outputs is None:
            return Standing(
                absence=f"nothing was compared: at {self._name} it gives {old.verdict} ({old.reason})"
            )
        sides = old.case, old.build
        return Standing(
            Golden(old.id, old.inputs_digest, old.outputs, lambda: inputs),
            SpeedBaseline(old.id, old.inputs_digest, old.code_digest, None, None, None, lambda _: sides),
        )


@contextmanager
def revision(project: Project, name: str, store: Store, ignore_conditions: bool) -> Iterator[Revision]:
    """Checks it out into a scratch folder, through an index of its own, so that the work tree is not touched."""
    commit = project.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    top = project.git("rev-parse", "--show-toplevel")
    if not commit or not top:
        raise UsageError(f"git knows no revision {name!r} here. In a shallow clone, fetch it first")
    batch = replace(project.new_batch("against"), git_commit=commit, git_branch=None, git_dirty=False)
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch:
        environment = {**os.environ, "GIT_INDEX_FILE": f"{scratch}/index"}
        for command in (
            ["read-tree", "--no-sparse-checkout", commit],
            ["checkout-index", "--all", f"--prefix={scratch}/tree/"],
        ):
            done = subprocess.run(
                ["git", "-C", top, *command], env=environment, capture_output=True, text=True
            )
            if done.returncode:
                raise UsageError(f"cannot check out {name}: {done.stderr.strip()}")
        root = Path(scratch, "tree", project.root.resolve().relative_to(Path(top).resolve()))
        yield Revision(name, root, batch, store, ignore_conditions)
