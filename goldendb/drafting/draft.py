"""A case file in the making."""

import textwrap
from dataclasses import dataclass, field, replace

from goldendb.formats.native.params import Param
from goldendb.formats.native.spelling import toml_key, toml_value
from goldendb.formats.native.tables import Table
from goldendb.model.dtypes import DType


@dataclass
class Memory:
    """What one of its pointers points to."""

    table: Table
    element: DType
    is_const: bool


@dataclass
class Draft:
    head: Table  # the top-level keys
    params: dict[str, Param]
    args: dict[str, Table] = field(default_factory=dict)
    symbols: dict[str, Table] = field(default_factory=dict)
    memory: dict[str, Memory] = field(default_factory=dict)  # whose tables are in `args`
    variables: dict[str, Memory] = field(default_factory=dict)  # the `symbols` that it may write
    notes: list[str] = field(default_factory=list)  # what to check
    is_disabled: bool = False  # so that it cannot pass while it checks nothing

    @property
    def has_outputs(self) -> bool:
        return bool(self.variables) or not all(memory.is_const for memory in self.memory.values())

    def with_output(self) -> "Draft":
        """A copy with one more buffer, which is not passed, since a case without any output cannot be read."""
        output = {"dtype": "int32", "shape": [1], "access": "out"}
        head = {"arguments": list(self.args)} | self.head
        return replace(self, head=head, args=self.args | {"goldendb_output": output})

    @property
    def text(self) -> str:
        wrapper = textwrap.TextWrapper(116, initial_indent="# ", subsequent_indent="#   ")
        lines = [line for note in self.notes for line in wrapper.wrap(note)]
        for key, value in self.head.items():
            lines.append(
                "# " * (self.is_disabled and key in ("entry", "call")) + f"{key} = {toml_value(value)}"
            )
        remark = "  # a list of values, such as [1000, 4096], gives one case for each"
        for title, table in (
            ("[params]" + remark, self.params),
            ("[args]", self.args),
            ("[symbols]", self.symbols),
        ):
            if table:
                lines += [
                    "",
                    title,
                    *(f"{toml_key(name)} = {toml_value(value)}" for name, value in table.items()),
                ]
        return "\n".join(lines) + "\n"
