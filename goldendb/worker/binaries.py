"""Finds a case's kernels in code that is built already. Only the driver knows which of it is for this GPU."""

from functools import lru_cache

from msgspec.structs import replace

from goldendb.compilers.signature import demangled, parameters_in, split_signature, symbol_named
from goldendb.compilers.spirv import split_modules
from goldendb.compilers.spirv_reflection import Reflector
from goldendb.formats.binaries import images
from goldendb.formats.native.tables import at, unknown
from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.targets import BACKENDS
from goldendb.worker import supervision, tasks

_ELSEWHERE = "built elsewhere"


def select_image(kernel: Kernel, backend: str) -> tuple[Kernel, Build]:
    """The kernel with only the image that holds its entries, and that image as a build."""
    if kernel.is_shader:
        return kernel, _spirv_build(kernel, backend)
    if backend != "cuda":
        raise Unsupported(f"a `binary` is built for an NVIDIA GPU, and does not run on the {backend} backend")
    tasks.device(backend)
    from goldendb.backends.cuda.images import describe

    supervision.stage("loading the binary", tasks.COMPILE_SECONDS)
    homes = _homes(kernel.files[kernel.main])
    with at("entry"):
        symbols = [symbol_named(entry, list(homes), "the binary") for entry in kernel.entries]
        # A template's instance may be in several source files, and is then the same in each.
        if twice := next(
            (s for s in symbols if len(set(homes[s])) > 1 and "<" not in split_signature(demangled(s))[0]),
            None,
        ):
            raise CaseError(
                f"several source files of the binary have a kernel {demangled(twice)}. Rename one, or give its `source`"
            )
        image = next((image for image in homes[symbols[0]] if all(image in homes[s] for s in symbols)), None)
        if image is None:
            raise CaseError("the kernels of one case must come from one source file of the binary")
    entries, variables = describe(image.data, symbols, kernel.symbols)
    named = {name: _typed(entry) for name, entry in zip(kernel.entries, entries, strict=True)}
    build = Build(image, _ELSEWHERE, named, image.digest, {}, {v.symbol: v for v in variables})
    return replace(kernel, files={kernel.main: image}), build


def _spirv_build(kernel: Kernel, backend: str) -> Build:
    if not BACKENDS[backend].binds_descriptors:
        raise Unsupported(f"SPIR-V does not run on the {backend} backend")
    code = kernel.files[kernel.main]
    known = [name for module in split_modules(code.data) for name in Reflector(module).entries]
    if strangers := [entry for entry in kernel.entries if entry not in known]:
        with at("entry"):
            raise unknown("compute entry", strangers[0], known)
    return Build(code, _ELSEWHERE, {entry: Entry(entry) for entry in kernel.entries}, code.digest, {})


@lru_cache(maxsize=4)
def _homes(code: Blob) -> dict[str, list[Blob]]:
    """The images that hold each kernel."""
    from goldendb.backends.cuda.images import kernels_in

    homes: dict[str, list[Blob]] = {}
    refusals = []
    for image in map(Blob, images(code.data)):
        try:
            for symbol in kernels_in(image.data):
                homes.setdefault(symbol, []).append(image)
        except CaseError as refusal:
            refusals.append(refusal)
    if refusals and not homes:
        raise CaseError(f"binary: this GPU cannot load it: {refusals[0]}")
    return homes


def _typed(entry: Entry) -> Entry:
    """A C++ name spells the types."""
    declared = parameters_in(demangled(entry.symbol))
    if len(declared) != len(entry.parameters):
        return entry
    return replace(
        entry, parameters=tuple(d if d.size else p for d, p in zip(declared, entry.parameters, strict=True))
    )
