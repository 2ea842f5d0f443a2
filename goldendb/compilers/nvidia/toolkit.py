"""The CUDA toolkit: its headers, its programs, and nvcc."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from goldendb.compilers.nvidia.cubin import Compiled
from goldendb.compilers.probes import by_version
from goldendb.compilers.tools import Program, Survey, UserCache
from goldendb.compilers.workspace import INCLUDE_DIR, Workspace
from goldendb.model.build import CudaCompiler
from goldendb.model.errors import CaseError, Unsupported

_HOST_FLAGS = "-Xcompiler=-fPIC,-fvisibility=hidden,-ffunction-sections,-fdata-sections"
# What only `main` uses is dropped, so it may be defined elsewhere.
_LINKER_FLAGS = (
    "-Xlinker=--gc-sections,--no-undefined,--build-id=none,-Bsymbolic,-s",
    f"-Xlinker=--version-script={INCLUDE_DIR}/goldendb/call.map",
)
# Each with how the names of its functions start.
_LIBRARIES = {
    "cuda": "cu[A-Z]",
    "cublas": "cublas(?!Lt)",
    **{name: name for name in ("cublasLt", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nvrtc")},
}


class Piece(NamedTuple):
    """A compiled source."""

    path: Path
    log: str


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
    return Path(found).absolute() if found else None


def include_dirs(compiler: Path | None) -> tuple[str, ...]:
    """Those of the toolkit that holds `compiler`, or else of NVIDIA's wheels."""
    beside = compiler.resolve().parent.parent / "include" if compiler else None
    # A whole toolkit goes first: the runtime's wheel lacks headers that its own headers include.
    if beside and (beside / "cuda_runtime.h").is_file():
        return tuple(str(folder) for folder in (beside, beside / "cccl") if folder.is_dir())
    # CUDA 12's wheels have a folder each.
    if beside and (wheels := beside.parent.parent).joinpath("cuda_runtime/include").is_dir():
        return tuple(
            str(f) for name in ("cuda_runtime", "cuda_cccl") if (f := wheels / name / "include").is_dir()
        )
    try:
        from cuda.pathfinder import find_nvidia_header_directory
    except ImportError:
        return ()
    found = (find_nvidia_header_directory(package) for package in ("cudart", "cccl"))
    return tuple(dict.fromkeys(folder for folder in found if folder))


def headers_version(folders: Sequence[str]) -> str:
    headers = filter(os.path.isfile, (f"{folder}/cuda_runtime_api.h" for folder in folders))
    number = next(filter(None, map(_runtime_version, headers)), None)
    return f"CUDA headers {number // 1000}.{number % 1000 // 10}" if number else "no CUDA headers"


@by_version
def _runtime_version(header: str) -> int | None:
    match = re.search(rb"#define CUDART_VERSION\s+(\d+)", Path(header).read_bytes())
    return int(match[1]) if match else None


class Nvcc(Program):
    def __init__(self, path: Path, cache: UserCache, options: Sequence[str] = ()) -> None:
        super().__init__([str(path), *options], cache, "Check the CUDA toolkit, and its host compiler")

    @cached_property
    def compiler(self) -> CudaCompiler:
        """Far quicker than `identity`, the first time."""
        version, codes = self.survey(["--version"], ["--list-gpu-code"]).outputs
        release = re.search(r" V([\d.]+)", version)
        architectures = tuple(map(int, re.findall(r"sm_(\d+)", codes)))
        return CudaCompiler("nvcc", release[1] if release else "of unknown version", architectures)

    @cached_property
    def identity(self) -> Survey:
        try:
            return self.survey(["-w", "-x", "cu", "-cubin", "probe.cpp"])
        except Unsupported:  # a case's own options, such as -ccbin, may be what it lacks
            return self.survey(["--version"])

    def _checked(
        self, space: Workspace, options: Sequence[str], *arguments: str | Path, witness: str | None = None
    ) -> str:
        done = self.run([*options, *arguments], space.trace, space.main.parent, space.variables, witness)
        if done.returncode:
            raise CaseError(done.stdout)
        return done.stdout

    def object_of(
        self, space: Workspace, virtual: str, real: str, options: Sequence[str], name: str
    ) -> Piece:
        """The main file's host code and device code."""
        targets, code = (
            f"-gencode=arch={virtual.replace('sm_', 'compute_')},code={real}",
            space.scratch / f"{name}.o",
        )
        arguments = targets, "-x", "cu", "-c", _HOST_FLAGS, "-o", code, space.main
        return Piece(code, self._checked(space, options, *arguments, witness=f"/{space.main.name}"))

    def cubin_of(self, space: Workspace, virtual: str, real: str, options: Sequence[str], name: str) -> Piece:
        """The main file's device code, for nvlink."""
        targets, code = (
            f"-gencode=arch={virtual.replace('sm_', 'compute_')},code={real}",
            space.scratch / f"{name}.cubin",
        )
        arguments = targets, "-x", "cu", "-cubin", "-Xptxas=-v", "-o", code, space.main
        return Piece(code, self._checked(space, options, *arguments, witness=f"/{space.main.name}"))

    def link(
        self,
        space: Workspace,
        virtual: str,
        real: str,
        options: Sequence[str],
        pieces: Sequence[Piece],
        named: Sequence[str],
    ) -> tuple[bytes, str]:
        """A shared library of the objects, with the `named` libraries and the toolkit's, and nvcc's messages."""
        library, called = space.scratch / "function.so", ""
        targets = f"-gencode=arch={virtual.replace('sm_', 'compute_')},code={real}"
        for piece in pieces:
            with piece.path.open("rb") as file:
                symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
                called += "".join(
                    f"{symbol.name}\n" for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"
                )
        libraries = [
            *named,
            *(f"-l{name}" for name, start in _LIBRARIES.items() if re.search(f"^{start}", called, re.M)),
        ]
        home = Path(self.command[0]).resolve().parents[1]
        outside = [Path(word.partition("=")[2]) for word in named if word.startswith("--library-path=/")]
        found = [f"-Xlinker=-rpath={f}" for f in (*outside, home / "lib64", home / "lib") if f.is_dir()]
        flags = [*options, targets, "-shared", "-Xcompiler=-fPIC", *_LINKER_FLAGS, *found]
        log = self._checked(space, flags, "-o", library, *(piece.path for piece in pieces), *libraries)
        return library.read_bytes(), "".join(piece.log for piece in pieces) + log

    def compile(
        self,
        space: Workspace,
        virtual: str,
        real: str,
        options: Sequence[str],
        expressions: Sequence[str],
        pieces: Sequence[Piece] = (),
        libraries: Sequence[str] = (),
    ) -> Compiled:
        """Compiles the main file for the `virtual` architecture, and assembles for the `real` one."""

        run = partial(self._checked, space, options)
        # nvcc cannot be asked for a mangled name, but shows it in the PTX of a variable that holds the address.
        with space.main.open("a", encoding="utf-8") as file:
            for index, expression in enumerate(expressions):
                file.write(f"__device__ auto goldendb_name_{index} = {expression};\n")
        ptx_path, cubin_path = space.scratch / "kernel.ptx", space.scratch / "kernel.cubin"
        compute = f"-arch={virtual.replace('sm_', 'compute_')}"
        log = run("-x", "cu", "-ptx", compute, "-o", ptx_path, space.main, witness="/signature.h")

        holder = re.compile(rb"^.*\bgoldendb_name_(\d+)\S* = (?:generic\()?([\w$]+).*\n", re.M)
        ptx = ptx_path.read_bytes()
        lowered = {expressions[int(index)]: name.decode() for index, name in holder.findall(ptx)}
        ptx_path.write_bytes(holder.sub(b"", ptx))
        log += run("-cubin", f"-arch={real}", "-Xptxas=-v", "-o", cubin_path, ptx_path)
        if is_linked := "-rdc=true" in options:  # the driver loads only linked code
            inputs = [str(cubin_path), *(str(piece.path) for piece in pieces), *libraries]
            cubin_path = space.scratch / "linked.cubin"
            log += "".join(piece.log for piece in pieces)
            log += run("-dlink", "-cubin", f"-arch={real}", "-Xnvlink=-v", "-o", cubin_path, *inputs)
        return Compiled(cubin_path.read_bytes(), ptx_path.read_bytes(), log, lowered, is_linked)
