"""A golden-file regression database for GPU kernels. Only the names here are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldendb.api.arguments import Address, InOut, Out, Scratch, Tolerance
    from goldendb.api.case import Case
    from goldendb.api.database import Database, open
    from goldendb.api.exploration import Exploration
    from goldendb.api.result import Result, Results
    from goldendb.capturing.session import Capture, capture
    from goldendb.compare.changepoints import changepoints
    from goldendb.model.errors import GoldenDBError

__version__ = "0.2.0"
__all__ = [
    "Address",
    "Capture",
    "Case",
    "Database",
    "Exploration",
    "GoldenDBError",
    "InOut",
    "Out",
    "Result",
    "Results",
    "Scratch",
    "Tolerance",
    "capture",
    "changepoints",
    "open",
]

# Imported on first use, so that `goldendb --help`, the workers and every pytest run start quickly.
_HOMES = {
    "api.arguments": ("Address", "InOut", "Out", "Scratch", "Tolerance"),
    "api.case": ("Case",),
    "api.database": ("Database", "open"),
    "api.exploration": ("Exploration",),
    "api.result": ("Result", "Results"),
    "capturing.session": ("Capture", "capture"),
    "compare.changepoints": ("changepoints",),
    "model.errors": ("GoldenDBError",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"goldendb.{home}"), name)
    raise AttributeError(f"module 'goldendb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
