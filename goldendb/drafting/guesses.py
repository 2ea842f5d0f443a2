"""The drafts that are worth trying for one function, the likeliest first."""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tree_sitter import Node

from goldendb.compilers.syntax import Function, descendants, text_of
from goldendb.drafting import templates
from goldendb.drafting.arguments import USUAL, ArgumentWriter, Contents, Slot, Start, as_declared
from goldendb.drafting.draft import Draft
from goldendb.drafting.launches import (
    MOST_THREADS,
    FromSite,
    Launch,
    Launcher,
    OfFunction,
    Subject,
    from_body,
)
from goldendb.drafting.shapes import Lengths
from goldendb.drafting.sizes import Role, Sizes, role_of, size_choices
from goldendb.drafting.source import Source, first_error
from goldendb.drafting.terms import Term, Unknown, param, param_name
from goldendb.formats.native.tables import Table
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import address_of, bare_name
from goldendb.model.text import FEW, listed

_MOST_TEMPLATES, _MOST_SITES = 6, 2
_MANY_THREADS, _MOST_THREADS_IN_ALL, _MOST_SHARED_BYTES = 1 << 17, 1 << 20, 200 << 10
_SIDE, _MOST_DISTINCT = 16, 4
_SPREAD = ("ragged", "by eight", "aligned")  # the other kinds of sizes are meant to be small or equal
_PITCHES = ("pitch", "stride")
_PATH_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter")


@dataclass(frozen=True)
class Guess:
    subject: Subject
    slots: list[Slot]
    head: Table
    launch: Launch
    origin: str
    kind: str  # of its sizes
    params: dict[str, int]
    roles: dict[str, Role]

    @property
    def sizes(self) -> list[Term]:
        """The params that a buffer's length may be a product of."""
        return [
            param(n, value)
            for n, value in self.params.items()
            if self.roles.get(n) not in ("small", "threads", "flag", None)
        ]

    @property
    def indices(self) -> int | str:
        """An integer below this is in range, whichever size it is an index for."""
        return min(
            (n for n in self.params if self.roles.get(n) == "size"), key=self.params.__getitem__, default=16
        )

    @property
    def ample(self) -> int:
        """A length that few buffers need more than."""
        largest = sorted(int(term.value) for term in self.sizes)[-3:]
        return max(8 * self.launch.all_threads, 4 * math.prod(largest), 1 << 14)

    def draft(self, contents: Contents = USUAL) -> Draft:
        """Its buffers have no shapes yet."""
        draft = Draft(
            dict(self.head), {**self.params, **self.subject.template}, notes=[self.origin] * bool(self.origin)
        )
        draft.notes += [
            f"The grid has one block along {axis}, so the use of blockIdx.{axis} is not tested."
            for axis, blocks in zip("xyz", self.launch.grid, strict=True)
            if blocks.value == 1 and "entry" in self.head and f"blockIdx.{axis}" in self.subject.expressions
        ]
        if self.launch.is_cut:
            draft.notes.append(
                "The source's grid is large, so only its first blocks are tested. To test all, raise `grid`."
            )
        extents = {n: value for n, value in self.params.items() if self.roles.get(n) in ("size", *_PITCHES)}
        if equal := [name for name, value in extents.items() if list(extents.values()).count(value) > 1]:
            draft.notes.append(f"Some of {listed(equal, FEW)} are equal, so mixing them up is not detected.")
        reads = self.subject.texture_reads, self.subject.alphabet
        flags = [name for name in self.params if self.roles.get(name) == "flag"]
        ArgumentWriter(draft, self.launch.integers, self.indices, contents, *reads, flags).write(self.slots)
        return draft

    @property
    def lengths(self) -> Lengths:
        return Lengths(self.sizes, self.launch, self.subject.fixed_sizes)


class Guesser:
    """`entry` may have template arguments. The case file is to lie in `folder`."""

    def __init__(self, source: Source, function: Function, entry: str, folder: Path) -> None:
        self._source, self._function, self._folder = source, function, folder
        self._choices = list(templates.choices(source, function, entry))
        self._words = source.words_reached(function)
        self._linked = source.definers(function)
        self.problem = ""  # why no compiler gave its types

    def groups(self) -> Iterator[list[Guess]]:
        """One for each way to launch it, with its sizes. There is at least one."""
        distinct = list({tuple(found.items()): found for found, _ in self._choices}.values())
        # Those that need nothing from the source come last, and are always tried.
        tried = (
            distinct if len(distinct) <= _MOST_TEMPLATES else distinct[:2] + distinct[2 - _MOST_TEMPLATES :]
        )
        is_typed = False
        for template in tried:
            try:
                slots = self._slots(template)
            except (CaseError, Unsupported) as error:
                self.problem = self.problem or first_error(error)
                continue
            is_typed, self.problem = True, ""
            yield from self._groups(template, slots)
        if not is_typed:
            pairs = zip(self._names(), self._function.parameters, strict=True)
            yield from self._groups(tried[0], [Slot(name, as_declared(p, tried[0])) for name, p in pairs])

    def _names(self) -> list[str]:
        return [
            parameter.name or f"arg{number}" for number, parameter in enumerate(self._function.parameters)
        ]

    def _slots(self, template: templates.Arguments) -> list[Slot]:
        function, source = self._function, self._source
        symbols: dict[str, Start] = {}
        for name in (n for n in source.variables if function.is_kernel and bare_name(n) in self._words):
            node, value = source.owner(name).variables[name]
            words = set(map(text_of, node.children))
            if words & {"const", "constexpr", "extern", "__shared__"}:
                continue
            if "__constant__" in words:
                symbols |= {} if value else {name: "given"}
            elif words & {"__device__", "__managed__"} and _is_plain(node) and name not in self._names():
                symbols[name] = "own" if value and text_of(value).strip("{0.uUlLf }") else "zero"
        given_types = ", ".join(map(_spelled, template.values()))
        entry = function.name + f"<{given_types}>" * bool(function.template)
        entry = address_of(entry + _overload(source, function, template))
        address, *variables = source.types([f"decltype({name})" for name in (entry, *symbols)])
        types = address.pointee.parameters if address.pointee else ()
        names = [*self._names(), *(f"arg{n}" for n in range(len(function.parameters), len(types)))]
        # A dtype follows the template argument that it is, unless that is a pointer.
        plain = {name for name, value in template.items() if "*" not in str(value)}
        follows = {p.name: f"${{{p.type}}}" for p in function.parameters if p.type in plain and p.stars < 2}
        return [
            *(Slot(name, given, follows.get(name, "")) for name, given in zip(names, types, strict=False)),
            *(Slot(name, given, "", symbols[name]) for name, given in zip(symbols, variables, strict=True)),
        ]

    def _groups(self, template: templates.Arguments, slots: list[Slot]) -> Iterator[list[Guess]]:
        # A field that the code never names is no size, and would only make the real ones smaller.
        paths = (path for slot in slots for path in slot.integers)
        integers = [path for path in paths if "." not in path or path.rpartition(".")[2] in self._words]
        subject = Subject(self._source, self._function, template, integers)
        sites: dict[object, Launcher] = {}
        for found, call in self._choices:
            if call and found == template:
                sites.setdefault(tuple(map(text_of, call.configuration)), FromSite(subject, call))
        launchers: Sequence[Launcher] = [OfFunction(subject)]
        if self._function.is_kernel:
            launchers = [*list(sites.values())[:_MOST_SITES], *from_body(subject)]
        for launcher in launchers:
            with suppress(Unknown):
                if guesses := list(self._guesses(subject, slots, launcher)):
                    yield guesses

    def _guesses(self, subject: Subject, slots: list[Slot], launcher: Launcher) -> Iterator[Guess]:
        first, most = launcher({}), subject.bound or MOST_THREADS
        roles = {name: role for name, role in _roles(first, subject).items() if name not in first.required}
        found: dict[object, Guess] = {}
        axes = sum(bool(term.names) for term in first.grid)
        side = 1 if first.block[0].names else max(int(first.block[0].value), 1)
        unit = side // (side & -side)  # what a power of two lacks to be a multiple of the block
        # A param of the block may be the side of a square.
        is_side = launcher({n: 64 for n in roles if roles[n] == "threads"} | first.required).threads > most
        choose = partial(size_choices, most_threads=_SIDE if is_side else most, axes=axes, unit=unit)
        for kind, values in itertools.chain(_alike(roles, subject.integers, choose), choose(roles)):
            with suppress(Unknown):
                if kind in _SPREAD:
                    values = _spread(launcher, values | first.required, roles)
                launch = launcher(values | first.required)
                used = {name for term in launch.terms for name in term.names} - subject.template.keys()
                value_of = subject.interpreter(values | first.required).param
                params = {name: int(value_of(name).value) for name in (*roles, *sorted(used)) if name in used}
                if _is_valid(launch, most):
                    head = self._head(subject, launch)
                    guess = Guess(subject, slots, head, launch, launcher.origin, kind, params, roles)
                    found.setdefault(tuple(params.items()), guess)
        return iter(sorted(found.values(), key=_unlikeliness))

    def _head(self, subject: Subject, launch: Launch) -> Table:
        function = self._function
        name = function.name + ("<" + ", ".join(f"${{{name}}}" for name in subject.template) + ">") * bool(
            function.template
        )
        name += _overload(self._source, function, {key: f"${{{key}}}" for key in subject.template})
        head: Table = {
            "source": self._relative(self._source.path),
            "entry" if function.is_kernel else "call": name,
        }
        own = self._source.options  # a linked file may need further include folders
        more = dict.fromkeys(
            option for source in self._linked for option in source.options if option not in own
        )
        if options := list(map(self._option, [*own, *more])):
            head["options"] = options
        if self._linked:
            head["link"] = [self._relative(source.path) for source in self._linked]
        if function.is_kernel:
            head |= {"grid": _extents(launch.grid), "block": _extents(launch.block)}
            head |= {"shared_bytes": launch.shared_bytes.spelled} if launch.shared_bytes.value else {}
            head |= {"cooperative": True} if subject.is_cooperative else {}
        return head

    def _relative(self, path: str | Path) -> str:
        locate = self._source.sources.locate
        return Path(os.path.relpath(locate(path), locate(self._folder))).as_posix()

    def _option(self, option: str) -> str:
        """A folder of the project counts from the case file."""
        sources = self._source.sources
        for name in (name for name in _PATH_OPTIONS if option.startswith(name)):
            folder = sources.locate(option.removeprefix(name))
            return name + (self._relative(folder) if sources.ours(folder) else folder)
        return option


def _overload(source: Source, function: Function, template: Mapping[str, object]) -> str:
    """What follows a kernel's name where other functions have it too."""
    others = [f for f in source.named(function.name) if f.name == function.name and not f.is_specialization]
    if len(others) < 2 or not function.is_kernel:
        return ""
    types = ", ".join(parameter.whole_type for parameter in function.parameters)
    return re.sub(r"(?<![:\w])\w+", lambda word: _spelled(template.get(word[0], word[0])), f"({types})")


def _is_plain(declaration: Node) -> bool:
    """Neither a template nor a prototype."""
    is_template = declaration.parent and declaration.parent.type == "template_declaration"
    return not (is_template or any(descendants(declaration, "function_declarator")))


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _roles(launch: Launch, subject: Subject) -> dict[str, Role]:
    """A param's name tells its role, or that of the argument that it is, or its place in the launch."""
    names = (name for term in launch.terms for name in term.names if name not in subject.template)
    roles = {name: role_of(name) for name in names}
    for path, term in launch.integers.items():
        if roles.get(str(term.spelled)) == "size":
            roles[str(term.spelled)] = role_of(path)
    passed = {name for term in launch.integers.values() for name in term.names}
    in_grid = {name for term in launch.grid for name in term.names}
    in_shape = in_grid | {name for term in (*launch.block, launch.shared_bytes) for name in term.names}
    counted = {
        name for path, term in launch.integers.items() if path not in subject.flags for name in term.names
    }
    for name in roles:
        is_named_so = "block" in name.lower() or "thread" in name.lower()
        is_block = name not in passed and any(term.spelled == name for term in launch.block)
        if is_block or (is_named_so and any(name in term.names for term in launch.block)):
            roles[name] = "threads"
        elif any(term.spelled == name for term in launch.grid) and name not in passed:
            roles[name] = "few"
        elif name in passed - counted - in_shape:
            roles[name] = "flag"
        elif roles[name] == "size" and any(term.subtracts(name) for term in launch.grid):
            roles[name] = "small"  # the start of a range
    if list(roles.values()).count("size") > _MOST_DISTINCT:  # only the last few can be large
        return dict(sorted(roles.items(), key=lambda item: item[0] in in_grid))
    return roles


def _spread(launcher: Launcher, values: dict[str, int], roles: Mapping[str, Role]) -> dict[str, int]:
    """Enlarges sizes until each axis of the grid has several blocks, since one would hide a wrong `blockIdx`."""
    for axis in range(3):
        blocks = launcher(values).grid[axis]
        sizes = [name for name in blocks.names if roles.get(name) == "size"]
        if blocks.value <= 1 and sizes:
            name = max(sizes, key=values.__getitem__)
            # A pitch that held that size must still hold it. The factors are odd, so that sizes stay ragged.
            grown = [name, *(n for n in values if roles.get(n) in _PITCHES and values[n] >= values[name])]
            larger = (values | {n: values[n] * times for n in grown} for times in (3, 9, 27))
            values = next((more for more in larger if launcher(more).grid[axis].value > 1), values)
    return values


def _alike(
    roles: Mapping[str, Role], paths: Sequence[str], choose: Callable[[Mapping[str, Role]], Iterator[Sizes]]
) -> Iterator[Sizes]:
    """With one value for the same field of several structs, where there are too many sizes for each to be large."""
    fields = {param_name(path): path.rpartition(".")[2] for path in paths if "." in path}
    shared = {fields.get(name, name): role for name, role in roles.items()}
    if len(shared) < len(roles) and list(roles.values()).count("size") > _MOST_DISTINCT:
        for kind, values in choose(shared):
            yield Sizes(kind, {name: values[fields.get(name, name)] for name in roles})


def _unlikeliness(guess: Guess) -> tuple[bool, ...]:
    """One block, whatever the sizes are, suits little ones."""
    is_lone = all(term.spelled == 1 for term in guess.launch.grid) and "entry" in guess.head
    return (
        guess.launch.all_threads > _MANY_THREADS,
        not guess.launch.is_taken,
        is_lone and guess.kind != "little",
    )


def _is_valid(launch: Launch, most_threads: int) -> bool:
    counts = [term.value for term in (*launch.grid, *launch.block)]
    return (
        min(counts) > 0
        and launch.threads <= most_threads
        and counts[-1] <= 64
        and math.prod(counts) <= _MOST_THREADS_IN_ALL
        and 0 <= launch.shared_bytes.value <= _MOST_SHARED_BYTES
    )


def _extents(dims: Sequence[Term]) -> list[int | float | str]:
    spelled = [term.spelled for term in dims]
    return list(itertools.dropwhile(lambda extent: extent == 1, spelled[::-1]))[::-1] or [1]
