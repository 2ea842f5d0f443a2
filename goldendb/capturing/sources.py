"""Makes a kernel that stands alone from a program's source text: with copies of its headers."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from goldendb.capturing.launch import Source
from goldendb.compilers.nvcc_options import Role, parse
from goldendb.compilers.signature import demangled, split_signature
from goldendb.formats.includes import completed_by_guess, gather_kernel
from goldendb.formats.sources import Sources, SourceTree
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel, normalized

_MAIN, _HEADERS = "kernel.cu", "include"


def kernel_of(source: Source, entry: str) -> Kernel:
    options, folders = _portable(source.options)
    nowhere = Path("/goldendb-capture", _MAIN)
    text = normalized(source.text.encode()).text
    searched = [f"-I{folder}" for folder in folders]
    sources = Sources(SourceTree(Path("/")))
    found = completed_by_guess(gather_kernel(nowhere, sources, "cuda", [entry], searched, text=text), sources)
    copies = {name: found.files[target] for name, target in found.links.items() if target in found.files}
    found = replace(found, files=found.files | copies)
    files = {_MAIN: found.files[found.main]}
    headers = {Path("/", found.base, path): blob for path, blob in found.files.items() if path != found.main}
    for folder in reversed(folders):  # of two with one name, the first folder's counts
        files |= {
            f"{_HEADERS}/{path.relative_to(folder).as_posix()}": blob
            for path, blob in headers.items()
            if path.is_relative_to(folder)
        }
    if stray := [path for path in headers if not any(map(path.is_relative_to, folders))]:
        raise Unsupported(f"it includes {stray[0]}, which is not in any of its include folders")
    return Kernel("cuda", _MAIN, files, (entry,), tuple(options), (_HEADERS,) if headers else ())


def renamed(kernel: Kernel, stem: str) -> Kernel:
    """As `STEM.cu`, with its headers in `STEM.include`."""
    files = {f"{stem}.cu" if path == _MAIN else f"{stem}.{path}": blob for path, blob in kernel.files.items()}
    folders = tuple(f"{stem}.{folder}" for folder in kernel.include_dirs)
    return replace(kernel, main=f"{stem}.cu", files=files, include_dirs=folders)


def _portable(given: tuple[str, ...]) -> tuple[list[str], list[Path]]:
    """The options without what ties them to one machine, and the include folders."""
    options: list[str] = []
    folders = []
    for each in parse(given):
        if each.name == "include-path":
            folder = Path(os.path.abspath(each.value))  # noqa: PTH100
            if not (folder / "cuda_runtime.h").exists():  # every machine has its own toolkit
                folders.append(folder)
        elif each.role is not Role.ARCHITECTURE:
            options += each.words
        # Only a name such as sm_90a changes what the source may use.
        elif specific := re.search(r"_(\d+[af])\b", each.value):
            options.append(f"-arch=sm_{specific[1]}")
    return options, folders


def cpp_name(symbol: str) -> str:
    """The name that C++ knows a kernel by, such as `blas::axpy<float, 4>`."""
    return split_signature(demangled(symbol))[0]
