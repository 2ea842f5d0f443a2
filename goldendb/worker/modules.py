"""Keeps the modules of one of the user's files apart from another's, in a worker that outlives both."""

import inspect
import os
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from goldendb.worker import supervision


def _installed_by_pip(folder: str) -> set[str]:
    """What `pip install --target` put there, perhaps beside the user's own modules."""
    records = Path(folder).glob("*.dist-info/RECORD")
    lines = (line for record in records for line in record.read_text(errors="replace").splitlines())
    return {os.path.join(folder, name) for name in {re.split("[/,]", line)[0] for line in lines} - {"", ".."}}


SITES = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages", "lib-dynload"))]
_LIBRARIES = tuple(
    os.path.join(os.path.normpath(folder), "")
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
        *SITES,
        *(path for entry in sys.path if entry and entry not in SITES for path in _installed_by_pip(entry)),
        *np.__path__,
    )
)
WORKERS_PACKAGES = {name.partition(".")[0] for name in sys.modules}


def shared_libraries() -> set[str]:
    with suppress(OSError):
        return set(re.findall(r" r-xp [^/\n]*(/.*)", os.fsdecode(Path("/proc/self/maps").read_bytes())))
    return set()


def modules_in(folder: str) -> set[str]:
    return {name for _, name, _ in pkgutil.iter_modules([folder])}


@contextmanager
def own_modules(folders: Sequence[str]) -> Iterator[None]:
    """What is imported within is read from its source, and then forgotten, unless it is an installed library."""
    path, hooks = list(sys.path), list(sys.meta_path)
    get_code = SourceFileLoader.get_code

    def fresh_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        """Bytecode is trusted by its source's size and second, which an edit may keep."""
        if is_installed(loader.path):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    # A neighbour wins over a library of its name, even if another file has imported that.
    neighbours = {name for folder in folders for name in modules_in(folder)} - WORKERS_PACKAGES
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if _package(name) in neighbours}
    before = set(sys.modules)
    sys.path[:0] = folders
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


def is_installed(path: str) -> bool:
    return f"{os.path.normpath(path)}/".startswith(_LIBRARIES)


def _is_users(module: object) -> bool:
    if isinstance(file := _attribute(module, "__file__"), str):
        return not is_installed(file) and (
            os.path.isabs(file) or os.path.exists(file)
        )  # PyTorch makes some up
    spec = _attribute(module, "__spec__")
    # A namespace package's own iterator would search for it anew.
    folders = getattr(getattr(spec, "submodule_search_locations", None), "_path", ())
    return not all(map(is_installed, folders))


@contextmanager
def own_environment() -> Iterator[None]:
    environment = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
