"""Slang's C and COM interfaces. Names and slots are slang.h's."""

import ctypes
import re
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from goldendb.compilers.tools import Library
from goldendb.compilers.workspace import Workspace
from goldendb.model.errors import Unsupported
from goldendb.model.extras import install_command

T = TypeVar("T")

_SPIRV_OPT = 11  # SlangPassThrough
_LANGUAGES = {"cpp": 5, "cuda": 6}  # SlangSourceLanguage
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


def _word(argument: Any) -> Any:
    """Every argument here is an integer or a pointer, and so travels as one 64-bit word."""
    if isinstance(argument, str):
        return c_char_p(argument.encode())
    return c_void_p(argument) if argument is None or isinstance(argument, int) else argument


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


class Slang(Library):
    def __init__(self, path: Path) -> None:
        self._api = ctypes.CDLL(str(path))
        self.version = self.text("spGetBuildTagString")
        # It loads the others when it needs them, and keeps them.
        others = [*path.parent.glob("libslang-glsl*.so*"), *path.parent.glob("libslang-llvm*.so*")]
        self.files = [path, *others]
        super().__init__(self.files, "SLANG_")

    def run(self, job: Callable[..., T], space: Workspace, *arguments: Any) -> T:
        """Calls a function that takes this library first."""
        return job(self, space, *arguments)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        function = getattr(self._api, name)
        function.restype = result
        return function(*map(_word, arguments))

    def text(self, name: str, *arguments: Any) -> str:
        return bytes(self.call(name, c_char_p, *arguments) or b"").decode(errors="replace")

    @property
    def session(self) -> int:
        """The global one, which starts when it is first wanted."""
        return self._started[0]

    def prelude(self, target: str) -> str:
        """The text that Slang would put before all its code for `cpp` or `cuda`. The session leaves it out."""
        return self.preludes[target]

    @property
    def preludes(self) -> dict[str, str]:
        return self._started[1]

    @property
    def has_optimizer(self) -> bool:
        """Whether it finds spirv-opt, which is in its glslang library."""
        return bool(self.call("spSessionCheckPassThroughSupport", c_int, self.session, _SPIRV_OPT) >= 0)

    def loaded_files(self) -> list[Path]:
        """Slang's libraries in this process, wherever the loader found them."""
        mapped = re.findall(r"(?m) (/.*/libslang[^/\n]*)$", Path("/proc/self/maps").read_text())
        return sorted(set(map(Path, mapped)))

    @cached_property
    def _started(self) -> tuple[int, dict[str, str]]:
        description = _SessionDescription(ctypes.sizeof(_SessionDescription), 0, 2025, True)
        session, preludes = c_void_p(), {}
        status = self.call("slang_createGlobalSession2", c_int, byref(description), byref(session))
        if status < 0 or not session.value:
            raise Unsupported(f"Slang cannot start: {self.text('slang_getLastInternalErrorMessage')}")
        for target, language in _LANGUAGES.items():
            method(session.value, "getLanguagePrelude", language, byref(blob := c_void_p()))
            preludes[target] = take(blob).decode()
            method(session.value, "setLanguagePrelude", language, "")
        return session.value, preludes


def load_slang() -> Slang:
    """The one in slangpy's wheel. No other may join it in this process: see process.py."""
    try:
        library = _loaded(_usual_path())
    except (OSError, AttributeError) as error:
        raise Unsupported(f"Slang cannot be loaded ({error}). {_reinstall_advice()}") from None
    library.check()
    return library


_loaded = cache(Slang)


def _reinstall_advice() -> str:
    return f"Reinstall it with: {install_command('slang', '--force-reinstall', '--no-deps')}"


def _usual_path() -> Path:
    """Found without importing slangpy, which takes far longer than a compile."""
    spec = find_spec("slangpy")
    if spec is None or spec.origin is None:
        raise Unsupported(
            "Slang and HLSL need the Slang compiler. Choose one with --toolchain slangc=PATH, "
            f"or install it with: {install_command('slang')}"
        )
    folder = Path(spec.origin).parent
    found = sorted(folder.glob("libslang-compiler*"))
    if not found:
        raise Unsupported(f"{folder} holds no libslang-compiler. {_reinstall_advice()}")
    return found[0]
