"""Calls a case's Python reference."""

import inspect
import os
import pkgutil
import re
import runpy
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from itertools import filterfalse
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from goldendb.compilers.tools import Library
from goldendb.model.blob import Blob
from goldendb.model.case import Bytes, Case
from goldendb.model.casting import cast
from goldendb.model.dtypes import view, word_of
from goldendb.model.errors import CaseError
from goldendb.model.expectations import ExpectedValues, Reference
from goldendb.worker import supervision


def _installed_by_pip(folder: str) -> set[str]:
    """What `pip install --target` put there, perhaps beside the user's own modules."""
    records = Path(folder).glob("*.dist-info/RECORD")
    lines = (line for record in records for line in record.read_text(errors="replace").splitlines())
    return {os.path.join(folder, name) for name in {re.split("[/,]", line)[0] for line in lines} - {"", ".."}}


_SITES = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages", "lib-dynload"))]
_LIBRARIES = tuple(
    os.path.join(os.path.normpath(folder), "")
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
        *_SITES,
        *(path for entry in sys.path if entry and entry not in _SITES for path in _installed_by_pip(entry)),
        *np.__path__,
    )
)
_WORKERS_PACKAGES = {name.partition(".")[0] for name in sys.modules}
_loaded: dict[str, Library] = {}  # the shared libraries that references have loaded, as ctypes does


def expected_values(reference: Reference, case: Case, cwd: str | None = None) -> list[ExpectedValues]:
    """The case's contents are bytes already."""
    for library in _loaded.values():
        library.check()
    try:
        results = _call(reference, case, cwd)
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


def _call(reference: Reference, case: Case, cwd: str | None) -> object:
    folder = Path(reference.file).parent
    try:
        with _own_state(cwd), _own_modules(folder):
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
        for name in sorted(_modules_in(folder) & _WORKERS_PACKAGES):
            if f"'{name}'" in message:
                message += (
                    f". goldendb itself uses a module named {name}, so rename the one beside the reference"
                )
        raise CaseError(message) from None


@contextmanager
def _own_state(cwd: str | None) -> Iterator[None]:
    """The worker outlives the call, and must not pass on its folder, its settings or an outdated library."""
    previous, environment, libraries = os.open(".", os.O_PATH), dict(os.environ), _shared_libraries()
    try:
        os.chdir(cwd or ".")
        with np.errstate(**np.geterr()):
            yield
    finally:
        os.fchdir(previous)
        os.close(previous)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for path in filterfalse(_is_installed, _shared_libraries() - libraries):
            try:
                _loaded[path] = Library([Path(path)])
            except OSError:  # it has been deleted, and another of its name would not be loaded
                supervision.retire()


def _shared_libraries() -> set[str]:
    with suppress(OSError):
        return set(re.findall(r" r-xp [^/\n]*(/.*)", os.fsdecode(Path("/proc/self/maps").read_bytes())))
    return set()


def _modules_in(folder: Path) -> set[str]:
    return {name for _, name, _ in pkgutil.iter_modules([str(folder)])}


@contextmanager
def _own_modules(folder: Path) -> Iterator[None]:
    """What is imported within is read from its source, and then forgotten, unless it is an installed library."""
    path, hooks = list(sys.path), list(sys.meta_path)
    get_code = SourceFileLoader.get_code

    def fresh_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        """Bytecode is trusted by its source's size and second, which an edit may keep."""
        if _is_installed(loader.path):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    # A neighbour wins over a library of its name, even if another reference has imported that.
    neighbours = _modules_in(folder) - _WORKERS_PACKAGES
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if _package(name) in neighbours}
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    SourceFileLoader.get_code = fresh_code  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        del SourceFileLoader.get_code
        new = {name: module for name, module in sys.modules.copy().items() if name not in before}
        own = {name for name, module in new.items() if _is_users(module) and _package(name) != "goldendb"}
        for name, module in new.items():
            if name in own or _package(name) in own:
                del sys.modules[name]
                if str(_attribute(module, "__file__")).endswith(tuple(EXTENSION_SUFFIXES)):
                    supervision.retire()  # a process loads machine code once
        sys.modules.update(hidden)
        sys.path[:] = path
        sys.meta_path[:] = [
            h for h in sys.meta_path if h in hooks or getattr(h, "__module__", "") in sys.modules
        ]
        sys.path_importer_cache.clear()  # it has the listings of folders


def _package(module: str) -> str:
    return module.partition(".")[0]


def _attribute(module: object, name: str) -> Any:
    """Without waking a module that loads lazily."""
    return inspect.getattr_static(module, name, None)


def _is_installed(path: str) -> bool:
    return f"{os.path.normpath(path)}/".startswith(_LIBRARIES)


def _is_users(module: object) -> bool:
    if isinstance(file := _attribute(module, "__file__"), str):
        return not _is_installed(file) and (
            os.path.isabs(file) or os.path.exists(file)
        )  # PyTorch makes some up
    spec = _attribute(module, "__spec__")
    # A namespace package's own iterator would search for it anew.
    folders = getattr(getattr(spec, "submodule_search_locations", None), "_path", ())
    return not all(map(_is_installed, folders))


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
