"""What a batch has left to decide, by today's goldens. Every command that shows a batch starts here."""

from dataclasses import dataclass

from goldendb.goldens import Goldens
from goldendb.goldens.base import State
from goldendb.goldens.rules import last_tries, obstacle
from goldendb.model.run import Batch, Run
from goldendb.store.runs import load_batch_runs, require_batch


@dataclass(frozen=True)
class Status:
    batch: Batch
    runs: list[Run]  # without payloads
    states: dict[str, State]  # by id, as is the next
    obstacles: dict[str, str]  # why a waiting run can be decided only by its id

    def decision(self, run: Run) -> str:
        """`approved`, `rejected`, or empty."""
        return state if (state := self.states[run.id]) in ("approved", "rejected") else ""

    @property
    def outdated(self) -> int:
        return list(self.states.values()).count("outdated")


def batch_status(goldens: Goldens, batch_id: str | None) -> Status:
    batch = require_batch(goldens.store, batch_id)
    runs = load_batch_runs(goldens.store, batch.id)
    status = Status(batch, runs, {run.id: goldens.state(run, batch.is_against) for run in runs}, {})
    last = {run.id for run in last_tries(runs)}
    for run in (run for run in runs if run.needs_attention and run.gave_outputs and not status.decision(run)):
        is_last = run.id in last
        if (
            reason := obstacle(goldens, run, batch, status.states[run.id])
            if is_last
            else "it ran again in this batch"
        ):
            status.obstacles[run.id] = reason
    return status
