"""Takes each case's baseline from a git revision, in place of an approval."""

import dataclasses
from functools import lru_cache

from msgspec.structs import replace

from goldendb.checkout import Checkout
from goldendb.model.case import Case
from goldendb.model.outcome import Finding
from goldendb.model.run import Run, new_id, now
from goldendb.pool.steps import Steps
from goldendb.project import Project
from goldendb.runner.baselines import Golden, SpeedBaseline, Standing
from goldendb.runner.evaluation import CaseRunner
from goldendb.runner.judge import concluded
from goldendb.store import Store
from goldendb.store.writer import save_runs


class Revision:
    def __init__(self, checkout: Checkout, project: Project, store: Store, ignore_conditions: bool) -> None:
        self._name, self._tree, self._store = checkout.name, checkout.tree, store
        self._batch = replace(
            project.new_batch("against"), git_commit=checkout.commit, git_branch=None, git_dirty=False
        )
        self._cases_of = lru_cache(maxsize=8)(
            lambda path, device: {c.name: c for c in checkout.cases(path, device, ignore_conditions)}
        )

    def standing(self, runner: CaseRunner, run: Run) -> Steps[Standing]:
        """Runs the case as it was, and stores that run so that `diff` can show it."""
        case = self._cases_of(run.path, run.device).get(run.name)
        if not isinstance(case, Case):
            return Standing(absence=f"nothing was compared: {self._name} has no such case that runs here")
        old, inputs = yield from dataclasses.replace(runner, tree=self._tree).execute(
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
