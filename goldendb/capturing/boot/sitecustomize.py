"""`goldendb capture` puts this folder on PYTHONPATH, so that each Python it starts runs this first."""

import contextlib
import importlib
import sys
from pathlib import Path

sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]

# This file hides the installation's own, which must still run.
_this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError as error:
    if error.name != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)

# A Python without goldendb runs as it would have. The command says so if no Python had it.
with contextlib.suppress(ImportError):
    from goldendb.capturing.startup import start

    start()
