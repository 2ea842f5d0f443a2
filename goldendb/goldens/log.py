"""Goldens that the database's log of approvals gives."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import msgspec

from goldendb.goldens.base import Goldens
from goldendb.goldens.baselines import Baseline, Facts
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.outcome import Finding, Output
from goldendb.model.plan import Plan
from goldendb.model.recording import Recording
from goldendb.model.run import Approval
from goldendb.store import Store, approvals
from goldendb.store.schema import WHOLE


@dataclass
class _Logged(Baseline):
    store: Store
    row: Any

    @cached_property
    def facts(self) -> Facts:
        row = self.row
        findings = msgspec.json.decode(row.findings, type=tuple[Finding, ...])
        return Facts(
            row.run_target, row.device, row.inputs_digest, row.code_digest, findings, row.median, row.method
        )

    def _stored_outputs(self) -> tuple[Output, ...]:
        return self.store.load(self.row.outputs_document, tuple[Output, ...])

    def case(self) -> Case:
        return self.store.load(self.row.case_document, Case)

    def build(self) -> Build | None:
        has_binary = self.row.kept == WHOLE and self.row.build_document
        return self.store.load(self.row.build_document, Build, eager=True) if has_binary else None

    def recording(self) -> Recording | None:
        return (
            self.store.load(self.row.plan_document, Plan, eager=True).recording
            if self.row.plan_document
            else None
        )


class LogGoldens(Goldens):
    def entries(self, name: str, scope: str) -> list[Baseline]:
        return [
            _Logged(row.kind, name, scope, row.run, row.why, _utc(row.at), self.store, row)
            for row in approvals.standing_of(self.store, name, scope)
        ]

    def approvals(self) -> list[Approval]:
        with self.store.reading() as connection:
            return approvals.all_standing(connection)

    def _keys_in(self, path: str) -> set[tuple[str, str]]:
        return approvals.keys_in(self.store, path)


def _utc(time: object) -> datetime:
    """A fast lookup gives the driver's own value: text from SQLite, and a time without a zone from PostgreSQL."""
    return datetime.fromisoformat(str(time)).replace(tzinfo=UTC)
