"""Where the CUDA toolkit's headers and programs are."""

import os
import re
import shutil
from functools import cache
from pathlib import Path


@cache
def program(name: str) -> Path | None:
    """A toolkit's own folder goes before PATH, so that nvcc and ptxas are of one version."""
    nvcc = shutil.which("nvcc")
    homes = [
        os.environ.get("CUDA_HOME"),
        os.environ.get("CUDA_PATH"),
        nvcc and Path(nvcc).resolve().parents[1],
    ]
    folders = [str(Path(home, "bin")) for home in (*homes, "/usr/local/cuda") if home]
    found = shutil.which(name, path=os.pathsep.join(folders)) or shutil.which(name)
    return Path(found) if found else None


@cache
def include_dirs() -> tuple[str, ...]:
    from cuda.pathfinder import find_nvidia_header_directory

    nvcc = program("nvcc")
    beside_nvcc = nvcc.resolve().parents[1] / "include" if nvcc else None
    # A whole toolkit goes first: the runtime's wheel lacks headers that its own headers include.
    if beside_nvcc and (beside_nvcc / "cuda_runtime.h").is_file():
        return tuple(str(folder) for folder in (beside_nvcc, beside_nvcc / "cccl") if folder.is_dir())
    found = (find_nvidia_header_directory(package) for package in ("cudart", "cccl"))
    return tuple(dict.fromkeys(folder for folder in found if folder))


@cache
def headers_version() -> str:
    for folder in include_dirs():
        header = Path(folder, "cuda_runtime_api.h")
        if header.is_file() and (match := re.search(rb"#define CUDART_VERSION\s+(\d+)", header.read_bytes())):
            number = int(match[1])
            return f"CUDA headers {number // 1000}.{number % 1000 // 10}"
    return "no CUDA headers"
