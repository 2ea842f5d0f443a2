"""Works out a kernel's launch: from a place where the source launches it, or else from its body."""

import math
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from tree_sitter import Node

from goldendb.compilers.syntax import Function, descendants, parts_of, text_of
from goldendb.drafting.interpreter import Dims, Interpreter
from goldendb.drafting.sizes import role_of
from goldendb.drafting.source import Call, Source
from goldendb.drafting.templates import Arguments, caller_of
from goldendb.drafting.terms import Term, Unknown, combine, constant, param, rounded
from goldendb.formats.native.params import Params
from goldendb.model.errors import CaseError

MOST_THREADS = 1024

_ONE, _WARP = constant(1), 32
_ALPHABETS = string.ascii_lowercase, string.ascii_uppercase, string.digits
_COMPARISONS = "<", "<=", ">", ">="
_SHARED_BYTES = 32768  # where nothing says how much the kernel needs
_LARGE_VARIABLE, _LARGE_LITERAL = 64, 1024  # a larger constant that a kernel is given becomes a param
_MOST_FIXED_SIZE = 1 << 25  # a larger constant is a mask or a limit
_MOST_FIXED_THREADS, _FEW_BLOCKS = 1 << 16, 4


@dataclass(frozen=True)
class Launch:
    integers: dict[str, Term]  # the arguments, and the fields of those, by their paths
    grid: Dims = (_ONE, _ONE, _ONE)
    block: Dims = (_ONE, _ONE, _ONE)
    shared_bytes: Term = field(default_factory=lambda: constant(0))
    required: dict[str, int] = field(default_factory=dict)  # the params that lead the source to this launch
    is_taken: bool = True  # whether the source would make it with these params
    is_cut: bool = False  # it has only the first blocks of the source's fixed grid

    @property
    def terms(self) -> list[Term]:
        return [*self.integers.values(), *self.grid, *self.block, self.shared_bytes]

    @property
    def all_threads(self) -> int:
        return int(math.prod(term.value for term in (*self.grid, *self.block)))

    @property
    def threads(self) -> int:
        return int(math.prod(term.value for term in self.block))


class TextureRead(NamedTuple):
    function: str  # such as tex2D
    texture: str
    texel: str


class Launcher(Protocol):
    """Gives the launch for some values of its params. Raises `Unknown`."""

    @property
    def origin(self) -> str: ...

    def __call__(self, values: Mapping[str, int]) -> Launch: ...


@dataclass(frozen=True)
class Subject:
    """A kernel or a host function, with its template arguments."""

    source: Source
    function: Function
    template: Arguments
    integers: Sequence[str]  # the paths of the integers that it takes

    def interpreter(self, values: Mapping[str, int]) -> Interpreter:
        """For its own body."""
        found = Interpreter(
            self.source, values, types={k: v for k, v in self.template.items() if isinstance(v, str)}
        )
        for parameter in self.function.template:
            if isinstance(value := self.template.get(name := parameter.name or ""), int):
                found.variables[name] = param(name, int(value))
            elif name not in self.template:
                with suppress(Unknown):
                    found.variables[name] = found.number(parameter.default)
        return found

    def free(self, interpreter: Interpreter) -> dict[str, Term]:
        """A param for each integer, named as its field alone where that is clear."""
        last = [path.rpartition(".")[2] for path in self.integers]
        pairs = zip(self.integers, last, strict=True)
        return {
            path: interpreter.param(name if last.count(name) == 1 and len(name) > 1 else path)
            for path, name in pairs
        }

    @property
    def bound(self) -> int | None:
        """That of `__launch_bounds__`."""
        for bounds in (part for part in self.function.node.children if part.type == "launch_bounds"):
            with suppress(Unknown):
                term = self.interpreter({}).number(parts_of(bounds)[0])
                return int(term.value) if set(term.names) <= self.template.keys() else None
        return None

    @cached_property
    def expressions(self) -> set[str]:
        """The names and the members that its code has."""
        return {
            text_of(node)
            for body in self.code
            for node in descendants(body, "field_expression", "identifier")
        }

    @cached_property
    def fixed_sizes(self) -> list[int]:
        """The large constants in its code, such as a macro N, the largest first."""
        found = set()
        for node in (n for body in self.code for n in descendants(body, "number_literal", "identifier")):
            if node.type == "number_literal" or text_of(node) in self.source.constants:
                with suppress(Unknown):
                    term = self.interpreter({}).number(node)
                    found |= set() if term.names or isinstance(term.value, float) else {term.value}
        return sorted((n for n in found if _LARGE_VARIABLE < n <= _MOST_FIXED_SIZE), reverse=True)[:3]

    @cached_property
    def flags(self) -> list[str]:
        """The integers that its code only tests, as in `if (box.periodic == 1)`."""
        uses = defaultdict[str, list[bool]](list)
        for node in (n for body in self.code for n in descendants(body, "identifier", "field_identifier")):
            use = node.parent if node.type == "field_identifier" else node
            uses[text_of(node)].append(bool(use and _is_tested(use)))
        return [path for path in self.integers if all(uses.get(path.rpartition(".")[2], [False]))]

    @cached_property
    def bound_checks(self) -> list[Node]:
        """The comparisons in its body, and the declarations and assignments before the last of them."""
        found = descendants(self.function.body, "declaration", "assignment_expression", "binary_expression")
        nodes = list(found)
        while nodes and text_of(nodes[-1].child_by_field_name("operator")) not in _COMPARISONS:
            nodes.pop()
        return nodes

    @cached_property
    def code(self) -> list[Node]:
        return [function.body for function in self.source.reached(self.function) if function.body]

    @property
    def is_cooperative(self) -> bool:
        return "this_grid" in self.expressions and any(text.endswith("sync") for text in self.expressions)

    @cached_property
    def texture_reads(self) -> list[TextureRead]:
        named = self.interpreter({}).type_named
        nodes = (node for body in self.code for node in descendants(body, "call_expression"))
        calls = (Call(node, self.function, self.source) for node in nodes)
        return [
            TextureRead(call.callee, text_of(call.arguments[0]), named(text_of(call.template_arguments[0])))
            for call in calls
            if call.callee in ("tex1Dfetch", "tex1D", "tex2D", "tex3D")
            and call.arguments
            and call.template_arguments
        ]

    @cached_property
    def alphabet(self) -> range | None:
        """The characters like those that its code has as literals, if it has any. They suggest that it reads text."""
        spelled = {text_of(node)[1:-1] for body in self.code for node in descendants(body, "char_literal")}
        kinds = [
            next((kind for kind in _ALPHABETS if text in kind), string.printable)
            for text in spelled
            if len(text) == 1
        ]
        codes = "".join(kinds).encode()
        return range(min(codes), max(codes) + 1) if codes else None

    @property
    def has_atomics(self) -> bool:
        return any(text.startswith("atomicAdd") for text in self.expressions)

    @cached_property
    def has_dynamic_shared(self) -> bool:
        declared = (
            {text_of(part) for part in d.children} for c in self.code for d in descendants(c, "declaration")
        )
        return any({"extern", "__shared__"} <= words for words in declared) or any(
            "extern" in (text := text_of(node)) and "__shared__" in text
            for node, _ in self.source.variables.values()
        )


def _is_tested(node: Node) -> bool:
    """Whether it is taken as a truth value, or compared for equality with 0 or 1."""
    if not (outer := node.parent):
        return False
    symbol = text_of(outer.child_by_field_name("operator"))
    if symbol in ("==", "!="):
        return any(text_of(part) in ("0", "1") for part in parts_of(outer))
    is_condition = outer.type == "condition_clause" or outer.child_by_field_name("condition") == node
    is_switch = outer.parent is not None and outer.parent.type == "switch_statement"
    return symbol in ("!", "&&", "||") or (is_condition and not is_switch)


@dataclass(frozen=True)
class FromSite:
    subject: Subject
    call: Call

    @property
    def origin(self) -> str:
        return "The grid and block come from the launch at {}:{}.".format(
            *self.call.source.place(self.call.node)
        )

    def __call__(self, values: Mapping[str, int]) -> Launch:
        subject, configuration = self.subject, self.call.configuration
        given = {
            p.name: node for p, node in zip(subject.function.parameters, self.call.arguments, strict=False)
        }
        given = {path: given[path] for path in subject.integers if path in given}
        interpreter = self._at_launch(values, given)
        integers = subject.free(interpreter)
        integers |= {path: rounded(interpreter.number(node)) for path, node in given.items() if path}
        block, passed = (
            interpreter.dims(configuration[1]),
            {n for term in integers.values() for n in term.names},
        )
        grid, is_bounded = _covering(subject, values, integers, block)
        with suppress(Unknown):
            stated = interpreter.dims(configuration[0])
            # A grid that the caller was handed says less than the kernel's own bounds.
            is_handed = stated[0].names == [stated[0].spelled] and stated[0].spelled not in passed
            grid = grid if is_bounded and is_handed else stated
        shared = constant(_SHARED_BYTES * subject.has_dynamic_shared)
        with suppress(Unknown):
            if len(configuration) > 2:
                found = rounded(interpreter.number(configuration[2]))
                known = {name for term in (*integers.values(), *grid, *block) for name in term.names}
                shared = found if set(found.names) <= known | subject.template.keys() else shared
        is_fixed = not any(term.names for term in grid) and max(term.value for term in grid) > _FEW_BLOCKS
        if is_cut := is_fixed and math.prod(t.value for t in (*grid, *block)) > _MOST_FIXED_THREADS:
            x, y, z = (constant(min(term.value, _FEW_BLOCKS)) for term in grid)
            grid = x, y, z
        return Launch(integers, grid, block, shared, interpreter.required, interpreter.is_taken, is_cut)

    def _at_launch(self, values: Mapping[str, int], given: Mapping[str | None, Node]) -> Interpreter:
        """The second pass has params in place of template arguments and of the program's own large sizes."""
        first, second = (caller_of(self.call) for _ in range(2))
        first.values = second.values = values
        first.run_to(self.call)
        for (name, value), node in zip(
            self.subject.template.items(), self.call.template_arguments, strict=False
        ):
            if isinstance(value, str):
                second.types[text_of(node)] = value
            elif text_of(node).isidentifier() and not isinstance(value, bool):
                second.pinned[text_of(node)] = param(name, int(value))
            elif text_of(node).isdecimal() and int(text_of(node)) not in (value, 0, 1):
                second.freed[int(text_of(node))] = param(name, int(value))
        for path, node in given.items():
            free = second.param(str(path))
            try:
                term = first.number(node)
            except Unknown:
                second.pinned[text_of(node)] = free
                continue
            if not term.names and term.value > _LARGE_LITERAL:
                second.freed.setdefault(term.value, free)
            if not term.names and term.value > _LARGE_VARIABLE and node.type == "identifier":
                second.pinned.setdefault(text_of(node), free)
        second.run_to(self.call)
        return second


@dataclass(frozen=True)
class FromBody:
    subject: Subject
    block: tuple[int, int, int]
    origin: str = "The grid and block are guessed from the kernel's code."

    def __call__(self, values: Mapping[str, int]) -> Launch:
        subject = self.subject
        integers = subject.free(subject.interpreter(values))
        named = {value: param(name, value) for name, value in subject.template.items() if type(value) is int}
        x, y, z = (named[size] if size in named and size > 4 else constant(size) for size in self.block)
        grid, _ = _covering(subject, values, integers, (x, y, z))
        return Launch(integers, grid, (x, y, z), constant(_SHARED_BYTES * subject.has_dynamic_shared))


def _covering(
    subject: Subject, values: Mapping[str, int], integers: Mapping[str, Term], block: Dims
) -> tuple[Dims, bool]:
    """A grid that covers the first bound with which the kernel compares each axis's index, and whether there is any."""
    interpreter, found = subject.interpreter(values), dict[str, Term]()
    indices = {f"blockIdx_{axis}": axis for axis in "xyz"}
    interpreter.variables |= {
        **integers,
        "blockDim": list(block),
        "gridDim": [_ONE] * 3,
        "threadIdx": [constant(0)] * 3,
    }
    interpreter.variables["blockIdx"] = [param(name, 0) for name in indices]
    known = {name for term in (*integers.values(), *block) for name in term.names} | subject.template.keys()
    for node in subject.bound_checks:
        symbol = text_of(node.child_by_field_name("operator"))
        if symbol in ("", "="):
            interpreter.execute(node)
        if symbol not in _COMPARISONS:
            continue
        with suppress(Unknown, CaseError):
            index, bound = sorted(
                map(interpreter.number, parts_of(node)), key=lambda t: set(t.names) <= known
            )
            axes = sorted(set(index.names) - known)
            if not (axes and indices.keys() >= set(axes) and bound.names and set(bound.names) <= known):
                continue
            numbers = {name: interpreter.param(name).value for name in index.names} | subject.template
            step = (
                Params(numbers | dict.fromkeys(axes, 0) | {axes[0]: 1}, []).number(index.spelled)
                - index.value
            )
            if step >= 1:  # an index that is made of several axes needs only the first
                found.setdefault(indices[axes[0]], combine("cdiv", rounded(bound), constant(int(step))))
                found = {indices[name]: _ONE for name in axes[1:]} | found
    sizes = [term for path, term in integers.items() if role_of(path) == "size" and term.names]

    def blocks(axis: str, threads: Term) -> Term:
        if axis in found or axis not in _axes(subject, "blockIdx"):
            return found.get(axis, _ONE)
        is_flat = len(sizes) == 1 and axis in _axes(subject, "blockDim")
        return combine("cdiv", sizes[0], threads) if is_flat else interpreter.param(f"blocks_{axis}")

    x, y, z = map(blocks, "xyz", block)
    return (x, y, z), bool(found)


@dataclass(frozen=True)
class OfFunction:
    """A host function makes its own launches. The first tells which of its integers are a block's size."""

    subject: Subject
    origin: str = ""

    def __call__(self, values: Mapping[str, int]) -> Launch:
        interpreter = self.subject.interpreter(values)
        integers = self.subject.free(interpreter)
        for call in self.subject.source.calls:
            if call.caller is self.subject.function and len(call.configuration) > 1:
                with suppress(Unknown):
                    interpreter.run_to(call)
                    x, y, z = (
                        t if t.spelled in integers else _ONE for t in interpreter.dims(call.configuration[1])
                    )
                    return Launch(integers, block=(x, y, z))
        return Launch(integers)


def from_body(subject: Subject) -> Iterator[FromBody]:
    """With the likeliest block first."""
    axes, bound = _axes(subject, "threadIdx"), subject.bound
    if "z" in axes:
        blocks = [(8, 4, 2)]
    elif "y" in axes:
        blocks = [(16, 16, 1), (32, 32, 1), (32, 8, 1), (8, 8, 1)]
    else:
        blocks = [(size, 1, 1) for size in ([bound] if bound else [256, 128, 32])] if axes else []
        blocks = blocks or [(_WARP if "mma_sync" in subject.expressions else 1, 1, 1)]
    # The sizes of its shared arrays and its template arguments are likely those of the block.
    hints = {value for value in subject.template.values() if isinstance(value, int)}
    for node in descendants(subject.function.body, "template_argument_list"):
        hints |= {int(text) for text in map(text_of, parts_of(node)) if text.isdecimal()}
    for node in (node for body in subject.code for node in descendants(body, "declaration")):
        for array in descendants(node, "array_declarator") if "__shared__" in text_of(node) else ():
            with suppress(Unknown):
                hints.add(int(subject.interpreter({}).number(array.child_by_field_name("size")).value))
    if axes == {"x"} and not bound:
        blocks = [(size, 1, 1) for size in sorted(hints) if size in (64, 128, 256, 512, 1024)][:1] + blocks
    fitting = [block for block in dict.fromkeys(blocks) if math.prod(block) <= (bound or MOST_THREADS)]
    for block in sorted(fitting, key=lambda b: "y" in axes and b[0] not in hints) or [(bound or 1, 1, 1)]:
        yield FromBody(subject, block)


def _axes(subject: Subject, variable: str) -> set[str]:
    """Those of a built-in variable that the kernel uses. Cooperative groups hide them."""
    used = subject.expressions
    hidden = used & {"this_grid", "this_thread_block", "tiled_partition"} if variable != "blockDim" else ()
    return {axis for axis in "xyz" if f"{variable}.{axis}" in used} or ({"x"} if hidden else set())
