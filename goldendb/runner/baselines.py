"""What a run is held against."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from goldendb.compare.golden import input_digests
from goldendb.model.case import Case
from goldendb.model.outcome import Output
from goldendb.store import Store, approvals


@dataclass(frozen=True)
class Golden:
    run: str
    inputs_digest: str
    outputs: tuple[Output, ...]
    inputs: Callable[[], dict[str, str]]  # the digest of each, which is wanted only once they differ


class Baselines(Protocol):
    def golden(self, name: str, target: str) -> Golden | None:
        """Raises `Damaged` unless its outputs are whole."""


class ApprovedRuns:
    """The baselines that the database's log of approvals gives."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def golden(self, name: str, target: str) -> Golden | None:
        row = next(
            (row for row in approvals.standing(self._store, name, target) if row.kind == "output"), None
        )
        if row is None:
            return None
        outputs = self._store.load(row.outputs_document, tuple[Output, ...], eager=True)
        return Golden(
            row.run,
            row.inputs_digest,
            outputs,
            lambda: input_digests(self._store.load(row.case_document, Case)),
        )
