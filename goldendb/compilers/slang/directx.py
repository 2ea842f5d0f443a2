"""HLSL that was written for DXC, in a form that means the same to Slang."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from goldendb.compilers.slang.translate import translate
from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.model.blob import Blob
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import Reflection

_SHAPE = r"([1-4](?:x[1-4])?)?\b"
_NARROW_TYPE = re.compile(rf"\b(half|min1[06]float|min1[26]int|min16uint){_SHAPE}")
_HALF_LITERAL = re.compile(r"(?<![\w.])((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?)[hH]\b")
_REGISTER = re.compile(r":\s*register\s*\([^)]*\)")
_VULKAN_BINDING = re.compile(r"\[\[\s*vk::(?:counter_)?binding\s*\([^)]*\)\s*\]\]")
_COUNTER_CALL = re.compile(r"\b(In|De)crementCounter\b")
_LOADED_MATRIX = re.compile(r"\b(Load|Store)\s*<")
_WIDE = {"float": "float", "half": "float", "uint": "uint", "int": "int"}
_NARROW = {"float": "half", "half": "half", "uint": "uint16_t", "int": "int16_t"}


def prepare(kernel: Kernel, target: str) -> tuple[Kernel, Reflection]:
    """The kernel to compile for Slang's `target`, and the registers and layouts that it has on DirectX."""
    if target != "spirv" and kernel.shader and kernel.shader.stages:
        raise Unsupported("vertex and pixel shaders need the vulkan backend")
    given = kernel.options
    defines = [option for option in given if option.startswith("-D")]
    order = f"-matrix-layout-{'row' if '-Zpr' in given else 'column'}-major"
    kernel = _edited(kernel, lambda text: _with_slangs_types(text, "-enable-16bit-types" in given))
    directx = translate(replace(kernel, options=(*defines, order)), "hlsl", generate=False).reflection

    # Resources are found by their DirectX registers, so Slang may put them wherever they fit.
    kernel = _edited(kernel, lambda text: _VULKAN_BINDING.sub(_blank, text))
    source = "".join(blob.text for blob in kernel.files.values())
    if target != "spirv" and not _LOADED_MATRIX.search(source):
        # Slang's C++ and CUDA fail on column-major matrices in structs, so the binder transposes them.
        kernel = _edited(kernel, lambda text: re.sub(r"\bcolumn_major\b", _blank, text))
        order = "-matrix-layout-row-major"
    if _COUNTER_CALL.search(source):
        kernel = _edited(kernel, _with_counters)
    flags = _flags(given, keep_layout=target == "spirv" and "push_constant" in source)
    return replace(kernel, options=(*defines, order, *flags)), directx


def without_registers(kernel: Kernel) -> Kernel:
    """For SPIR-V, where Slang would give t0, u0 and b0 the same binding."""
    return _edited(kernel, lambda text: _REGISTER.sub(_blank, text))


def _flags(given: Sequence[str], keep_layout: bool) -> list[str]:
    """Only push constants need a layout flag: all other bytes are rearranged."""
    flags = [flag for flag in given if keep_layout and flag.startswith("-fvk-use-")]
    flags += [flag.replace("-Od", "-O0") for flag in given if flag.startswith("-O")]
    return flags + ["-fp-mode", "precise"] * ("-Gis" in given)


def _edited(kernel: Kernel, edit: Callable[[str], str]) -> Kernel:
    return replace(
        kernel, files={name: Blob(edit(blob.text).encode()) for name, blob in kernel.files.items()}
    )


def _blank(found: re.Match[str]) -> str:
    return re.sub(r".", " ", found[0])  # so that messages keep their lines and columns


def _with_slangs_types(text: str, narrow: bool) -> str:
    """Slang's `half` always has 16 bits, and it has no `min16` types or `unsigned int`."""

    def respelled(found: re.Match[str]) -> str:
        return (_NARROW if narrow else _WIDE)[re.sub(r"min\d+", "", found[1])] + (found[2] or "")

    text = _NARROW_TYPE.sub(respelled, re.sub(r"\bunsigned[ \t]+int", "uint", text))
    return text if narrow else _HALF_LITERAL.sub(r"\1f", text)


def _with_counters(text: str) -> str:
    definition = (INCLUDE_DIR / "directx" / "counted.slang").read_text()
    guarded = f"\n#ifndef GOLDENDB_COUNTED\n#define GOLDENDB_COUNTED\n{definition}#endif\n"
    return re.sub(r"\bRWStructuredBuffer\b", "GoldendbCountedBuffer", text) + guarded
