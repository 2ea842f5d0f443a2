"""The resources of TEST_INPUT lines: buffers, raw data, textures and samplers."""

import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from goldendb.formats.slang.generated import Generator, texels
from goldendb.formats.slang.tokens import Tokens
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Bytes, Pointer
from goldendb.model.dtypes import size_of
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.shader import Named, Raw, Sampler, ShaderValue, Texture
from goldendb.model.texels import TexelFormat
from goldendb.model.text import FEW, listed

MAX_BYTES = 1 << 30

_TEXTURE = re.compile(r"(RW)?Texture(Sampler)?(1D|2D|3D|Cube)")
_SHAPES: dict[str, tuple[Literal["1d", "2d", "3d", "cube"], int]] = {
    "1D": ("1d", 1), "2D": ("2d", 2), "3D": ("3d", 3), "Cube": ("cube", 2),
}  # fmt: skip
_SAMPLE_COUNTS = {"one": 1, "two": 2, "four": 4, "eight": 8, "sixteen": 16, "thirtyTwo": 32, "sixtyFour": 64}
_TEXTURE_OPTIONS = ("size", "content", "format", "mipMaps", "arrayLength", "sampleCount", "depth")
_SAMPLER_OPTIONS = ("depthCompare", "filteringMode")
_BUFFER_OPTIONS = ("data", "stride", "count", "counter", "format", "random")
_COUNTS = ("stride", "count", "size", "mipMaps", "arrayLength")

Options = dict[str, Any]
Maker = Callable[[str, bool], ShaderValue]  # takes the resource's name, and whether it is printed


class Resources:
    """Collects one file's resources."""

    def __init__(self) -> None:
        self.buffers: dict[str, Buffer] = {}
        self.samplers: dict[str, Sampler] = {}
        self.printed: list[str] = []
        self._generator = Generator()

    def read(self, tokens: Tokens) -> Maker:
        """The old syntax names a resource after describing it, so making it is left to the caller."""
        kind = tokens.word()
        if kind in ("ubuffer", "RWTextureBuffer"):
            options = self._options(tokens, kind, _BUFFER_OPTIONS)
            return lambda name, printed: self._buffer(self._unique(name), options, printed)
        if kind in ("uniform", "cbuffer"):
            options = self._options(tokens, kind, ("data", "random", "stride"))
            if options.get("pointers"):
                raise CaseError(f"only a ubuffer's data can name a buffer, and this is a {kind}")
            return lambda name, printed: Raw(Blob(options.get("data", b"")))
        if kind == "Sampler":
            options = self._options(tokens, kind, _SAMPLER_OPTIONS)
            return lambda name, printed: Named(self._sampler(self._unique(name), options))
        if texture := _TEXTURE.fullmatch(kind):
            options = self._options(tokens, kind, _TEXTURE_OPTIONS + _SAMPLER_OPTIONS * bool(texture[2]))
            return lambda name, printed: self._texture(self._unique(name), texture, options)
        if kind == "AccelerationStructure":
            raise Unsupported("goldendb does not support ray tracing")
        raise CaseError(f"{kind} is not a kind of input, such as ubuffer, uniform, Texture2D or Sampler")

    def _unique(self, name: str) -> str:
        while name in self.buffers or name in self.samplers:
            name += "'"
        return name

    def _options(self, tokens: Tokens, kind: str, known: tuple[str, ...]) -> Options:
        options: Options = {}
        if not tokens.accept("("):
            return options
        while not tokens.accept(")"):
            key = tokens.word()
            if key not in known:
                raise CaseError(f"{kind} has no option {key}. It takes {listed(known, FEW, key)}")
            if key == "random":
                options["data"] = self._random(tokens)
            elif key in ("depthCompare", "depth") and tokens.peek() != "=":
                options[key] = True
            else:
                tokens.expect("=")
                options |= self._data(tokens) if key == "data" else {key: _option_value(key, tokens)}
            tokens.accept(",")
        return options

    def _data(self, tokens: Tokens) -> Options:
        slots: list[int] = []
        pointers = []
        tokens.expect("[")
        while not tokens.accept("]"):
            if not tokens.at_word():
                slots.append(tokens.slot())
                continue
            target = tokens.word()
            if target not in self.buffers:
                raise CaseError(f"{target} is neither a number nor a buffer of an earlier line")
            pointers.append(Pointer(4 * len(slots), target))
            slots += [0, 0]
        return {"data": np.array(slots, "<u4").tobytes(), "pointers": tuple(pointers)}

    def _random(self, tokens: Tokens) -> bytes:
        tokens.expect("(")
        if not (kind := tokens.accept("int", "uint", "float")):
            raise tokens.unexpected("int, uint or float")
        tokens.expect(",")
        count, bounds = _within_limit(4 * tokens.count()) // 4, list[Any]()
        while len(bounds) < 2 and tokens.accept(","):
            bounds.append(tokens.number()[0] if kind == "float" else tokens.integer())
        tokens.expect(")")
        draw = self._generator.floats if kind == "float" else self._generator.integers
        return draw(count, *bounds).tobytes()

    def _buffer(self, name: str, options: Options, printed: bool) -> Named:
        stride, data = options.get("stride", 0), options.get("data", b"")
        if stride in (1, 2):
            if options.get("pointers"):
                raise CaseError(f"an address does not fit a stride of {stride}")
            data = np.frombuffer(data, "<u4").astype(f"<u{stride}").tobytes()
            data += bytes(-len(data) % 4)
        data = data.ljust(_within_limit(options.get("count", 1) * stride), b"\0")
        dtype = "uint8" if len(data) % 4 else "uint32"
        self.buffers[name] = Buffer(
            name,
            dtype,
            (len(data) // size_of(dtype),),
            "inout" if printed else "in",
            Bytes(Blob(data, 4)),
            options.get("pointers", ()),
        )
        self.printed += [name] * printed
        counter = self._unique(f"{name}.counter") if "counter" in options else None
        if counter:
            start = Bytes(Blob((options["counter"] % 2**32).to_bytes(4, "little")))
            self.buffers[counter] = Buffer(counter, "int32", (1,), "inout", start)
        # Slang's runner ignores a format that it does not know, and tests rely on that.
        known = re.match(r"(R|RG|RGB|RGBA|BGRA)\d", options.get("format", ""))
        return Named(name, stride, options["format"] if known else "", counter)

    def _sampler(self, name: str, options: Options) -> str:
        mode = options.get("filteringMode", "linear")
        if mode not in ("point", "linear"):
            raise CaseError(f"filteringMode is point or linear, but found {mode}")
        filtering: Literal["nearest", "linear"] = "nearest" if mode == "point" else "linear"
        compare = "less" if "depthCompare" in options else None
        self.samplers[name] = Sampler(name, filtering, filtering, filtering, compare=compare)
        return name

    def _texture(self, name: str, kind: re.Match[str], options: Options) -> Named:
        format_name = options.get("format", "RGBA8Unorm")
        texel = TexelFormat.named(format_name)
        side, (shape, dimensions) = options.get("size", 4), _SHAPES[kind[3]]
        samples = _SAMPLE_COUNTS.get(options.get("sampleCount", "one"))
        if texel is None:
            raise CaseError(
                f"{format_name} is not a texture format, such as RGBA8Unorm, R32Float or RG16Uint"
            )
        if samples is None or not side:
            raise CaseError(
                f"a texture needs a size above 0, and a sampleCount of {', '.join(_SAMPLE_COUNTS)}"
            )
        levels, layers = side.bit_length() if samples == 1 else 1, options.get("arrayLength", 0)
        texture = Texture(
            kind=shape,
            extent=(side, side if dimensions > 1 else 1, side if dimensions > 2 else 1),
            channels=texel.channels,
            layers=layers if layers > 1 else 0,
            mips=min(options.get("mipMaps") or levels, levels),
            normalized=texel.normalized,
            depth=format_name.startswith("D"),
            writable=bool(kind[1]),
            samples=samples,
            sampler=self._sampler(self._unique(f"{name}.sampler"), options) if kind[2] else None,
        )
        _within_limit(texture.texels * texel.size)
        data = texels(texture, texel.scalar, options.get("content", "one"))
        self.buffers[name] = Buffer(
            name, texel.scalar, data.shape, "in", Bytes(Blob(data.tobytes())), texture=texture
        )
        return Named(name)


def _option_value(key: str, tokens: Tokens) -> int | str:
    if key in _COUNTS:
        return tokens.count()
    return tokens.integer() if key == "counter" else tokens.word()


def _within_limit(size: int) -> int:
    if size > MAX_BYTES:
        raise CaseError(f"the input has {size} bytes, and the limit is {MAX_BYTES >> 30} GiB")
    return size
