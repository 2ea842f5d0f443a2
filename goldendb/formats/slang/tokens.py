"""The tokens of a TEST_INPUT line, and the bytes that its numbers spell."""

import re
import struct
from collections import deque

import numpy as np

from goldendb.model.errors import CaseError

_TOKEN = re.compile(r"//.*|/\*.*?\*/|((?:0[xX][\da-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\w*|\w+|\S)")
_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|\d{1,40})[uUlL]*")
_FLOAT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)([fFhH]?)")


class Tokens:
    def __init__(self, text: str) -> None:
        self._rest: deque[str] = deque(token for token in _TOKEN.findall(text) if token)

    def peek(self, ahead: int = 0) -> str:
        return self._rest[ahead] if ahead < len(self._rest) else ""

    def accept(self, *wanted: str) -> str:
        return self._rest.popleft() if self.peek() in wanted else ""

    def expect(self, wanted: str) -> None:
        if not self.accept(wanted):
            raise self.unexpected(repr(wanted))

    def unexpected(self, wanted: str) -> CaseError:
        return CaseError(
            f"expected {wanted}, but found {repr(self.peek()) if self._rest else 'the line end'}"
        )

    def at_word(self) -> bool:
        return self.peek().isidentifier()

    def word(self) -> str:
        if not self.at_word():
            raise self.unexpected("a name")
        return self._rest.popleft()

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        if not (match := _INTEGER.fullmatch(self.peek())):
            raise self.unexpected("an integer")
        self._rest.popleft()
        return sign * int(match[1], 16 if match[1][:2].lower() == "0x" else 10)

    def count(self) -> int:
        if self.peek() == "-":
            raise self.unexpected("a count")
        return self.integer()

    def number(self) -> tuple[int | float, bool]:
        """Its value, and whether it is spelt as a half."""
        if _INTEGER.fullmatch(self.peek(self.peek() == "-")):
            return self.integer(), False
        sign = -1 if self.accept("-") else 1
        if not (match := _FLOAT.fullmatch(self.peek())):
            raise self.unexpected("a number")
        self._rest.popleft()
        return sign * float(match[1]), match[2].lower() == "h"

    def slot(self) -> int:
        """A number's 32 bits, which its spelling alone decides."""
        value, half = self.number()
        if isinstance(value, int):
            return value % 2**32
        with np.errstate(over="ignore"):
            bits = int(np.float32(value).view(np.uint32))
            if not half:
                return bits
            # Ties go away from zero, so a tie is first nudged that way.
            (single,) = struct.unpack("<f", struct.pack("<I", bits))
            return int(np.float16(single * (1 + 2**-40)).view(np.uint16))

    def path(self) -> tuple[str | int, ...]:
        steps: list[str | int] = [self.word()]
        while opener := self.accept(".", "["):
            steps.append(self.word() if opener == "." else self.count())
            if opener == "[":
                self.expect("]")
        return tuple(steps)

    def type_name(self) -> str:
        name = self.word()
        while self.accept("."):
            name += f".{self.word()}"
        if not self.accept("<"):
            return name
        arguments = []
        while not self.accept(">"):
            arguments.append(self.type_name() if self.at_word() else str(self.integer()))
            self.accept(",")
        return f"{name}<{', '.join(arguments)}>"
