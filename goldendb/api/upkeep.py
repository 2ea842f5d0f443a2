"""Finds goldens that have lost their cases."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from os.path import relpath

from goldendb.api.approving import approver
from goldendb.formats import SUFFIXES, read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.case import Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import Damaged
from goldendb.model.run import Run
from goldendb.model.targets import BACKENDS
from goldendb.project import Project
from goldendb.runner.baselines import goldens_folder
from goldendb.store import Store, approvals
from goldendb.store.rename import case_paths
from goldendb.store.runs import load_run


@dataclass(frozen=True)
class Approved:
    """A case that has a golden or a known failure for a target."""

    name: str
    path: str
    target: str
    run: Callable[[], Run]


def _approved(store: Store, project: Project) -> list[Approved]:
    if folder := goldens_folder(project):
        return [
            Approved(record.case, record.file, record.target, partial(place.run, record.approvals[-1]))
            for place, record in folder.records()
            if record.approvals
        ]
    paths = case_paths(store)
    with store.reading() as connection:
        newest = {(e.name, e.target): e.run for e in reversed(approvals.all_standing(connection))}
    return [
        Approved(name, paths[name], target, partial(load_run, store, run))
        for (name, target), run in sorted(newest.items())
    ]


def _file_is_gone(project: Project, path: str) -> bool:
    """A case that was made in Python has a file only if a test made it."""
    file, in_python, _ = path.partition("::")
    return file.endswith(".py" if in_python else SUFFIXES) and not (project.root / file).exists()


def _names_in(project: Project, path: str) -> set[str] | None:
    """Of the file's cases on any backend, those that skip included. None where that cannot be told."""
    if "::" in path or not path.endswith(SUFFIXES):
        return None
    contexts = (
        ReadContext(project.root, DeviceInfo(backend, "none", "no device", ""), ignore_conditions)
        for backend in BACKENDS
        for ignore_conditions in (False, True)
    )
    cases = [case for context in contexts for case in read_cases(project.root / path, context)]
    if any(isinstance(case, Unrunnable) and not case.variant for case in cases):
        return None
    return {case.name for case in cases}


def orphans(store: Store, project: Project) -> list[Approved]:
    """Judged by the files alone, so a case that merely skipped, or cannot be read today, is never among them."""
    names_in = cache(partial(_names_in, project))

    def is_gone(case: Approved) -> bool:
        if _file_is_gone(project, case.path):
            return True
        names = names_in(case.path)
        return names is not None and case.name not in names

    return list(filter(is_gone, _approved(store, project)))


def retire(store: Store, project: Project, gone: Iterable[Approved]) -> None:
    """Their runs stay in the database, and the log says who did this."""
    keys = {(case.name, case.target) for case in gone}
    if folder := goldens_folder(project):
        with folder.locked():
            for key in keys:
                folder.remove(folder.place(*key))
    with store.writing() as connection:
        entries = [e for e in approvals.all_standing(connection) if (e.name, e.target) in keys]
        approvals.take_back(connection, entries, approver(project), "pruned: its case is gone")


def rename_hints(store: Store, project: Project, runs: Sequence[Run]) -> list[str]:
    """Lines that suggest `mv`, where a new case has the kernel of one whose file has vanished."""
    new: dict[tuple[str | None, str], list[Run]] = {}
    for run in runs:
        if run.kernel_hash and any(finding.verdict == "new" for finding in run.findings):
            new.setdefault((run.kernel_hash, run.name.removeprefix(run.path)), []).append(run)
    moves: dict[str, str] = {}
    for case in _approved(store, project) if new else ():
        if case.path not in moves and "::" not in case.path and _file_is_gone(project, case.path):
            with suppress(Damaged):
                old = case.run()
                if heirs := new.get((old.kernel_hash, case.name.removeprefix(case.path))):
                    moves[case.path] = min(heirs, key=lambda run: run.inputs_digest != old.inputs_digest).path
    return [
        f"Renamed? To keep its goldens and history: goldendb mv {shlex.join(relpath(project.root / p) for p in move)}"
        for move in moves.items()
    ]
