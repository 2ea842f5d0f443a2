"""Slang's C and COM interfaces, in the library that slangpy's wheel holds. Names and slots are slang.h's."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from goldendb.model.errors import Unsupported

# Each method's place in its table of virtual functions, and its result.
_METHODS: dict[str, tuple[int, Any]] = {
    "release": (2, c_int),
    # IBlob
    "getBufferPointer": (3, c_void_p),
    "getBufferSize": (4, c_size_t),
    # IGlobalSession
    "setLanguagePrelude": (11, None),
    "getLanguagePrelude": (12, None),
    # ISession
    "createCompositeComponentType": (6, c_int),
    "getTypeLayout": (8, c_void_p),
    "getTypeConformanceWitnessSequentialID": (13, c_int),
    "createTypeConformanceComponentType": (15, c_int),
    "loadModuleFromSourceString": (20, c_void_p),
    # IComponentType
    "getLayout": (4, c_void_p),
    "getSpecializationParamCount": (5, ctypes.c_int64),
    "getEntryPointCode": (6, c_int),
    "specialize": (9, c_int),
    "link": (10, c_int),
    "getTargetCode": (14, c_int),
    # IModule
    "findAndCheckEntryPoint": (25, c_int),
}


class _SessionDescription(ctypes.Structure):
    _fields_ = (
        ("structureSize", ctypes.c_uint32),
        ("apiVersion", ctypes.c_uint32),
        ("minLanguageVersion", ctypes.c_uint32),
        ("enableGLSL", ctypes.c_bool),
        ("reserved", ctypes.c_uint32 * 16),
    )


@cache
def library_path() -> Path:
    """Found without importing slangpy, which takes far longer than a compile."""
    spec = find_spec("slangpy")
    if spec is None or spec.origin is None:
        raise Unsupported("Slang and HLSL need the Slang compiler: pip install 'goldendb[slang]'")
    folder = Path(spec.origin).parent
    found = sorted(folder.glob("libslang-compiler*"))
    if not found:
        raise Unsupported(f"{folder} holds no libslang-compiler. Reinstall it: pip install 'goldendb[slang]'")
    return found[0]


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(library_path()))


def _word(argument: Any) -> Any:
    """Every argument here is an integer or a pointer, and so travels as one 64-bit word."""
    if isinstance(argument, str):
        return c_char_p(argument.encode())
    return c_void_p(argument) if argument is None or isinstance(argument, int) else argument


def call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library(), name)
    function.restype = result
    return function(*map(_word, arguments))


def text(name: str, *arguments: Any) -> str:
    return bytes(call(name, c_char_p, *arguments) or b"").decode(errors="replace")


def method(instance: int, name: str, *arguments: Any) -> Any:
    slot, result = _METHODS[name]
    table = ctypes.cast(instance, POINTER(POINTER(c_void_p))).contents
    words = [_word(argument) for argument in (instance, *arguments)]
    return ctypes.CFUNCTYPE(result, *[c_void_p] * len(words))(table[slot])(*words)


def take(blob: c_void_p) -> bytes:
    """A blob's bytes. The blob is released."""
    if not blob.value:
        return b""
    data = ctypes.string_at(method(blob.value, "getBufferPointer"), method(blob.value, "getBufferSize"))
    method(blob.value, "release")
    return data


def version() -> str:
    return text("spGetBuildTagString")


@cache
def global_session() -> int:
    description = _SessionDescription(ctypes.sizeof(_SessionDescription), 0, 2025, True)
    session = c_void_p()
    if call("slang_createGlobalSession2", c_int, byref(description), byref(session)) < 0 or not session.value:
        raise Unsupported(f"Slang cannot start: {text('slang_getLastInternalErrorMessage')}")
    return session.value
