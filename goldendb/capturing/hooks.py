"""Hooks PyCUDA and CuPy when they are imported, and unhooks them after the last capture."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldendb.capturing.recorder import Recorder

_HOOKS = {
    "pycuda.driver": ("pycuda_hooks", "hook_driver"),
    "pycuda.compiler": ("pycuda_hooks", "hook_compiler"),
    "cupy": ("cupy_hooks", "hook"),
}

_recorders: "list[Callable[[], Recorder | None]]" = []
_undo = ExitStack()


def push(recorder: "Callable[[], Recorder | None]") -> None:
    """Of nested captures, the innermost records."""
    _recorders.append(recorder)
    if len(_recorders) == 1:
        sys.meta_path.insert(0, watcher := _ImportWatcher())
        _undo.callback(sys.meta_path.remove, watcher)
        for name in _HOOKS.keys() & sys.modules.keys():
            _hook(sys.modules[name])


def pop(recorder: "Callable[[], Recorder | None]") -> None:
    _recorders.remove(recorder)
    if not _recorders:
        _undo.close()


def current() -> "Recorder | None":
    return _recorders[-1]() if _recorders else None


def _hook(module: ModuleType) -> None:
    home, function = _HOOKS[module.__name__]
    try:
        getattr(importlib.import_module(f"goldendb.capturing.{home}"), function)(module, _undo)
    except Exception as error:  # the program must run all the same
        if recorder := current():
            recorder.miss(module.__name__, f"this version cannot be hooked ({error!r})")


class _ImportWatcher:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _HOOKS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and _recorders:
                _hook(module)

        spec.loader.exec_module = execute_and_hook
        return spec  # type: ignore[no-any-return]
