"""The options of nvcc and NVRTC: one table of their spellings, and what a list of them asks for.

A kernel keeps its options as they were written, since they enter its hash. Each toolchain reads them through this.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import PRE_INCLUDE


class Role(Enum):
    MACRO = auto()
    HEADERS = auto()
    ARCHITECTURE = auto()
    SEPARATE = auto()  # asks for separate compilation
    CODE = auto()  # nvcc and NVRTC both take it
    NVCC_CODE = auto()  # it shapes device code, and only nvcc takes it
    NVRTC_CODE = auto()  # the same for NVRTC
    NVCC = auto()  # nvcc gets it, but device code is the same without it
    NVRTC = auto()  # the same for NVRTC
    HOST = auto()  # for nvcc's host compiler, which also preprocesses the device code
    LIBRARY = auto()
    IDLE = auto()  # it says what to produce, where to, or how loudly, which goldendb decides
    FILE = auto()  # of more options
    UNKNOWN = auto()


# Each is LONG/SHORT, or one name for both. `=` marks a value, and `,` a list of them.
_TABLE = {
    Role.MACRO: "define-macro/D, undefine-macro/U,",
    Role.HEADERS: "include-path/I, system-include/isystem, pre-include/include, iquote= idirafter=",
    Role.ARCHITECTURE: "gpu-architecture/arch= gpu-code/code, generate-code/gencode=",
    Role.SEPARATE: "relocatable-device-code/rdc= device-c/dc device-w/dw dlink-time-opt/dlto lto",
    Role.CODE: """
        std= use_fast_math ftz= prec-div= prec-sqrt= fmad= device-debug/G generate-line-info/lineinfo dopt=
        Ofast-compile/Ofc= maxrregcount= ptxas-options/Xptxas, extra-device-vectorization restrict
        extensible-whole-program/ewp jump-table-density/jtd= device-stack-protector= frandom-seed=
        disable-warnings/w diag-error, diag-suppress, diag-warn, optimization-info/opt-info,
        display-error-number/err-no no-display-error-number/no-err-no
    """,
    Role.NVCC_CODE: "cicc-options/Xcicc, sanitize= libdevice-directory/ldir= no-align-double",
    Role.NVRTC_CODE: "device-as-default-execution-space/default-device",
    Role.NVCC: """
        expt-relaxed-constexpr extended-lambda expt-extended-lambda optimize/O= debug/g profile/pg
        compiler-bindir/ccbin= allow-unsupported-compiler default-stream= no-exceptions/noeh cudart= cudadevrt=
        ftemplate-depth= ftemplate-backtrace-limit= no-host-device-initializer-list/nohdinitlist
        no-host-device-move-forward/nohdmoveforward cudafe-options/Xcudafe, linker-options/Xlinker,
        nvlink-options/Xnvlink, static-global-template-stub= device-entity-has-hidden-visibility=
        keep-device-functions split-compile= split-compile-extended= target-directory/target-dir=
        dont-use-profile/noprof forward-unknown-to-host-linker Wreorder Wdefault-stream-launch
        Wmissing-launch-bounds Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets
    """,
    Role.NVRTC: """
        builtin-move-forward= builtin-initializer-list= device-int128 device-float128 minimal no-source-include
        modify-stack-limit=
    """,
    Role.HOST: "compiler-options/Xcompiler,",
    Role.LIBRARY: "library/l, library-path/L,",
    Role.IDLE: """
        compile/c cuda cubin fatbin ptx optix-ir ltoir preprocess/E device-link/dlink link lib run shared x=
        output-file/o= output-directory/odir= objdir-as-tempdir/objtemp generate-dependencies/M
        generate-nonsystem-dependencies/MM generate-dependencies-with-compile/MD dependency-output/MF=
        generate-nonsystem-dependencies-with-compile/MMD generate-dependency-targets/MP dependency-target-name/MT=
        forward-unknown-to-host-compiler forward-unknown-opts machine/m= m64 threads/t= jobserver verbose/v
        dryrun keep keep-dir= save-temps clean-targets/clean time= fdevice-time-trace= fdevice-syntax-only
        resource-usage/res-usage source-in-ptx/src-in-ptx Werror, brief-diagnostics/brief-diag= entries/e,
        gen-opt-lto no-compress compress-mode= fatbin-options/Xfatbin, archive-options/Xarchive,
        archiver-binary/arbin= run-args, use-local-env force-cl-env-setup input-drive-prefix/idp=
        dependency-drive-prefix/ddp= drive-prefix/dp= no-device-link/nodlink qpp-config= relocatable-link/r
        relocatable-ptx/reloc-ptx compile-as-tools-patch/astoolspatch host-linker-script/hls=
        augment-host-linker-script/aug-hls list-gpu-code/code-ls list-gpu-arch/arch-ls help/h version/V
        no-cache pch create-pch= use-pch= pch-dir= pch-verbose= pch-messages= instantiate-templates-in-pch=
    """,
    Role.FILE: "options-file/optf,",
}
# What nvcc defines for an option. NVRTC and the host compiler are told the same.
_ANNOUNCED = {
    "expt-relaxed-constexpr": "__CUDACC_RELAXED_CONSTEXPR__",
    "extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "expt-extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "device-debug": "__CUDACC_DEBUG__",
    "extensible-whole-program": "__CUDACC_EWP__",
}
_SWITCHES = {"ftz", "prec-div", "prec-sqrt", "fmad", "relocatable-device-code"}
_FORWARDING = {"forward-unknown-to-host-compiler", "forward-unknown-opts"}
_SEPARATED = re.compile(r"--?([\w-]+)(?:[= ](.*))?", re.S)
_JOINED = re.compile(r"-([DUILl]|[Otm](?=\d)|isystem|iquote|idirafter|include)(.+)", re.S)
_LIST_ITEM = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|[^,])+', re.S)
_DEFINITION = re.compile(r"\s*[A-Za-z_$][\w$]*(\([^()]*\))?(=.*)?", re.S)
_CONTINUATION = re.compile(r"(\\\\)|\\\n")  # shlex would keep the line break
_MOST_NESTED = 16  # options files
# Jetson and DRIVE, from TX1 to Thor. A cubin serves later devices of its family only among the others.
_TEGRA = {53, 62, 72, 87, 88, 101, 110}


@dataclass(frozen=True)
class Option:
    name: str  # the long one
    short: str
    role: Role
    takes: str = ""  # "=" for a value, "," for a list


def _rows() -> Iterator[Option]:
    for role, rows in _TABLE.items():
        for row in rows.split():
            names = row.rstrip("=,")
            yield Option(names.partition("/")[0], names.rpartition("/")[2], role, row[len(names) :])


OPTIONS = {name: option for option in _rows() for name in (option.name, option.short)}
UNKNOWN = Option("", "", Role.UNKNOWN)


@dataclass(frozen=True)
class Given:
    option: Option
    value: str
    words: tuple[str, ...]  # as it was written

    @property
    def name(self) -> str:
        return self.option.name

    @property
    def role(self) -> Role:
        return self.option.role

    @property
    def word(self) -> str:
        """In one word, which nvcc and NVRTC both read."""
        if self.role is Role.UNKNOWN:
            return self.words[0]
        return f"--{self.name}={self.value}" if self.option.takes else f"--{self.name}"

    @property
    def values(self) -> list[str]:
        """nvcc splits a list at each comma that is neither quoted nor escaped."""
        items = _LIST_ITEM.findall(self.value) if self.option.takes == "," else [self.value]
        if self.role is Role.MACRO and not all(map(_is_definition, items)):
            items = [self.value]  # nvcc could make nothing of it, and NVRTC takes it whole
        return [re.sub(r'\\([,"\\])', r"\1", item) for item in items]


def _is_definition(text: str) -> bool:
    return bool(_DEFINITION.fullmatch(text)) and text.count("(") == text.count(")")


def escaped(value: str) -> str:
    """As one item of a list."""
    return re.sub(r'[,"\\]', r"\\\g<0>", value)


def parse(words: Iterable[str]) -> list[Given]:
    """A word that is no option of the table, such as a file's name, has the role `UNKNOWN`."""
    found, rest = [], iter(words)
    for word in rest:
        match = _SEPARATED.fullmatch(word.strip())
        if not (match and match[1] in OPTIONS):
            match = _JOINED.fullmatch(word.strip())
        option = OPTIONS[match[1]] if match else UNKNOWN
        if not match or (match[2] is not None and not option.takes):
            found.append(Given(UNKNOWN, "", (word,)))
            continue
        following = [next(rest, "")] if option.takes and match[2] is None else []
        value = following[0] if following else match[2] or ""
        if option.takes and not value:
            raise CaseError(f"the option {word!r} needs a value")
        if option.name in _SWITCHES and value not in ("true", "false"):
            raise CaseError(f"the option --{option.name} takes true or false, and not {value!r}")
        found.append(Given(option, value, (word, *following)))
    return found


def expanded(given: Iterable[str], read: Callable[[str], str], depth: int = 0) -> Iterator[str]:
    """With the words of each options file in its place. `read` gives a file's text."""
    words = iter(given)
    for word in words:
        match = _SEPARATED.fullmatch(word)
        if word.startswith("@"):
            names = word[1:]
        elif match and OPTIONS.get(match[1], UNKNOWN).role is Role.FILE:
            names = next(words, "") if match[2] is None else match[2]
        else:
            yield word
            continue
        for name in names.split(","):
            if depth == _MOST_NESTED:
                raise CaseError(f"the options file {name} includes itself")
            try:
                inner = shlex.split(_CONTINUATION.sub(r"\1", read(name)))
            except ValueError as error:
                raise CaseError(f"the options file {name} cannot be split into words: {error}") from None
            yield from expanded(inner, read, depth + 1)


def host_flags(given: Given) -> list[str]:
    """The words that the host compiler gets for an -Xcompiler, which nvcc passes through a shell."""
    try:
        words = shlex.split(" ".join(given.values))
    except ValueError as error:
        raise CaseError(f"{given.value!r} cannot be split into words: {error}") from None
    return [part for word in words for part in (word.split(",")[1:] if word.startswith("-Wp,") else [word])]


def preprocessor_options(flags: Iterable[str]) -> Iterator[Given]:
    """The macros and headers among the flags of GCC or Clang, as options of nvcc."""
    words = iter(flags)
    for word in words:
        word = re.sub(r"^-imacros", "-include", word)
        match = re.fullmatch(r"-([DUI]|isystem|iquote|idirafter|include(?!-pch))(.*)", word, re.S)
        if match and (value := match[2] or next(words, "")):
            yield Given(OPTIONS[match[1]], escaped(value), (word,))


@dataclass(frozen=True)
class Architecture:
    number: int
    suffix: str = ""  # `a` for code that only this architecture runs, and `f` for its family

    @classmethod
    def named(cls, name: str) -> "Architecture":
        if not (match := re.fullmatch(r"(?:sm|compute|lto)_(\d+)([af]?)", name)):
            raise CaseError(f"{name!r} is not an architecture such as sm_90 or sm_90a")
        return cls(int(match[1]), match[2])

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    def cubin_runs_on(self, device: int) -> bool:
        is_family = self.number // 10 == device // 10 and not {self.number, device} & _TEGRA
        return self.number == device or (self.number < device and is_family and self.suffix != "a")

    def ptx_runs_on(self, device: int) -> bool:
        return self.cubin_runs_on(device) if self.suffix else self.number <= device

    @property
    def macros(self) -> dict[str, str]:
        value = str(self.number * 10)
        names = ["__CUDA_ARCH__", *["__CUDA_ARCH_FAMILY_SPECIFIC__"] * bool(self.suffix)]
        names += ["__CUDA_ARCH_SPECIFIC__"] * (self.suffix == "a")
        features = {f"__CUDA_ARCH_FEAT_SM{self.number}_ALL": "1"} if self.suffix == "a" else {}
        return dict.fromkeys(names, value) | features


@dataclass(frozen=True)
class Image:
    """One of the forms of a kernel that nvcc would put in a fat binary."""

    virtual: Architecture  # what the source is compiled for
    real: Architecture | None = None  # what it is assembled for; None for PTX


class NvccOptions:
    """What a kernel's options ask for."""

    def __init__(self, words: Sequence[str]) -> None:
        # The reader has left one path in each of these, which may hold a comma.
        given = parse(escaped(word) if word.startswith(PRE_INCLUDE) else word for word in words)
        if any(each.name in _FORWARDING for each in given):
            given = [for_host(each.word) if each.role is Role.UNKNOWN else each for each in given]
        self.given = given

    def of(self, *roles: Role) -> list[Given]:
        return [each for each in self.given if each.role in roles]

    def last(self, name: str) -> str | None:
        return next((each.value for each in reversed(self.given) if each.name == name), None)

    @property
    def is_separate(self) -> bool:
        wishes = [each.name != "device-w" and each.value != "false" for each in self.of(Role.SEPARATE)]
        return any(wishes[-1:])

    @property
    def for_preprocessor(self) -> list[Given]:
        """The macros and headers, for a compiler other than nvcc. Those of -Xcompiler come first, as there."""
        flags = [flag for each in self.of(Role.HOST) for flag in host_flags(each)]
        given = [*preprocessor_options(flags), *self.of(Role.MACRO, Role.HEADERS)]
        return [replace(each, value=escaped(value)) for each in given for value in each.values]

    @property
    def macros(self) -> dict[str, str | None]:
        """Each as `NAME` or `NAME(a, b)`, with its text, or None if it is undefined. The last option wins."""
        announced = [_ANNOUNCED[each.name] for each in self.given if each.name in _ANNOUNCED]
        announced += ["__CUDACC_RDC__"] * self.is_separate
        announced += ["CUDA_API_PER_THREAD_DEFAULT_STREAM"] * (self.last("default-stream") == "per-thread")
        macros: dict[str, tuple[str, str | None]] = {name: (name, "1") for name in announced}
        for each in self.for_preprocessor:
            if each.role is Role.MACRO:
                head, equals, text = each.values[0].strip().partition("=")
                is_defined = each.name == "define-macro"
                macros[head.partition("(")[0]] = head, (text if equals else "1") if is_defined else None
        return dict(macros.values())

    def paths(self, short: str) -> list[str]:
        """Those of an option such as `I`. A kernel holds its own folders apart, so these are -Xcompiler's."""
        return [each.values[0] for each in self.for_preprocessor if each.option.short == short]

    def images(self, device: int) -> list[Image]:
        images = []
        for each in self.given:
            if each.name == "generate-code":
                if not (
                    match := re.fullmatch(r"arch=(\w+),code=(.+)", re.sub(r"[][\"'\\ ]", "", each.value))
                ):
                    raise CaseError(f"expected -gencode arch=compute_90,code=sm_90, got {each.value!r}")
                images += _images(match[1], match[2].split(","))
        codes = [code for each in self.given if each.name == "gpu-code" for code in each.values]
        name = self.last("gpu-architecture")
        if name == "all-major":
            name = f"sm_{device if device < 80 or device in _TEGRA else device // 10 * 10}"
        elif name in ("native", "all"):
            name = f"sm_{device}"
        if name:
            real = str(Architecture.named(name))
            images += _images(name, codes or [real, real.replace("sm_", "compute_")])
        elif codes:
            raise CaseError("-code must be used together with -arch")
        return images

    def loaded_on(self, device: int) -> tuple[Architecture, Architecture]:
        """The virtual and real architectures of what the driver would load: the best cubin, or else the best PTX."""
        if not (images := self.images(device)):
            return Architecture(device), Architecture(device)
        cubins = [(i.virtual, i.real) for i in images if i.real and i.real.cubin_runs_on(device)]
        if cubins:
            return max(cubins, key=lambda pair: (_rank(pair[1]), _rank(pair[0])))
        if ptx := [i.virtual for i in images if not i.real and i.virtual.ptx_runs_on(device)]:
            best = max(ptx, key=_rank)
            return best, best if best.suffix or best.number == device else Architecture(device)
        names = " and ".join(dict.fromkeys(str(image.real or image.virtual) for image in images))
        raise Unsupported(f"the case is for {names}, which an sm_{device} device cannot run")


def directives(macros: dict[str, str | None]) -> Iterator[str]:
    """The lines that give `NvccOptions.macros` to a preprocessor."""
    for head, text in macros.items():
        yield f"#undef {head.partition('(')[0]}"
        if text is not None:
            yield f"#define {head} {text}"


def for_host(flag: str) -> Given:
    """The -Xcompiler that passes it on."""
    return Given(OPTIONS["Xcompiler"], escaped(shlex.quote(flag)), (flag,))


def _images(virtual: str, codes: Iterable[str]) -> list[Image]:
    source = Architecture.named(virtual)
    return [
        Image(source, None if code.startswith("compute_") else Architecture.named(code)) for code in codes
    ]


def _rank(architecture: Architecture) -> tuple[int, int]:
    return architecture.number, ("", "f", "a").index(architecture.suffix)
