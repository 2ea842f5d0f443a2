"""Turns preprocessed CUDA into plain C++, leaving every line where it was.

What the host cannot do becomes a call of `goldendb_obstacle<N>`, which is never defined. The linker thus
decides whether an entry really reaches it, and the other kernels of a file still run.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile

from goldendb.compilers.host.declarations import Declaration, declarations, namespace_brace, with_members
from goldendb.compilers.host.tokens import Tokens
from goldendb.compilers.host.toolkit import NAMESPACES

_ON_DEVICE = {"goldendb_global", "goldendb_device"}
_CONSTANT = {"constexpr", "consteval"}
_ASSEMBLY = {"asm", "__asm", "__asm__"}
_NEEDS_LOCKSTEP = {"volatile", "__volatile__", "__activemask", "coalesced_threads"}


@dataclass(frozen=True)
class Obstacle:
    what: str
    file: str
    line: int
    is_mistake: bool = False


class Rewrite:
    """`missing` gives the feature behind each name that is known to be undeclared.

    Obstacles and assertions are numbered on from those of an `earlier` file that is linked with this one.
    """

    def __init__(
        self,
        tokens: Tokens,
        missing: Mapping[str, str],
        all_device_code: bool,
        earlier: "Rewrite | None" = None,
    ) -> None:
        self.tokens = tokens
        self.obstacles: list[Obstacle] = list(earlier.obstacles if earlier else ())
        self.removed: dict[str, Obstacle] = {}  # declarations that needed a missing name
        self._selectable: set[str] = set()  # the names of those that code which runs here could have chosen
        self.assertions: list[tuple[str, int]] = list(earlier.assertions if earlier else ())
        self._missing = {**missing, "goldendb_cluster_dims": "thread block clusters (`__cluster_dims__`)"}
        self._declarations = declarations(tokens, range(len(tokens.words)))
        self.opened = self._opened_library()
        if not all_device_code:
            self._drop_host_bodies()
        self._remove_additions()
        for declaration in self._declarations:
            self._remove_missing(declaration)
        for declaration in self._declarations:
            self._translate(declaration)

    def is_plain_function(self, name: str) -> bool:
        """Whether there are functions of this name, and none of them is a kernel."""
        named = [d for d in self._declarations if d.name == name and d.parameters]
        return bool(named) and not any("goldendb_global" in self.tokens.within(d.head) for d in named)

    def _opened_library(self) -> str | None:
        """The feature of a missing namespace that a `using namespace` opens, so that any name may be its own."""
        words = self.tokens.words
        starts = (
            i for i, word in enumerate(words) if word == "using" and self.tokens.word(i + 1) == "namespace"
        )
        named = (word for start in starts for word in takewhile(";".__ne__, words[start + 2 : start + 12]))
        return next(
            (self._missing[word].partition(" (`")[0] for word in named if word in self._missing), None
        )

    def needs_lockstep(self, entries: Iterable[str]) -> bool:
        """Goes by names alone, so it may say yes without need, which only costs time."""
        return bool(self._reached(entries) & _NEEDS_LOCKSTEP)

    def _reached(self, entries: Iterable[str]) -> set[str]:
        """The words of the entries, of what has no name, and of all that those name."""
        uses = defaultdict[str, set[str]](set)
        for declaration in self._declarations:
            is_named = declaration.name != "operator" and (declaration.parameters or declaration.members)
            words = {word for _, word in self.tokens.kept(declaration.span)}
            uses[declaration.name if is_named else ""] |= words
        pending = ["", *re.findall(r"\w+", " ".join(entries))]
        reached = set(pending)
        while pending:
            words = uses.pop(pending.pop(), set())
            reached |= words
            pending += words
        return reached

    def _site(self, index: int) -> int:
        self.assertions.append(self.tokens.place(index))
        return len(self.assertions) - 1

    def _obstacle(self, what: str, index: int, is_mistake: bool = False) -> str:
        self.obstacles.append(Obstacle(what, *self.tokens.place(index), is_mistake))
        return f"::goldendb_obstacle<{len(self.obstacles) - 1}>()"

    def _drop_host_bodies(self) -> None:
        """Host code then needs neither the toolkit's declarations nor the compiler's time."""
        functions = list(self._host_functions())
        deducing = [(function, body) for function, body in functions if function.deduces_type(self.tokens)]
        for function, body in functions:
            if (function, body) not in deducing:
                self.tokens.replace(body, f"{{ {self._host_call(function, body)}; }}")
        # The type of an `auto` function comes from its body, which stays if other code names the function.
        hidden = {index for function, _ in deducing for index in function.span}
        everything = range(len(self.tokens.words)) if deducing else range(0)
        named = {word for index, word in self.tokens.kept(everything) if index not in hidden}
        while needed := [pair for pair in deducing if pair[0].name in named]:
            for function, body in needed:
                deducing.remove((function, body))
                named.update(self.tokens.within(function.span))
                self.tokens.surround(body.start, after=f" {self._host_call(function, body)};")
        for function, body in deducing:
            self.tokens.replace(body, f"{{ {self._host_call(function, body)}; }}")

    def _host_call(self, function: Declaration, body: range) -> str:
        return self._obstacle(function.name, (function.parameters or body).start, is_mistake=True)

    def _host_functions(self) -> Iterator[tuple[Declaration, range]]:
        """Those that device code may not call, each with its body."""
        promised = set()  # device functions whose definitions need not say so again
        for function in with_members(self._declarations):
            if function.parameters is None:
                continue
            head = set(self.tokens.within(function.head))
            key = function.name, self.tokens.within(function.parameters).count(",")
            if head & _ON_DEVICE:
                if not function.body and "goldendb_global" not in head:
                    promised.add(key)
            elif function.body and len(function.body) > 2 and not (key in promised or head & _CONSTANT):
                yield function, function.body

    def _first_missing(self, span: range) -> int | None:
        return next((index for index, word in self.tokens.kept(span) if word in self._missing), None)

    def _feature_at(self, index: int) -> str:
        return self._missing[self.tokens.word(index)]

    def _remove_additions(self) -> None:
        """What a file adds to the namespace of a missing library builds on that library."""
        for index, word in enumerate(self.tokens.words):
            if (
                word in NAMESPACES
                and word in self._missing
                and (brace := namespace_brace(self.tokens, index - 1))
            ):
                inside = range(brace, self.tokens.after(brace))
                for added in (d for d in self._declarations if d.span.start in inside):
                    self.removed[added.name] = Obstacle(self._feature_at(index), *self.tokens.place(index))
                    self.tokens.replace(added.span)

    def _remove_missing(self, declaration: Declaration) -> None:
        for function in with_members([declaration]):
            deduces_type = function.deduces_type(self.tokens)
            if function.body and not deduces_type and (at := self._first_missing(function.body)) is not None:
                self.tokens.replace(function.body, f"{{ {self._obstacle(self._feature_at(at), at)}; }}")
        if (at := self._first_missing(declaration.span)) is not None:
            self.removed[declaration.name] = Obstacle(self._feature_at(at), *self.tokens.place(at))
            if not any(at in part for part in self._selectors(declaration)):
                self._selectable.add(declaration.name)
            self.tokens.replace(declaration.span)

    def _selectors(self, declaration: Declaration) -> Iterator[range]:
        """What overloads and specializations are chosen by: the parameters, and the arguments after the name."""
        yield declaration.parameters or range(0)
        words = self.tokens.within(declaration.head)
        end = next((i for i, word in enumerate(words) if word == "{"), len(words))
        end = declaration.parameters.start - declaration.span.start if declaration.parameters else end
        if start := next((i for i in range(end) if words[i : i + 2] == [declaration.name, "<"]), None):
            yield declaration.span[start:end]

    def shadowed(self) -> dict[str, str]:
        """Names of which another overload, or the primary template, would silently run in a removed one's place."""
        kept = {d.name for d in self._declarations if any(self.tokens.kept(d.span))}
        return {name: self.removed[name].what for name in (self._selectable & kept) - {"", "operator"}}

    def _translate(self, declaration: Declaration) -> None:
        for index, word in self.tokens.kept(declaration.span):
            if word in _ON_DEVICE:
                self.tokens.replace(self._attribute(index))
            elif word == "goldendb_shared":
                self._shared(index, is_local=bool(declaration.body or declaration.members))
            elif word == "goldendb_launch_bounds":
                self._launch_bounds(index, declaration)
            elif word == "goldendb_site":
                self.tokens.replace(range(index, index + 1), str(self._site(index)))
            elif word in _ASSEMBLY:
                self._assembly(index)
            elif word == "<<" and self.tokens.word(index + 1) == "<":
                self._launch(index, declaration.span.stop)

    def _attribute(self, index: int) -> range:
        """All of `__attribute__((word))`, given the word."""
        return range(index - 3, self.tokens.after(index - 2))

    def _launch_bounds(self, index: int, kernel: Declaration) -> None:
        bounds = " ".join(self.tokens.within(range(index + 1, self.tokens.after(index + 1))))
        self.tokens.replace(self._attribute(index))
        if kernel.body and any(self.tokens.kept(kernel.body)):
            self.tokens.surround(kernel.body.start, after=f" ::goldendb::check_launch_bounds{bounds};")

    def _shared(self, index: int, is_local: bool) -> None:
        attribute = self._attribute(index)
        start = attribute.start
        while self.tokens.word(start - 1) not in (";", "{", "}", ":", ""):
            start -= 1
        statement = [attribute.stop]
        while self.tokens.word(statement[-1]) not in (";", ""):
            statement.append(self.tokens.after(statement[-1]))
        self.tokens.replace(attribute)
        externs = [i for i in [*range(start, index), *statement] if self.tokens.word(i) == "extern"]
        if externs:
            self._dynamic_shared(externs[0], statement, is_local)
        else:
            # `used` keeps the compiler from assuming that it starts as zeros.
            has_alignas = self.tokens.word(attribute.stop) == "alignas"
            first = self.tokens.after(attribute.stop + 1) if has_alignas else attribute.stop
            self.tokens.surround(first - 1, after=" thread_local __attribute__((used)) ")
        for at in [*range(start, index), *statement]:
            if self.tokens.word(at) == "alignas" and externs:
                self.tokens.replace(range(at, self.tokens.after(at + 1)))

    def _dynamic_shared(self, extern: int, statement: list[int], is_local: bool) -> None:
        """A template's `extern` ignores an assembly name, and a global reference needs an initialiser run."""
        tokens = self.tokens
        if is_local:
            tokens.replace(range(extern, extern + 1), "static")
        for index in statement:
            is_array = tokens.word(index + 1) == "[" and tokens.word(index - 1) != "]"
            if not (tokens.word(index).isidentifier() and (is_array or tokens.word(index + 1) == ";")):
                continue
            end = index + 1
            while tokens.word(end) == "[":
                end = tokens.after(end)
            if not is_local:
                tokens.surround(end - 1, after=' __asm__("goldendb_dynamic_shared")')
                continue
            while tokens.word(end) == "__attribute__":
                end = tokens.after(end + 1)
            tokens.surround(index, "(&", ")")
            tokens.surround(end - 1, after=" = ::goldendb::DynamicShared()")

    def _assembly(self, index: int) -> None:
        opening = index + 1
        while self.tokens.word(opening).isidentifier():
            opening += 1
        span = range(index, self.tokens.after(opening))
        is_empty = self.tokens.within(span)[opening - index + 1 :][:2] in (
            ['""', ":"],
            ['""', "::"],
            ['""', ")"],
        )
        self.tokens.replace(
            span, '__asm__ volatile("" ::: "memory")' if is_empty else self._obstacle("inline PTX", index)
        )

    def _launch(self, index: int, stop: int) -> None:
        """`kernel<<<...>>>(arguments)`, which is left only in device code."""
        if (end := self._launch_end(index, stop)) is not None:
            self.tokens.replace(range(index, end + 3))
            call = self._obstacle("dynamic parallelism (`<<<...>>>` in device code)", index)
            self.tokens.surround(self.tokens.after(end + 3) - 1, after=f", {call}")

    def _launch_end(self, index: int, stop: int) -> int | None:
        """The index of `>>>`, given that of `<<<`."""
        if self.tokens.word(index - 1) == "operator":
            return None
        while index < stop and self.tokens.within(range(index, index + 4)) != [">", ">", ">", "("]:
            index = self.tokens.after(index)
        return index if index < stop else None
