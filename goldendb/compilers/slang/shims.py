"""Changes to a kernel that supply what Slang lacks for CUDA and C++. The modules are in `include/slang`."""

import posixpath
import re

from msgspec.structs import replace

from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import TypeLayout

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDED = re.compile(r'#[ \t]*include[ \t]*["<]([^">\n]+)')
_TYPED_BUFFER = re.compile(r"\b(?:RW)?Buffer\s*(?:<|\s\w+\s*[;:\[])")
_OWN_BUFFER = re.compile(r"\b(?:struct|class|interface|typealias)\s+(?:RW)?Buffer\b")
_FORMAT = re.compile(
    rb'\[(\[)?\s*(?:format|vk::image_format)\s*\(\s*"(?!r(?:g|gba)?16f")\w+"\s*\)\s*\](?(1)\])'
)
_GROUP_SHARED = re.compile(rb"\b(?:static[ \t]+)?groupshared(?:[ \t]+static)?\b")
_GROUP_FUNCTIONS = (
    *(
        f"{scope}MemoryBarrier{sync}"
        for scope in ("Group", "Device", "All")
        for sync in ("", "WithGroupSync")
    ),
    *(f"Interlocked{name}" for name in ("Add", "And", "Or", "Xor", "Min", "Max", "Exchange")),
    *("InterlockedCompareExchange", "InterlockedCompareStore"),
)


def with_typed_buffers(kernel: Kernel) -> Kernel:
    code = _code_of(kernel)
    wanted = _TYPED_BUFFER.search(code) and not _OWN_BUFFER.search(code)
    return _importing(kernel, "goldendb_typed_buffers") if wanted else kernel


def with_group_operations(kernel: Kernel) -> Kernel:
    """An imported function would only overload Slang's own, so macros give ours other names."""
    renames = (f"-D{name}=goldendb_{name}" for name in _GROUP_FUNCTIONS)
    # Slang takes a `groupshared` variable for a thread's own, and moves its loads past barriers.
    files = {path: Blob(_GROUP_SHARED.sub(b"__global", blob.data)) for path, blob in kernel.files.items()}
    kernel = replace(kernel, files=files)
    return replace(_importing(kernel, "goldendb_groups"), options=(*kernel.options, *renames))


def without_formats(kernel: Kernel) -> Kernel:
    """Slang's CUDA reads a surface of any declared format as halves. Without one, the host converts."""
    files = {
        path: Blob(_FORMAT.sub(lambda found: re.sub(rb".", b" ", found[0]), blob.data))
        for path, blob in kernel.files.items()
    }
    return replace(kernel, files=files)


def undisguised(layout: TypeLayout) -> TypeLayout:
    """What one of our structs stands for."""
    match [field.name for field in layout.fields]:
        case ["goldendb_elements", "goldendb_counter"]:
            return replace(
                layout.fields[0].type, name=layout.name, size=layout.size, counter=layout.fields[1]
            )
        case ["goldendb_value"]:
            return layout.fields[0].type
    return layout


def _code_of(kernel: Kernel) -> str:
    return _COMMENT.sub("", "\n".join(blob.text for blob in kernel.files.values()))


def _importing(kernel: Kernel, module: str) -> Kernel:
    """An imported type hides Slang's own. The import goes last, so that no line number moves."""
    included = {posixpath.basename(name) for name in _INCLUDED.findall(_code_of(kernel))}
    files = {
        path: Blob(blob.data + f"\n\nimport {module};\n".encode())
        for path, blob in kernel.files.items()
        if path == kernel.main or not (posixpath.basename(path) in included or b"\0" in blob.data)
    }
    folders = (*kernel.include_dirs, str(INCLUDE_DIR / "slang"))
    return replace(kernel, files=kernel.files | files, include_dirs=folders)
