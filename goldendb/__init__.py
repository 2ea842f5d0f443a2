"""A golden-file regression database for GPU kernels. Only the names here are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldendb.api.database import Database, open
    from goldendb.model.errors import GoldenDBError

__version__ = "0.1.0"
__all__ = ["Database", "GoldenDBError", "open"]

# Imported on first use, so that `goldendb --help` and the workers start quickly.
_HOMES = {"Database": "api.database", "open": "api.database", "GoldenDBError": "model.errors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'goldendb' has no attribute {name!r}")
    return getattr(import_module(f"goldendb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
