"""Calls a case's Python reference."""

import inspect
import os
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from goldendb.compilers.tools import Library
from goldendb.model.blob import Blob
from goldendb.model.case import Bytes, Case, Return
from goldendb.model.casting import as_output, cast
from goldendb.model.dtypes import view, word_of
from goldendb.model.errors import CaseError
from goldendb.model.expectations import ExpectedValues, Reference
from goldendb.model.text import FEW, listed
from goldendb.worker import supervision
from goldendb.worker.modules import (
    WORKERS_PACKAGES,
    is_installed,
    modules_in,
    own_environment,
    own_modules,
    shared_libraries,
)

_loaded: dict[str, Library] = {}  # the shared libraries that references have loaded, as ctypes does


def expected_values(
    reference: Reference, case: Case, cwd: str | None = None
) -> tuple[list[ExpectedValues], list[Return]]:
    """Of the case's outputs, and of what its function will return. The case's contents are bytes already."""
    for library in _loaded.values():
        library.check()
    try:
        results = _call(reference, case, cwd)
        outputs = {buffer.name: buffer for buffer in case.buffers if buffer.is_output}
        if case.kernel.is_function and not outputs and not isinstance(results, Mapping | None):
            results = (
                {f"result{i}": v for i, v in enumerate(results)}
                if isinstance(results, tuple)
                else {"result": results}
            )
        if not isinstance(results, Mapping) or not results:
            raise CaseError(
                f"it must return a dict of expected outputs, with keys from: {listed(outputs, FEW)}"
            )
        expected, returns, declared = [], [], {rules.name: rules for rules in case.returns}
        for name, values in results.items():
            if name not in outputs and case.kernel.is_function:
                rules = declared.get(name, Return(name))
                returns.append(replace(rules, expected=as_output(name, values), origin=reference.label))
                continue
            if not (buffer := outputs.get(name)):
                raise CaseError(
                    f"it returns {name!r}, but the outputs are: {listed(outputs, FEW, str(name))}"
                )
            try:
                data = cast(values, buffer.dtype, buffer.shape, pad=buffer.partial)
            except CaseError as error:
                raise CaseError(f"its {name!r}: {error}") from None
            blob = Blob(data, word_of(buffer.dtype))
            expected.append(ExpectedValues(name, blob, reference.tolerances[name], reference.label))
        return expected, returns
    except CaseError as error:
        raise CaseError(f"reference {reference.label}: {error}") from None


def _call(reference: Reference, case: Case, cwd: str | None) -> object:
    folder = str(Path(reference.file).parent)
    try:
        with _own_state(cwd), own_modules([folder]):
            function = runpy.run_path(reference.file).get(reference.function)
            if not callable(function):
                raise CaseError(f"the file has no function {reference.function!r}")
            return function(**_arguments(function, reference, case))
    except CaseError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == reference.file
        ]
        message = f"{f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}: {error}"
        for name in sorted(modules_in(folder) & WORKERS_PACKAGES):
            if f"'{name}'" in message:
                message += (
                    f". goldendb itself uses a module named {name}, so rename the one beside the reference"
                )
        raise CaseError(message) from None


@contextmanager
def _own_state(cwd: str | None) -> Iterator[None]:
    """The worker outlives the call, and must not pass on its folder, its settings or an outdated library."""
    previous, libraries = os.open(".", os.O_PATH), shared_libraries()
    try:
        os.chdir(cwd or ".")
        with np.errstate(**np.geterr()), own_environment():
            yield
    finally:
        os.fchdir(previous)
        os.close(previous)
        for path in filterfalse(is_installed, shared_libraries() - libraries):
            try:
                _loaded[path] = Library([Path(path)])
            except OSError:  # it has been deleted, and another of its name would not be loaded
                supervision.retire()


def _arguments(function: Callable[..., object], reference: Reference, case: Case) -> dict[str, Any]:
    offered: dict[str, Any] = dict(reference.params)
    offered |= {value.name: view(value.data, value.dtype, value.shape).copy()[()] for value in case.values}
    parameters = inspect.signature(function).parameters.values()
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
    wanted = {parameter.name for parameter in parameters}
    for buffer in case.buffers:
        offered[buffer.name] = None
        if takes_all or buffer.name in wanted:
            data = (
                buffer.contents.data.copied()
                if isinstance(buffer.contents, Bytes)
                else np.zeros(buffer.size, np.uint8)
            )
            offered[buffer.name] = view(data, buffer.dtype, buffer.shape)
    for parameter in parameters:
        is_required = parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
        if is_required and parameter.name not in offered:
            raise CaseError(
                f"it has a parameter {parameter.name!r}, but the args and params "
                f"are: {listed(offered, FEW, parameter.name)}"
            )
    return {name: value for name, value in offered.items() if takes_all or name in wanted}
