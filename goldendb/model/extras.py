"""Advice on installing the optional dependencies."""

import shlex
import shutil
import sys
from importlib.util import find_spec

_NVRTC = ("cuda-bindings>=12.9", "cuda-pathfinder>=1.3")
_VULKAN = ("vulkan>=1.3.275.1",)
# As in pyproject.toml. goldendb is not on PyPI, so advice names these packages and never `goldendb[extra]`.
EXTRAS = {
    "nvrtc": _NVRTC,
    "cuda": (*_NVRTC, "nvidia-ml-py>=12.550", "pycuda>=2025.1"),
    "vulkan": _VULKAN,
    "slang": (*_VULKAN, "slangpy==0.43.1"),
    "postgres": ("psycopg[binary]>=3.2",),
    "cluster": ("distributed>=2025.1",),
    "parquet": ("pyarrow>=16",),
}


def install_command(extra: str, *options: str) -> str:
    """Returns a command that installs an extra's packages into the running Python, from any folder."""
    return pip_install(*options, *EXTRAS[extra])


def pip_install(*arguments: str) -> str:
    """Returns a `pip install` command for the running Python, whose environment may not be active or have pip."""
    python, words = shlex.quote(sys.executable), shlex.join(arguments)
    if find_spec("pip"):
        return f"{python} -m pip install {words}"
    if shutil.which("uv"):
        return f"uv pip install --python {python} {words}"
    return f"{python} -m ensurepip && {python} -m pip install {words}"
