"""Slang modules of ours that supply what Slang lacks for CUDA and C++. They are in `include/slang`."""

import posixpath
import re

from msgspec.structs import replace

from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDED = re.compile(r'#[ \t]*include[ \t]*["<]([^">\n]+)')
_TYPED_BUFFER = re.compile(r"\b(?:RW)?Buffer\s*(?:<|\s\w+\s*[;:\[])")
_OWN_BUFFER = re.compile(r"\b(?:struct|class|interface|typealias)\s+(?:RW)?Buffer\b")
_GROUP_FUNCTION = re.compile(r"\b(?:(?:Group|Device|All)MemoryBarrier|Interlocked)\w*\s*\(")


def with_shims(kernel: Kernel, target: str) -> Kernel:
    """An imported declaration hides Slang's own. The import goes last, so that no line number moves."""
    code = _COMMENT.sub("", "\n".join(blob.text for blob in kernel.files.values()))
    needed = {
        "goldendb_typed_buffers": _TYPED_BUFFER.search(code) and not _OWN_BUFFER.search(code),
        "goldendb_groups": target == "cpp" and _GROUP_FUNCTION.search(code),
    }
    imports = "".join(f"\n\nimport {module};\n" for module, wanted in needed.items() if wanted).encode()
    if not imports:
        return kernel
    included = {posixpath.basename(name) for name in _INCLUDED.findall(code)}
    files = {
        path: blob if posixpath.basename(path) in included and path != kernel.main else Blob(blob.data + imports)
        for path, blob in kernel.files.items()
    }
    return replace(kernel, files=files, include_dirs=(*kernel.include_dirs, str(INCLUDE_DIR / "slang")))
