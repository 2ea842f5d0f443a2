"""Writes a run out as a folder, fit to attach to a bug report."""

import posixpath
import shlex
from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click
from msgspec.structs import replace

from goldendb.api.session import Session
from goldendb.compare.golden import staleness
from goldendb.compilers.spirv import is_spirv, split_modules
from goldendb.compilers.workspace import write_sources
from goldendb.formats.native.spelling import toml_value
from goldendb.formats.native.writer import file_name, write_case
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.case import Case
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.expectations import ExpectedValues, SlangExpectation
from goldendb.model.outcome import Output
from goldendb.model.run import Run, short
from goldendb.model.targets import LANGUAGES
from goldendb.project import SETTINGS_FILE
from goldendb.report.details import buffer_array, npy_bytes, run_details
from goldendb.report.explanation import brief_lines, layer_lines
from goldendb.runner.replay import stored_case
from goldendb.store import Store
from goldendb.store.writer import save_runs
from goldendb.triage.diagnosis import Diagnosis, diagnose

_DATABASE, _SCRIPT = "repro.db", "compile.sh"


@dataclass(frozen=True)
class Repro:
    command: str  # to type within the folder
    expected: str  # where the expected outputs came from
    built: tuple[str, ...]  # the files that are of use without goldendb


def write_repro(session: Session, run_id: str, folder: Path) -> Repro:
    diagnosis = diagnose(session.goldens, run_id)
    run, case = diagnosis.run, stored_case(diagnosis.run)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder. Name another with -o")
    files = {path: blob.data for path, blob in case.kernel.files.items()}
    _check_paths(files | dict.fromkeys([*case.kernel.links, *case.kernel.folders], b""))
    expected, origin = _expected(diagnosis, case)
    files |= _arrays("actual", [(output.name, output.array) for output in run.outputs or ()])
    command = f"goldendb run . --backend {run.device.backend}"
    try:
        name = file_name(posixpath.basename(case.path).partition(".")[0])
        write_case(_expecting(case, expected), folder, name, f"From goldendb's run {run.id}.")
    except CaseError:  # a Slang test or a pipeline, whose bindings a case file cannot hold
        inputs = [(b.name, array) for b in case.buffers if (array := buffer_array(run, b, True)) is not None]
        files |= _arrays("inputs", inputs) | _arrays("expected", [(o.name, o.array) for o in expected])
        files |= dict(_expected_texts(case))
        with closing(Store(folder / _DATABASE, create=True)) as alone:
            save_runs(alone, session.batch(run.batch), [run])
        command = f"goldendb replay {short(run.id)} --rebuild --db {_DATABASE}"
    choice, settings = _toolchain_choice(run.build.spec if run.build else None)
    built = _built_files(run, case) if run.build else {}
    built = {_unused(name, files): data for name, data in built.items()}
    repro = Repro(command + choice, origin, tuple(built))
    notes = click.unstyle("\n".join(_notes(session, diagnosis, repro))) + "\n"
    _write(folder, {SETTINGS_FILE: settings.encode(), "README.txt": notes.encode(), **files, **built})
    write_sources(case.kernel, folder)  # its links and empty folders
    return repro


def _toolchain_choice(spec: ToolchainSpec | None) -> tuple[str, str]:
    """The end of the command, and the settings that it needs."""
    if not (spec and spec.options):
        return f" --toolchain {shlex.quote(str(spec))}" * bool(spec), ""
    keys = {"kind": spec.kind, "path": spec.path, "options": spec.options}
    lines = [f"[toolchains.{spec.kind}]", *(f"{k} = {toml_value(v)}" for k, v in keys.items() if v)]
    return f" --toolchain {spec.kind}", "\n".join(lines) + "\n"


def _built_files(run: Run, case: Case) -> dict[str, bytes]:
    assert run.build
    files = {_SCRIPT: _script(run.build).encode()} if run.build.commands else {}
    if case.kernel.language in LANGUAGES:  # any other is its own binary
        if is_spirv(binary := run.build.binary.data):
            files |= {f"binary/module-{n}.spv": module for n, module in enumerate(split_modules(binary))}
        elif binary and run.device.backend == "cuda" and not case.kernel.is_function:
            files["binary/module-0.cubin"] = binary
    return files


def _script(build: Build) -> str:
    """What is stored may be anyone's text, so all of it is quoted."""
    program = build.commands[0][0]
    lines = [
        "#!/bin/sh",
        f"# Compiled by {' '.join(build.toolchain.split())}. To try another: COMPILER=PATH sh {_SCRIPT}",
        "set -e",
        'cd "$(dirname "$0")"',
        f'[ -n "$COMPILER" ] || COMPILER={shlex.quote(program)}',
        *(f'"$COMPILER" {shlex.join(c[1:])}' if c[0] == program else shlex.join(c) for c in build.commands),
    ]
    return "\n".join(lines) + "\n"


def _unused(name: str, taken: Container[str]) -> str:
    return _unused(f"goldendb-{name}", taken) if name in taken or name.partition("/")[0] in taken else name


def _expected(diagnosis: Diagnosis, case: Case) -> tuple[Sequence[Output], str]:
    run, golden = diagnosis.run, diagnosis.golden or diagnosis.last_good
    is_comparable = golden and golden.inputs_digest == run.inputs_digest and run.verdict != "fail"
    if (
        is_comparable
        and golden
        and golden.outputs
        and not staleness({}, golden.outputs, {}, run.outputs or golden.outputs)
    ):
        return golden.outputs, f"those of the good run {short(golden.id)}"
    if case.expectations:
        return (), "those given in the case file"
    return run.outputs or (), "this run's own, as it has no comparable golden" if run.outputs else "not known"


def _expecting(case: Case, outputs: Sequence[Output]) -> Case:
    given = [ExpectedValues(o.name, o.data, case.buffer(o.name).tolerance) for o in outputs]
    return replace(case, expectations=(*given, *case.expectations), xfail=None)


def _expected_texts(case: Case) -> Iterator[tuple[str, bytes]]:
    """A Slang test's own source is its case file, and its results may stand beside it."""
    for expectation in case.expectations:
        if isinstance(expectation, SlangExpectation) and expectation.origin.endswith(".expected.txt"):
            name = posixpath.basename(expectation.origin)
            yield posixpath.join(posixpath.dirname(case.kernel.main), name), expectation.text.data


def _arrays(folder: str, arrays: Sequence[tuple[str, Array]]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name, array in arrays:
        path = f"{folder}/{file_name(name)}"
        is_taken = f"{path}.npy".lower() in map(str.lower, files)
        files[f"{path}.{len(files)}.npy" if is_taken else f"{path}.npy"] = npy_bytes(array)
    return files


def _notes(session: Session, diagnosis: Diagnosis, repro: Repro) -> Iterator[str]:
    run = diagnosis.run
    yield from brief_lines(diagnosis)
    yield from ("", f"To reproduce, in this folder: {repro.command}")
    yield f"The expected outputs are {repro.expected}. What the run gave is in actual/."
    if _DATABASE in repro.command:
        yield f"That command compiles the sources in {_DATABASE}, so editing the copies here changes nothing."
    for name in repro.built:
        is_script = name.endswith(_SCRIPT)
        yield f"To compile it without goldendb: sh {name}" if is_script else f"The compiler wrote {name}."
    yield from layer_lines(diagnosis)
    yield from ("", *list(run_details(run, session.batch(run.batch)))[1:])


def _check_paths(files: dict[str, bytes]) -> None:
    for path in files:
        parts = path.replace("\\", "/").split("/")
        if "\0" in path or {"", "..", ".git"} & {part.lower() for part in parts}:
            raise UsageError(
                f"the stored path {path!r} does not name a file inside the folder. Nothing was written"
            )


def _write(folder: Path, files: dict[str, bytes]) -> None:
    _check_paths(files)
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}") from None
