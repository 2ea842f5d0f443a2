"""A Python function, called on PyTorch, CuPy or NumPy views of the case's buffers."""

import ast
import ctypes
import importlib.util
import inspect
import operator
import os
import platform
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeGuard

import numpy as np

from goldendb.binding.returns import ReturnedArgument
from goldendb.compilers.probes import user_cache
from goldendb.formats.native.tables import unknown
from goldendb.interop.arrays import TORCH_FLOAT4, Strided, on_device, to_host
from goldendb.model.case import Buffer, Case, Value
from goldendb.model.dtypes import Array, describe, is_packed, to_numpy, view
from goldendb.model.errors import (
    CallFailed,
    CaseError,
    GoldenDBError,
    Outdated,
    SeemsUnsupported,
    Unsupported,
)
from goldendb.model.masks import has_mask
from goldendb.model.plan import Plan
from goldendb.worker import supervision
from goldendb.worker.functions import files
from goldendb.worker.functions.files import Home
from goldendb.worker.functions.poison import poisoning

_IMPORT_SECONDS = 600.0
_VERSIONED = {
    "torch": "PyTorch",
    "triton": "Triton",
    "cupy": "CuPy",
    "numba": "Numba",
    "jax": "JAX",
    "numpy": "NumPy",
}
_GPU_PACKAGES = ("cupy", "cupy_backends", "numba.cuda", "pycuda", "torch.cuda", "triton")


class PythonFunction:
    shows_errors = True

    def __init__(self, case: Case, backend: str, home: Home) -> None:
        self._case, self._launch, self._home, self._has_gpu = case, case.launches[0], home, backend != "cpu"
        self._returned: dict[str, Any] = {}
        if self._has_gpu:  # each tensor is then an allocation of its own, which can be poisoned and recorded
            os.environ.setdefault("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
        os.environ.setdefault(
            "TORCHINDUCTOR_CACHE_DIR", str(user_cache("inductor"))
        )  # our TMPDIR does not last
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # its cache on disk does not see a kernel's headers change
        folder, name = _place_of(Path(home.mirror + home.main))
        has_run_others = files.enter(home, [str(folder)])
        supervision.stage(f"importing {case.kernel.main}", _IMPORT_SECONDS)
        try:
            with self._as(CaseError, f"importing {case.kernel.main} "):
                module = _import(name, home.mirror + home.main)
                self._arrays = self._launch.arrays or _usual_arrays(self._imported())
                self._library = importlib.import_module(self._arrays)
        except CaseError:
            if has_run_others:  # it may register an operator that another file has registered
                raise Outdated("it may import in a new process") from None
            raise
        if has_run_others:  # the import may have rebuilt a library, which a process loads only once
            files.refuse_changed()
        self._function = _find(module, self._launch.entry)
        self.backend = "cpu" if self._arrays == "numpy" else backend
        if self._arrays == "cupy" and not self._has_gpu:
            raise Unsupported("CuPy needs a GPU")
        if self._arrays == "torch" and self._has_gpu and not self._library.cuda.is_available():
            raise CaseError("this PyTorch cannot use the GPU. Install a build for this driver's CUDA")

    def bind(self, plan: Plan, address_of: Callable[[str], int], resources: ExitStack) -> Callable[..., Any]:
        resources.callback(self._returned.clear)
        return partial(self._call, address_of)

    def _call(self, address_of: Callable[[str], int], reorder: bool, poison: int) -> dict[str, Array]:
        self._returned.clear()
        if self._has_gpu and (cupy := sys.modules.get("cupy")):
            cupy.cuda.set_allocator(None)
        buffers = [buffer for buffer in self._case.buffers if not buffer.returned]
        given = {buffer.name: self._view(buffer, address_of(buffer.name)) for buffer in buffers}
        given |= {value.name: _plain(value) for value in self._case.values}
        positional, named = self._arranged(given)
        with self._as(CallFailed), poisoning(-1 if self._has_gpu else poison):
            result = self._function(*positional, **named)
        outputs = {id(given[buffer.name]): buffer.name for buffer in buffers if buffer.is_output}
        for name, value in _leaves(result, ""):
            if name in self._returned:
                raise CaseError(f"two of the arrays that it returns would be named {name}. Change a key")
            if outputs.get(id(value)) != name:  # or else it is compared under that name already
                self._returned[name] = value
        with self._as(CallFailed):
            return {n: _on_host(n, value, outputs.get(id(value))) for n, value in self._returned.items()}

    def _arranged(self, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """By name where the function has all those names, or else in order. It may also ask for params."""
        launch = self._launch
        try:
            signature = inspect.signature(_declaration_of(self._function))
        except (TypeError, ValueError):  # as for most extensions
            return [given[name] for name in launch.arguments], {}
        names = [
            p.name
            for p in signature.parameters.values()
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        ]
        is_named = launch.by_name and set(launch.arguments) <= set(names)
        positional = [] if is_named else [given[name] for name in launch.arguments]
        named = {name: value for name, value in launch.keywords.items() if name in names[len(positional) :]}
        named |= {name: given[name] for name in launch.arguments if is_named}
        misplaced = [a for a, name in zip(launch.arguments, names, strict=False) if a != name and a in names]
        try:
            if misplaced and launch.by_name and not is_named:
                raise TypeError(f"{misplaced[0]!r} would be passed in the position of another parameter")
            signature.bind(*positional, **named)
        except TypeError as error:
            raise CaseError(
                f"{launch.entry} takes ({', '.join(signature.parameters)}), but is given "
                f"({', '.join(launch.arguments)}): {error}"
            ) from None
        return positional, named

    def _view(self, buffer: Buffer, address: int) -> Any:
        library, is_on_gpu = self._library, self.backend != "cpu"
        dtype, shape, size = buffer.dtype, buffer.shape, buffer.device_size
        if is_packed(dtype):
            if not shape or shape[-1] % 2:
                raise CaseError(
                    f"args.{buffer.name}: a function receives these values packed in "
                    "pairs, so the last dimension must be even"
                )
            has_pairs = (self._arrays, dtype) == ("torch", "float4_e2m1fn") and hasattr(library, TORCH_FLOAT4)
            dtype, shape = TORCH_FLOAT4 if has_pairs else "uint8", (*shape[:-1], shape[-1] // 2)
        if is_on_gpu:
            interface = {
                "shape": (max(size, 1),),
                "typestr": "|u1",
                "data": (address, False),
                "version": 2,
            }
            raw: Any = SimpleNamespace(__cuda_array_interface__=interface)
        else:
            raw = np.ctypeslib.as_array((ctypes.c_uint8 * max(size, 1)).from_address(address))
        if self._arrays != "torch":
            return library.asarray(raw)[:size].view(to_numpy(dtype)).reshape(shape)
        if not (isinstance(dtype, str) and hasattr(library, dtype)):
            raise CaseError(f"args.{buffer.name}: PyTorch has no tensors of {describe(dtype)}")
        tensor = library.as_tensor(raw, device="cuda" if is_on_gpu else "cpu")[:size]
        return tensor.view(getattr(library, dtype)).reshape(shape).detach()

    def locate_returned(self) -> dict[str, Strided]:
        return {name: place for name, value in self._returned.items() if (place := _located(value))}

    def toolchain(self) -> str:
        """By the function's own imports, since the process may have imported more for others."""
        used = {self._arrays, *self._imported()}
        used |= {"triton"} if "torch" in used and self._has_gpu else set()  # as torch.compile uses it
        versions = (
            f"{title} {v}" for name, title in _VERSIONED.items() if name in used and (v := _version(name))
        )
        return ", ".join([f"Python {platform.python_version()}", *versions])

    def _imported(self) -> set[str]:
        used = files.used_files(self._home).items()
        named = {name for path, digest in used if path.endswith(".py") for name in _imports(path, digest)}
        return named & sys.modules.keys()  # an import may be optional

    @contextmanager
    def _as(self, kind: type[GoldenDBError], lead: str = "") -> Iterator[None]:
        """Turns the function's exceptions into ours."""
        try:
            yield
        except GoldenDBError:
            raise
        except BaseException as error:
            home, frames = self._home, traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if home.holds(frame.filename) and frame.filename != __file__]
            what = f"{type(error).__name__}: {error}".removesuffix(": ")
            if not self._has_gpu and _lacks_library(error):
                needs = "a GPU, and a library" if error.name in _GPU_PACKAGES else "a library"
                raise Unsupported(f"it needs {needs} that is not installed ({what})") from None
            if not self._has_gpu and _needs_gpu(error, own[-1].line or "" if own else ""):
                raise SeemsUnsupported(f"it seems to need a GPU ({what.splitlines()[0]})") from None
            traceback.print_exception(error)
            place = (
                own and f" (at {os.path.relpath(own[-1].filename, home.mirror + home.root)}:{own[-1].lineno})"
            )
            raise kind(f"{lead}raised {what}{place or ''}") from None
        finally:
            files.note_libraries()


def _declaration_of(function: Callable[..., object]) -> Callable[..., object]:
    """Calling a module of PyTorch takes any arguments, and passes them to `forward`."""
    torch = sys.modules.get("torch")
    return function.forward if torch and isinstance(function, torch.nn.Module) else function


def _place_of(file: Path) -> tuple[Path, str]:
    """The folder to import it from, and its name there. A package's modules may import each other."""
    folder, parts = file.parent, [file.stem] * (file.stem != "__init__")
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, ".".join(parts)


def _import(name: str, file: str) -> ModuleType:
    if not all(map(str.isidentifier, name.split("."))) or name in sys.stdlib_module_names:
        name = f"goldendb_{abs(hash(file))}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, file)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
    module = importlib.import_module(name)
    if not Path(file).samefile(found := module.__file__ or "/"):
        raise CaseError(f"the module name {name} already refers to {found}. Rename {Path(file).name}")
    return module


def _find(module: ModuleType, name: str) -> Callable[..., object]:
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise CaseError(f"call: {unknown('function', name, known)}") from None
    if not callable(function):
        raise CaseError(f"call: {name} is not a function")
    return function  # type: ignore[no-any-return]


@cache
def _version(package: str) -> str | None:
    with suppress(ImportError):
        return str(importlib.import_module(package).__version__)
    return None


def _usual_arrays(imported: set[str]) -> str:
    if "torch" in imported or ("triton" in imported and "cupy" not in imported):
        return "torch"
    return "cupy" if "cupy" in imported else "numpy"


@cache
def _imports(path: str, _digest: str) -> set[str]:
    """The packages that importing the file asks for."""
    found, pending = set(), list[ast.AST]([ast.parse(Path(path).read_bytes())])
    while pending:
        if isinstance(node := pending.pop(), ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found.add(node.module)
        elif not isinstance(node, ast.FunctionDef | ast.expr):
            pending += ast.iter_child_nodes(node)
    return {name.partition(".")[0] for name in found}


def _lacks_library(error: BaseException) -> TypeGuard[ModuleNotFoundError]:
    """A missing module within a library that is there is a mistake."""
    return isinstance(error, ModuleNotFoundError) and error.name in {*_VERSIONED, *_GPU_PACKAGES}


def _needs_gpu(error: BaseException, line: str) -> bool:
    """Libraries have no exception for that, so it shows only by where it was raised or by naming CUDA."""
    modules = (f"{frame.f_globals.get('__name__')}." for frame, _ in traceback.walk_tb(error.__traceback__))
    is_within = any(name.startswith(f"{package}.") for name in modules for package in _GPU_PACKAGES)
    if line.startswith("assert") and "cuda" in line.lower():
        return True
    is_mistake = isinstance(
        error, AttributeError | LookupError | ModuleNotFoundError | NameError | SyntaxError | TypeError
    )
    return not is_mistake and (is_within or "cuda" in str(error).lower())


def _plain(value: Value) -> object:
    if value.pointers or value.is_stream:
        raise CaseError(f"args.{value.name}: a Python function takes no address or stream. Pass the buffer")
    if value.is_pointer:
        return None
    array = view(value.data, value.dtype, value.shape)
    return tuple(array.tolist()) if value.shape else array.item()


def _leaves(result: object, name: str) -> Iterator[tuple[str, object]]:
    """What a function returned, as `result`, as `result0` and so on, or under its own keys."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        for key, item in result.items():
            yield from _leaves(item, f"{name}.{key}" if name else str(key))
    elif isinstance(result, tuple | list):
        for index, item in enumerate(result):
            yield from _leaves(item, f"{name}.{index}" if name else f"result{index}")
    elif result is not None and not _is_triton_kernel(result):
        yield name or "result", result


def _is_triton_kernel(value: object) -> bool:
    """A launch gives one, which a function that ends in a launch may pass on."""
    return type(value).__module__.startswith("triton.")


def _on_host(name: str, value: object, argument: str | None) -> Array:
    try:
        array = to_host(value)[0]
        if array.dtype.kind in "OSU" or has_mask(array):
            raise CaseError(f"a {type(value).__name__} cannot be compared. Return plain arrays and numbers")
    except CaseError as error:
        raise CaseError(f"the returned {name}: {error}") from None
    if argument:
        array = returned = array.view(ReturnedArgument)
        returned.argument = argument
    return array


def _located(value: Any) -> Strided | None:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)):
        return on_device(value)
    if not value.is_cuda or str(value.dtype).endswith(TORCH_FLOAT4):  # which the host unpacks
        return None
    dtype = to_numpy(str(value.dtype).removeprefix("torch."))
    strides = tuple(stride * dtype.itemsize for stride in value.stride())
    return Strided(value.data_ptr(), dtype, tuple(value.shape), strides)
