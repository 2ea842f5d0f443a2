"""Calls a case's Python reference."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from goldendb.model.blob import Blob
from goldendb.model.case import Bytes, Case
from goldendb.model.casting import cast
from goldendb.model.dtypes import view, word_of
from goldendb.model.errors import CaseError
from goldendb.model.expectations import ExpectedValues, Reference


def expected_values(reference: Reference, case: Case) -> list[ExpectedValues]:
    """The case's contents are bytes already."""
    try:
        results = _call(reference, case)
        outputs = {buffer.name: buffer for buffer in case.buffers if buffer.is_output}
        if not isinstance(results, Mapping) or not results:
            raise CaseError(
                f"it must return a dict of expected outputs, with keys from: {', '.join(outputs)}"
            )
        expected = []
        for name, values in results.items():
            if not (buffer := outputs.get(name)):
                raise CaseError(f"it returns {name!r}, but the outputs are: {', '.join(outputs)}")
            try:
                data = cast(values, buffer.dtype, buffer.shape, pad=buffer.partial)
            except CaseError as error:
                raise CaseError(f"its {name!r}: {error}") from None
            blob = Blob(data, word_of(buffer.dtype))
            expected.append(ExpectedValues(name, blob, reference.tolerances[name], reference.label))
        return expected
    except CaseError as error:
        raise CaseError(f"reference {reference.label}: {error}") from None


def _call(reference: Reference, case: Case) -> object:
    folder = Path(reference.file).parent
    known_modules = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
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
        raise CaseError(f"{f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(folder))
        # Another folder's reference may import a neighbour of the same name.
        for name in set(sys.modules) - known_modules:
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == folder:
                del sys.modules[name]


def _arguments(function: Callable[..., object], reference: Reference, case: Case) -> dict[str, Any]:
    offered: dict[str, Any] = dict(reference.params)
    offered |= {value.name: view(value.data, value.dtype, value.shape).copy()[()] for value in case.values}
    parameters = inspect.signature(function).parameters.values()
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
    wanted = {parameter.name for parameter in parameters}
    for buffer in case.buffers:
        offered[buffer.name] = None
        if takes_all or buffer.name in wanted:
            data = buffer.contents.data.data if isinstance(buffer.contents, Bytes) else bytes(buffer.size)
            offered[buffer.name] = view(np.frombuffer(data, np.uint8).copy(), buffer.dtype, buffer.shape)
    for parameter in parameters:
        is_required = parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
        if is_required and parameter.name not in offered:
            raise CaseError(f"it wants {parameter.name!r}, but the args and params are: {', '.join(offered)}")
    return {name: value for name, value in offered.items() if takes_all or name in wanted}
