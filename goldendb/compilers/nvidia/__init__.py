"""CUDA C++ to a cubin: by NVRTC, by nvcc, or by the first of them that can."""

import re
import shutil
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from goldendb.compilers import Toolchain
from goldendb.compilers.nvcc_options import Architecture, NvccOptions, Role
from goldendb.compilers.nvidia import cubin, epilogue, toolkit
from goldendb.compilers.nvidia.cubin import Compiled
from goldendb.compilers.nvidia.flags import NeedsNvcc, for_nvcc, for_nvrtc
from goldendb.compilers.nvidia.linking import LinkedCode
from goldendb.compilers.nvidia.nvrtc import load_nvrtc
from goldendb.compilers.nvidia.toolkit import Piece
from goldendb.compilers.signature import decode_parameters, decode_symbol, function_entry
from goldendb.compilers.tools import UserCache
from goldendb.compilers.trace import why_untraced
from goldendb.compilers.workspace import Workspace
from goldendb.model.blob import Blob
from goldendb.model.build import Build, CudaCompiler, ToolchainSpec
from goldendb.model.errors import CaseError, Unsupported

_HOST_HEADER = re.compile(r'source file "([a-z_]+|(std\w+|math|assert|float|limits|string|time|unistd)\.h)"')
_SHARED_LIBRARY = re.compile(r"\.so[\d.]*$")
_DESCRIBED = re.compile(rb"\.entry _ZN8goldendb9describedILi(\d+)E(\w+)")


class _CudaToolchain(Toolchain):
    @abstractmethod
    def _assemble(
        self,
        space: Workspace,
        source: bytes,
        asked: str,
        real: str,
        options: NvccOptions,
        expressions: list[str],
    ) -> Compiled:
        """Compiles `source` in place of the main file, as code for `asked`, to a cubin for `real`."""

    def _link(self, space: Workspace, asked: str, real: str, options: NvccOptions) -> Build:
        """Builds a host function into a shared library."""
        raise NeedsNvcc("a host function needs nvcc")

    def compile(self, space: Workspace, architecture: str) -> Build:
        kernel, compiler = space.kernel, self.cuda_compilers[0]
        options = NvccOptions(kernel.options)
        asked, real = map(str, options.loaded_on(Architecture.named(architecture).number))
        if refusal := compiler.refusal(real) or compiler.refusal(asked):
            raise CaseError(refusal)
        if kernel.is_function:
            return self._link(space, asked, real, options)
        source = kernel.files[kernel.main].data + epilogue.descriptions(kernel).encode()
        addresses = epilogue.addresses(kernel)
        toolchain, start = self.name, time.perf_counter()
        try:
            compiled = self._assemble(space, source, asked, real, options, list(addresses.values()))
        except CaseError as error:
            raise CaseError(space.in_users_terms(cubin.without_report(str(error)))) from None
        seconds = time.perf_counter() - start

        described = {
            int(index): [int(code) for code in re.findall(rb"Ly(\d+)E", codes)]
            for index, codes in _DESCRIBED.findall(compiled.ptx)
        }
        entries = {
            name: cubin.entry_of(
                compiled.lowered[addresses[name]], compiled.log, decode_parameters(described[index])
            )
            for index, name in enumerate(kernel.entries)
        }
        for name, entry in entries.items():
            if f".entry {entry.symbol}".encode() not in compiled.ptx:
                raise CaseError(f"the entry {name} is not a __global__ function that {kernel.main} defines")
        symbols = [entry.symbol for entry in entries.values()]
        if compiled.is_linked:
            linked = LinkedCode(compiled.cubin)
            entries = {name: linked.with_resources(entry, compiled.log) for name, entry in entries.items()}
            machine_code = linked.machine_code(symbols, str(space.scratch))
        else:
            machine_code = cubin.machine_code(compiled, symbols, str(space.scratch))
        return Build(
            binary=Blob(compiled.cubin),
            toolchain=toolchain,
            entries=entries,
            machine_code=machine_code,
            seconds={compiler.name.lower(): seconds},
            symbols={
                name: decode_symbol(compiled.lowered[addresses[name]], *described[index])
                for index, name in enumerate(kernel.symbols, len(kernel.entries))
            },
            generated=Blob(compiled.ptx),
            diagnostics=space.in_users_terms(cubin.without_report(compiled.log)),
        )


class NvrtcToolchain(_CudaToolchain):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        self.library = load_nvrtc(spec.path)
        self.include_dirs = toolkit.include_dirs(self.library.path) if spec.path else ()
        self.include_dirs = self.include_dirs or toolkit.include_dirs(toolkit.program("nvcc"))

    @property
    def name(self) -> str:
        nvrtc = " ".join(["NVRTC", self.library.compiler.version, *self._options, self.library.digest])
        return f"{nvrtc}, {toolkit.headers_version(self.include_dirs)}"

    @property
    def settings(self) -> Sequence[object]:
        return *self.library.settings, *self.include_dirs

    @property
    def untraced(self) -> str:
        return why_untraced(is_library=True)

    @property
    def cuda_compilers(self) -> tuple[CudaCompiler, ...]:
        return (self.library.compiler,)

    def _assemble(
        self,
        space: Workspace,
        source: bytes,
        asked: str,
        real: str,
        options: NvccOptions,
        expressions: list[str],
    ) -> Compiled:
        if space.kernel.linked:
            raise NeedsNvcc("linking several files needs nvcc")
        if asked != real:
            raise NeedsNvcc(f"building {asked} code for an {real} device needs nvcc")
        flags = [*self._options, *for_nvrtc(options, space, self.include_dirs)]
        try:
            with space.trace.watching(space.main.parent, witness="/signature.h"):
                return self.library.compile(source, str(space.main), real, flags, expressions)
        except CaseError as error:
            if _HOST_HEADER.search(str(error)) or "host functions are not allowed" in str(error):
                raise NeedsNvcc("this file holds host code, which needs nvcc") from None
            raise


class NvccToolchain(_CudaToolchain):
    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        if not (found := shutil.which(spec.path) if spec.path else toolkit.program("nvcc")):
            raise Unsupported(
                f"{spec.path or 'nvcc'} was not found. Install the CUDA toolkit, or set CUDA_HOME"
            )
        self._nvcc = toolkit.Nvcc(Path(found).absolute(), cache, spec.options)

    @property
    def name(self) -> str:
        program, *options = self._nvcc.command
        nvcc = " ".join(["nvcc", self._nvcc.compiler.version, *options, self._nvcc.identity.digest])
        return f"{nvcc}, {toolkit.headers_version(toolkit.include_dirs(Path(program)))}"

    @property
    def settings(self) -> Sequence[object]:
        return self._nvcc.command

    @property
    def untraced(self) -> str:
        return self._nvcc.untraced

    @property
    def cuda_compilers(self) -> tuple[CudaCompiler, ...]:
        return (self._nvcc.compiler,)

    def _assemble(
        self,
        space: Workspace,
        source: bytes,
        asked: str,
        real: str,
        options: NvccOptions,
        expressions: list[str],
    ) -> Compiled:
        if space.kernel.linked and not options.is_separate:
            raise CaseError("an `entry` can be linked only with separate compilation. Remove -rdc=false")
        pieces = self._linked(space, self._nvcc.cubin_of, asked, real)
        space.main.write_bytes(source)
        flags = for_nvcc(options, space)
        return self._nvcc.compile(space, asked, real, flags, expressions, pieces, _libraries(space, options))

    @staticmethod
    def _linked(space: Workspace, make: Callable[..., Piece], asked: str, real: str) -> list[Piece]:
        """Each has its own options, but the main file's architecture."""
        return [
            make(own, asked, real, for_nvcc(NvccOptions(own.kernel.options), own), f"linked-{number}")
            for number, own in enumerate(space.of_linked_sources(), 1)
        ]

    def _link(self, space: Workspace, asked: str, real: str, options: NvccOptions) -> Build:
        kernel, start = space.kernel, time.perf_counter()
        (call,) = kernel.entries
        if shared := next((name for name in kernel.files if _SHARED_LIBRARY.search(name)), None):
            raise CaseError(
                f"{shared} is a shared library of the project, which a stored build could not load. "
                "Link its sources or a static library, or call it with `binary`"
            )
        try:
            pieces = self._linked(space, self._nvcc.object_of, asked, real)
            space.main.write_bytes(kernel.files[kernel.main].data + epilogue.call_exports(kernel).encode())
            flags = for_nvcc(options, space)
            pieces.insert(0, self._nvcc.object_of(space, asked, real, flags, "function"))
            library, log = self._nvcc.link(space, asked, real, flags, pieces, _libraries(space, options))
        except CaseError as error:
            raise CaseError(space.in_users_terms(str(error))) from None
        return Build(
            binary=(binary := Blob(library)),
            toolchain=self.name,
            entries={call: function_entry(library)},
            machine_code=binary.digest,
            seconds={"nvcc": time.perf_counter() - start},
            diagnostics=space.in_users_terms(log),
        )


def _libraries(space: Workspace, options: NvccOptions) -> list[str]:
    built = [str(space.sources / unit.main) for unit in space.kernel.linked if unit.is_built]
    return [*built, *(each.word for each in options.of(Role.LIBRARY))]


class NvrtcOrNvcc(Toolchain):
    """NVRTC is far quicker, but takes no host code and none of the host's headers. A `path` is NVRTC's."""

    def __init__(self, spec: ToolchainSpec, backend: str, cache: UserCache) -> None:
        super().__init__(spec, backend, cache)
        self._nvrtc, self._nvcc = NvrtcToolchain(spec, backend, cache), None
        if nvcc := toolkit.program("nvcc"):
            self._nvcc = NvccToolchain(ToolchainSpec("nvcc", str(nvcc), spec.options), backend, cache)

    @property
    def name(self) -> str:
        """Without nvcc's digest, which takes a compile to find. The builds that it makes have that."""
        return ", ".join([self._nvrtc.name, *(f"or else nvcc {c.version}" for c in self.cuda_compilers[1:])])

    @property
    def settings(self) -> Sequence[object]:
        return *self._nvrtc.settings, *(self._nvcc.settings if self._nvcc else ())

    @property
    def untraced(self) -> str:
        return self._nvrtc.untraced

    @property
    def cuda_compilers(self) -> tuple[CudaCompiler, ...]:
        with suppress(Unsupported):  # a broken nvcc costs only the cases that need it
            return self._nvrtc.cuda_compilers + (self._nvcc.cuda_compilers if self._nvcc else ())
        return self._nvrtc.cuda_compilers

    def compile(self, space: Workspace, architecture: str) -> Build:
        try:
            return self._nvrtc.compile(space, architecture)
        except (CaseError, NeedsNvcc):
            if not (self._nvcc and self.cuda_compilers[1:]) or NvccOptions(space.kernel.options).of(
                Role.NVRTC_CODE
            ):
                raise
        return self._nvcc.compile(space, architecture)
