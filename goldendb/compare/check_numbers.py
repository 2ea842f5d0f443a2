"""FileCheck's numeric blocks, such as `[[#%x,END:START+4]]`: their formats and their arithmetic."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

_BLOCK = re.compile(
    r" ?(?:%(?P<prefixed>#)?(?:\.(?P<precision>[0-9]+))?(?P<letter>[udxX])? ?, ?)?"
    r"(?:(?P<name>\$?[A-Za-z_]\w*) ?: ?)?(?:(?:== ?)?(?P<expression>[^ =].*))?"
)
_TOKEN = re.compile(r"[@$]?\w+|\S")
_LITERAL = re.compile(r"0[xX][0-9a-fA-F]+|0[bB][01]+|0o[0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*")
_DIGITS = {"u": "0-9", "d": "0-9", "x": "0-9a-f", "X": "0-9A-F"}


class NumberError(Exception):
    pass


@dataclass(frozen=True)
class Format:
    letter: str = "u"
    precision: int = 0  # the least number of digits
    prefix: str = ""

    @property
    def wildcard(self) -> str:
        """A regular expression for any number in this format."""
        digit = f"[{_DIGITS[self.letter]}]"
        digits = f"(?:(?!0){digit}+)?{digit}{{{self.precision}}}" if self.precision else f"{digit}+"
        return f"{'-?' * (self.letter == 'd')}{self.prefix}{digits}"

    def spell(self, value: int) -> str:
        if value < 0 and self.letter != "d":
            raise NumberError(f"{value} is negative, which only the format %d can represent")
        digits = format(abs(value), self.letter.replace("u", "d")).zfill(self.precision)
        return f"{'-' * (value < 0)}{self.prefix}{digits}"

    def read(self, text: str) -> "Number":
        return Number(int(text, 16 if self.letter in "xX" else 10), self)


@dataclass(frozen=True)
class Number:
    value: int
    format: Format = Format()


@dataclass(frozen=True)
class Block:
    name: str | None  # of the variable that it defines
    format: Format
    regex: str


def read_block(text: str, variable: Callable[[str], Number]) -> Block:
    """`text` is what follows the `#`. Without a format of its own, a block has that of its variables."""
    block = _BLOCK.fullmatch(text)
    if not block or (block["prefixed"] and block["letter"] not in ("x", "X")):
        raise NumberError("it is not of the form [[#%FORMAT,NAME:EXPRESSION]]")
    chosen = Format(block["letter"] or "u", int(block["precision"] or 0), "0x" if block["prefixed"] else "")
    if not block["expression"]:
        return Block(block["name"], chosen, chosen.wildcard)
    expression = _Expression(block["expression"], variable)
    value = expression.evaluate()
    if not block["letter"] and expression.formats:
        if len(expression.formats) > 1:
            raise NumberError("its variables differ in format. Give it one, as in [[#%x,A+B]]")
        (chosen,) = expression.formats
    return Block(block["name"], chosen, chosen.spell(value))


def _divide(a: int, b: int) -> int:
    """Rounds towards zero."""
    if not b:
        raise NumberError("it divides by zero")
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": _divide, "min": min, "max": max,
}  # fmt: skip


class _Expression:
    def __init__(self, text: str, variable: Callable[[str], Number]) -> None:
        self._tokens: list[str] = ["", *reversed(_TOKEN.findall(text))]  # the empty one marks the end
        self._variable = variable
        self.formats: set[Format] = set()  # of the variables read so far

    def evaluate(self, until: str = "") -> int:
        """Of the operands from here to the token `until`, which it consumes."""
        total = self._operand()
        while (token := self._tokens.pop()) != until:
            if token not in ("+", "-"):
                raise NumberError(f"`{token}` is not + or -" if token else f"it lacks a `{until}`")
            total += self._operand() * (-1 if token == "-" else 1)
        return total

    def _operand(self) -> int:
        token, sign = self._tokens.pop(), 1
        if token == "-" and _LITERAL.fullmatch(self._tokens[-1]):
            token, sign = self._tokens.pop(), -1
        if literal := _LITERAL.fullmatch(token):
            return sign * int(token, 8 if literal["octal"] else 0)
        if token == "(":
            return self.evaluate(")")
        if token in _FUNCTIONS and self._tokens[-1] == "(":
            self._tokens.pop()
            return _FUNCTIONS[token](self.evaluate(","), self.evaluate(")"))
        if not re.fullmatch(r"[@$]?[A-Za-z_]\w*", token):
            raise NumberError(f"`{token}` is not a number or a variable" if token else "it lacks an operand")
        number = self._variable(token)
        self.formats.add(number.format)
        return number.value
