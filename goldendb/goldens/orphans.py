"""Finds goldens that have lost their cases."""

import ast
import builtins
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from os.path import relpath
from pathlib import Path

from goldendb.formats import SUFFIXES, read_cases
from goldendb.goldens.base import Goldens, approver
from goldendb.goldens.baselines import Baseline
from goldendb.goldens.names import file_is_gone, file_of, relatives
from goldendb.model.case import Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import Damaged
from goldendb.model.hints import command
from goldendb.model.run import Approval, Run
from goldendb.model.targets import BACKENDS, Target
from goldendb.model.text import listed
from goldendb.project import SETTINGS_FILE, Project
from goldendb.store import approvals, history

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REFLECTIVE = {"globals", "locals", "vars", "setattr", "exec", "eval"}
_LIBRARIES = {"cupy", "goldendb", "jax", "numba", "numpy", "pycuda", "pytest", "torch", "triton"}
_MAKE_NO_TESTS = _LIBRARIES | (sys.stdlib_module_names - {"importlib", "runpy", "sys"})


def orphans(goldens: Goldens) -> list[Approval]:
    """The newest approval of each case and scope whose case is gone.

    The files alone decide, so a case that merely skipped, or cannot be read today, is never among them.
    """
    root, newest = goldens.project.root, goldens.newest()
    names_in, parsed = cache(partial(_names_in, goldens.project)), cache(_parsed)
    owners = {(e.name, e.target): e.at for e in reversed(goldens.approvals()) if e.kind == "output"}

    elsewhere = not_checked_out(goldens)

    def is_gone(entry: Approval) -> bool:
        file, _, test = entry.path.partition("::")
        if file_is_gone(root, entry.path):
            return file not in elsewhere
        if test:
            module = parsed(root / file) if file.endswith(".py") else None
            return module is not None and not _may_define(module, test.partition("[")[0].split("::"))
        names = names_in(entry.path)
        if names is None or entry.name in names:
            return False
        # A case may be inheriting this one, unless it has a later golden of its own.
        approved = [owners.get((heir, entry.target)) for heir in relatives(entry.name, names)]
        return all(at is not None and at >= entry.at for at in approved)

    return [entry for _, entry in sorted(newest.items()) if is_gone(entry)]


def not_checked_out(goldens: Goldens, folders: Sequence[Path] = ()) -> set[str]:
    """The files that have goldens, and that git has although this checkout lacks them."""
    project, absent = goldens.project, goldens.project.not_checked_out(folders)
    paths = {entry.path for entry in goldens.approvals()} if absent else ()
    gone = (path.partition("::")[0] for path in paths if file_is_gone(project.root, path))
    return {file for file in gone if not absent.isdisjoint((Path(file), *Path(file).parents))}


def rename_hints(goldens: Goldens, runs: Sequence[Run]) -> list[str]:
    """Lines that suggest `mv`, where a new case has the kernel or the inputs of one whose file has vanished."""
    root = goldens.project.root
    new: dict[tuple[str | None, str], list[Run]] = {}
    for run in runs:
        if run.kernel_hash and any(finding.verdict == "new" for finding in run.findings):
            for mark in (run.kernel_hash, run.inputs_digest):
                new.setdefault((mark, run.name.removeprefix(run.path)), []).append(run)
    moves: dict[str, str] = {}
    for entry in goldens.newest().values() if new else ():
        if entry.path not in moves and "::" not in entry.path and file_is_gone(root, entry.path):
            with suppress(Damaged):
                old = goldens.entries(entry.name, entry.target)[-1]
                variant = entry.name.removeprefix(entry.path)
                if heirs := new.get((old.case().kernel.hash, variant)) or _edited_heirs(old, new, variant):
                    moves[entry.path] = min(
                        heirs, key=lambda run: run.inputs_digest != old.facts.inputs_digest
                    ).path
    return [
        "Renamed? To keep its goldens and history: "
        + command(f"mv {shlex.join(relpath(root / p) for p in move)}")
        for move in sorted(moves.items())
    ]


def lost_goldens(goldens: Goldens, runs: Sequence[Run]) -> Iterator[str]:
    """Warns of the new cases whose names have had a golden, unless it was this user who undid its approval."""
    unmatched = [run for run in runs if any(finding.verdict == "new" for finding in run.findings)]
    if not (new := {run.name for run in unmatched}):
        return
    for old, name in sorted(history.moved_names(goldens.store, new).items()):
        if goldens.relatives.scopes_in(file_of(name)) and file_is_gone(goldens.project.root, file_of(name)):
            yield f"warning: `mv` gave the goldens of {old} to {name}, perhaps on another branch, so they were not used"
    me, lost = cache(partial(approver, goldens.project)), defaultdict[tuple[str, str], list[str]](list)
    wanted = {(run.name, scope) for run in unmatched for scope in Target.parse(run.device.target).scopes}
    elsewhere = []
    for name, (entry, action) in sorted(approvals.last_entries(goldens.store, new).items()):
        if action == "prune" or (action == "undo" and entry.who != me()):
            lost[action, entry.who].append(name)
        elif (
            action == "approve"
            and (name, entry.target) in wanted
            and not goldens.golden_id(name, entry.target)
        ):
            elsewhere.append(name)
    if elsewhere:
        yield (
            f"warning: {goldens.folder_name or 'the database'} does not have the golden that was "
            f"approved for {listed(elsewhere)}. It may be on another branch, or the `goldens` setting "
            f"in {SETTINGS_FILE} may have changed. See: {command('log')}"
        )
    for (action, who), names in lost.items():
        yield f"warning: `{action}` by {who} removed the golden of {listed(names)}. See: {command('log')}"


def _edited_heirs(old: Baseline, new: dict[tuple[str | None, str], list[Run]], variant: str) -> list[Run]:
    """A kernel that was edited too shows by its inputs, where it has any."""
    case = old.case()
    has_inputs = any(buffer.contents for buffer in case.buffers) or bool(case.values or variant)
    return new.get((old.facts.inputs_digest, variant), []) if has_inputs else []


def _names_in(project: Project, path: str) -> set[str] | None:
    """The names of the file's cases on any backend, those that skip included. None where that cannot be told."""
    if not path.endswith(SUFFIXES):
        return None
    contexts = (
        project.context(DeviceInfo.missing(backend), ignore_conditions)
        for backend in BACKENDS
        for ignore_conditions in (False, True)
    )
    cases = [case for context in contexts for case in read_cases(project.root / path, context)]
    if any(isinstance(case, Unrunnable) and not case.variant for case in cases):
        return None
    return {case.name for case in cases}


def _parsed(file: Path) -> ast.Module | None:
    """Tests are parsed and not collected, since what pytest collects depends on the machine."""
    try:
        return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


def _may_define(scope: ast.Module | ast.ClassDef, parts: Sequence[str]) -> bool:
    """Whether a test, given as its classes and then its function, may exist. One that could be generated does."""
    if isinstance(scope, ast.ClassDef) and (scope.bases or scope.keywords):
        return True
    if isinstance(scope, ast.Module) and _may_generate(scope, parts):
        return True
    pending, classes = list[ast.AST](scope.body), []
    while pending:
        match node := pending.pop():
            case ast.ClassDef(name=name) if name == parts[0] and parts[1:]:
                classes.append(node)
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
            ) if name == parts[0]:
                return True
            case ast.alias() if (node.asname or node.name) in (parts[0], "*"):
                return True
            case _ if not isinstance(node, _DEFINITIONS):
                pending += ast.iter_child_nodes(node)
    return any(_may_define(inner, parts[1:]) for inner in classes)


def _may_generate(module: ast.Module, parts: Sequence[str]) -> bool:
    """Whether importing it runs code that could add a test. Any helper can, through its caller's frame."""
    harmless = set(dir(builtins))
    for node in ast.walk(module):
        match node:
            case ast.Name(id=name) if name in _REFLECTIVE:
                return True
            case ast.Attribute(attr=name, ctx=ast.Store()) if name in parts:
                return True
            case ast.Import(names=aliases):
                tops = ((alias.asname, alias.name.partition(".")[0]) for alias in aliases)
                harmless |= {asname or top for asname, top in tops if top in _MAKE_NO_TESTS}
            case ast.ImportFrom(module=str(source), level=0) if source.partition(".")[0] in _MAKE_NO_TESTS:
                harmless |= {alias.asname or alias.name for alias in node.names}
    return not harmless.issuperset(_called_on_import(module))


def _called_on_import(node: ast.AST) -> Iterator[str]:
    """The name that each call and decorator starts from, such as `np` in `np.ones(3).sum()`."""
    calls = [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", [])
    for called in calls:
        while isinstance(called, ast.Attribute | ast.Subscript | ast.Call):
            called = called.func if isinstance(called, ast.Call) else called.value
        if isinstance(called, ast.Name):
            yield called.id
    is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    for child in calls if is_function else ast.iter_child_nodes(node):
        yield from _called_on_import(child)
