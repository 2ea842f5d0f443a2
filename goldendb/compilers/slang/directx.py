"""HLSL that was written for DXC, in a form that means the same to Slang. No edit moves a line."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from goldendb.compilers.slang.implicit_registers import SPACE_ONLY, renumbered
from goldendb.compilers.spirv import clip_distances_as_cull
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.blob import Blob
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import Reflection

_NARROW_TYPE = re.compile(r"\b(half|min1[06]float|min1[26]int|min16uint)([1-4](?:x[1-4])?)?\b")
_WIDE = {"float": "float", "half": "float", "uint": "uint", "int": "int"}
_NARROW = {"float": "half", "half": "half", "uint": "uint16_t", "int": "int16_t"}
_HALF_LITERAL = re.compile(r"(?<![\w.])((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?)[hH]\b")
_PLACEMENT = re.compile(r":\s*packoffset\s*\([^)]*\)|\[\[\s*vk::(?:counter_)?binding\s*\([^)]*\)\s*\]\]")
_COLUMN_MAJOR = re.compile(r"\bcolumn_major\b")
_COUNTER_CALL = re.compile(r"\b(In|De)crementCounter\b")
_TYPED_ACCESS = re.compile(r"\b(Load|Store)\s*<")
_NEEDS_KNOWN_FORMATS = re.compile(r"\bInterlocked|int64_t")
_CULL, _CLIP = re.compile(r"\bSV_CullDistance", re.I), re.compile(r"\bSV_ClipDistance", re.I)
_WRONG_ON_CUDA = {
    rb"txq.num_mipmap_levels not available": "give the dimensions or number of a texture's mip levels",
    rb"\batomic\w+\([\w>.-]+\[": "do atomics on a texture",
}
# DXC's flags, which `prepare` puts in Slang's terms.
_LAYOUT_FLAGS = {f"-fvk-use-{rules}-layout" for rules in ("dx", "scalar", "gl")}
_LEVELS = {f"-O{level}" for level in "0123d"}
_DXC_FLAGS = {"-enable-16bit-types", "-Gis", "-Zpr", "-Zpc", *_LAYOUT_FLAGS, *_LEVELS}
# See include/slang/intrinsics.h.
_MATH_FLAGS = {"cpp": ["-DSLANG_DIRECTX_MATH"], "cuda": ["-DSLANG_DIRECTX_MATH", "-Xnvrtc", "--ftz=true"]}


def prepare(
    reflect: Callable[[Workspace], Reflection], space: Workspace, target: str
) -> tuple[Kernel, Reflection]:
    """The kernel to compile for Slang's `target`, and the registers and layouts that it has on DirectX."""
    plain, adapted = forms(space.kernel, target)
    return adapted, renumbered(reflect(space.holding(plain)), _source(space.kernel))


def forms(kernel: Kernel, target: str) -> tuple[Kernel, Kernel]:
    """The one that gives DirectX's registers and layouts, and the one for Slang's `target`."""
    if target != "spirv" and kernel.shader and kernel.shader.stages:
        raise Unsupported(
            "vertex and pixel shaders need the vulkan backend, which is the only one that can draw"
        )
    given, source = kernel.options, _source(kernel)
    others = [
        option for option in given if option not in _DXC_FLAGS
    ]  # macros, and what a user gave for Slang
    packing = next((option for option in reversed(given) if option in ("-Zpr", "-Zpc")), "-Zpc")
    order = f"-matrix-layout-{'row' if packing == '-Zpr' else 'column'}-major"
    kernel = _edited(kernel, lambda text: _in_slangs_dialect(text, "-enable-16bit-types" in given))
    kernel = _extended(_without(kernel, SPACE_ONLY), "intrinsics", _intrinsics_for(source))
    plain = replace(kernel, options=(order, *others))

    # The binder goes by the reflection of that one, so for the target Slang may put things wherever they fit.
    kernel = _without(kernel, _PLACEMENT)
    if _COUNTER_CALL.search(source):
        kernel = _edited(
            kernel, lambda text: re.sub(r"\bRWStructuredBuffer\b", "GoldendbCountedBuffer", text)
        )
        kernel = _extended(kernel, "counted", _supplement("counted"))
    if _only_culls(source):
        kernel = _edited(kernel, lambda text: _CULL.sub("SV_ClipDistance", text))
    # Slang's C++ and CUDA fail on column-major matrices in structs, so the binder transposes them.
    # It cannot where the shader reads raw bytes as a type.
    if target != "spirv" and not _TYPED_ACCESS.search(source):
        kernel, order = _without(kernel, _COLUMN_MAJOR), "-matrix-layout-row-major"
    flags = _flags(given, keep_layout=target == "spirv" and "push_constant" in source)
    if target == "spirv" and not _NEEDS_KNOWN_FORMATS.search(source):
        flags.append(
            "-default-image-format-unknown"
        )  # the pipeline gives texel formats, not the element type
    return plain, replace(kernel, options=(order, *flags, *_MATH_FLAGS.get(target, ()), *others))


def corrected(original: Kernel, code: bytes) -> bytes:
    """Corrects the code that Slang generated, or refuses it where that cannot be done."""
    for pattern, lack in _WRONG_ON_CUDA.items():
        if re.search(pattern, code):
            raise Unsupported(f"Slang's CUDA cannot {lack}")
    # Slang's cull distances are invalid SPIR-V, so they are compiled as clip distances and changed back.
    is_drawn = original.shader and original.shader.stages
    return clip_distances_as_cull(code) if is_drawn and _only_culls(_source(original)) else code


def _source(kernel: Kernel) -> str:
    return re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", "\n".join(blob.text for blob in kernel.files.values()))


def _only_culls(source: str) -> bool:
    return bool(_CULL.search(source) and not _CLIP.search(source))


def _flags(given: Sequence[str], keep_layout: bool) -> list[str]:
    """Only push constants need a layout flag: all other bytes are rearranged."""
    # DXC lays them out as it does a structured buffer, which on DirectX is the scalar layout.
    flags = [flag.replace("-dx-", "-scalar-") for flag in given if keep_layout and flag in _LAYOUT_FLAGS]
    flags += [flag.replace("-Od", "-O0") for flag in given if flag in _LEVELS]
    return flags + ["-fp-mode", "precise"] * ("-Gis" in given)


def _in_slangs_dialect(text: str, narrow: bool) -> str:
    """Slang's `half` always has 16 bits, and it has no `min16` types or `unsigned int`."""

    def respelled(found: re.Match[str]) -> str:
        return (_NARROW if narrow else _WIDE)[re.sub(r"min\d+", "", found[1])] + (found[2] or "")

    text = _NARROW_TYPE.sub(respelled, re.sub(r"\bunsigned[ \t]+int", "uint", text))
    return text if narrow else _HALF_LITERAL.sub(r"\1f", text)


def _intrinsics_for(source: str) -> str:
    called = set(re.findall(r"(\w+)\s*\(", source))
    paragraphs = _supplement("intrinsics").split("\n\n")
    return "\n".join(text for text in paragraphs if re.findall(r"\w+", text)[0] in called)


@cache
def _supplement(name: str) -> str:
    return (INCLUDE_DIR / "directx" / f"{name}.slang").read_text(encoding="utf-8")


def _extended(kernel: Kernel, name: str, code: str) -> Kernel:
    """Slang lets a use precede its declaration, so ours go last in each file that holds an entry."""
    roots = {kernel.main, *(entry.rpartition(":")[0] for entry in kernel.entries)}.intersection(kernel.files)
    addition = f'\n\n#line 1 "goldendb/{name}.slang"\n{code}\n'.encode() if code else b""
    return replace(
        kernel, files=kernel.files | {root: Blob(kernel.files[root].data + addition) for root in roots}
    )


def _without(kernel: Kernel, pattern: re.Pattern[str]) -> Kernel:
    return _edited(kernel, lambda text: pattern.sub(lambda found: re.sub(".", " ", found[0]), text))


def _edited(kernel: Kernel, edit: Callable[[str], str]) -> Kernel:
    return replace(
        kernel, files={name: Blob(edit(blob.text).encode()) for name, blob in kernel.files.items()}
    )
