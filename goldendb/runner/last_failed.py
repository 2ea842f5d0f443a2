"""Chooses the cases of `run --last-failed`."""

from collections.abc import Sequence

from goldendb.compare.verdicts import fails_batch
from goldendb.goldens import Goldens
from goldendb.model.run import Run
from goldendb.store import history
from goldendb.store.runs import load_runs


class LastFailed:
    """Leaves out only the cases that are known to be fine.

    So it takes those whose latest run on some target failed and is undecided, those whose golden has changed
    since, and those that have never run on these backends. Running a few cases in between loses none.
    """

    def __init__(self, goldens: Goldens, backends: Sequence[str], strict: bool, against: bool) -> None:
        of_revision = history.latest_runs(goldens.store)
        runs = sorted(
            load_runs(goldens.store, list(of_revision), False).values(), key=lambda run: run.finished_at
        )
        last_of_file = {run.path: run.id for run in runs if run.verdict != "skip"}

        def has_failed(run: Run) -> bool:
            if run.name == run.path and run.kernel_hash is None and last_of_file[run.path] != run.id:
                return False  # the file could not be read then, but has been since
            state = goldens.state(run, of_revision[run.id])
            is_red = fails_batch(run.verdict, run.speed.verdict if run.speed else None, strict)
            return state == "outdated" or (is_red and state == "undecided")

        failing: dict[tuple[str, str], bool] = {}
        for run in (run for run in runs if run.verdict != "skip"):
            # A pass against a revision says nothing of the golden, so it clears no failure.
            key = run.name, run.device.target
            failing[key] = has_failed(run) or (of_revision[run.id] and failing.get(key, False))
        self._failed = {name for (name, _), failed in failing.items() if failed}
        self._known = {
            run.name
            for run in runs
            if run.device.backend in backends and (against or not of_revision[run.id])
        }
        self.has_left_out = False

    def wants(self, name: str) -> bool:
        # A file that could not be read failed under its path alone.
        is_wanted = name not in self._known or name in self._failed or name.rpartition("[")[0] in self._failed
        self.has_left_out |= not is_wanted
        return is_wanted
