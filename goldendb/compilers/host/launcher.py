"""Rewrites a file whose host code runs. The pieces that it puts in are in goldendb/host/prelude.h.

A kernel becomes a function that launches its own body, so the compiler does the deducing and converting of
`kernel<<<...>>>(arguments)`. What the host cannot do ends the call only when it is executed.
"""

import json
from collections.abc import Collection, Iterable, Mapping

from goldendb.compilers.host.declarations import Declaration, with_members
from goldendb.compilers.host.rewrite import Obstacle, Rewrite
from goldendb.compilers.host.statements import callee_start, dependent_statements
from goldendb.compilers.host.tokens import Tokens


class LauncherRewrite(Rewrite):
    """`roots` are the names that the call starts from. `missing_on_host` holds only in host functions."""

    def __init__(
        self,
        tokens: Tokens,
        missing: Mapping[str, str],
        missing_on_host: Mapping[str, str],
        roots: Collection[str],
        earlier: Rewrite | None = None,
    ) -> None:
        self._missing_on_host, self._roots = missing_on_host, roots
        self._host_bodies: dict[range, Declaration] = {}
        self._bounds: dict[range, str] = {}  # by the kernel's span
        self._launched: set[str] = set()  # the words of callees, which an edit has moved
        self.lost: dict[str, str] = {}  # the words of what was taken out, with the feature that it needed
        super().__init__(tokens, missing, all_device_code=False, earlier=earlier)
        for body, function in self._host_bodies.items():
            if any(self.tokens.kept(range(body.start, body.start + 1))):
                site = self._site(function.span.start)
                tokens.surround(body.start, after=f' ::goldendb::require_host("{function.name}", {site});')
                if function.name == "goldendb_host_main":  # under this name it may not just end
                    tokens.surround(body[-1], before="return 0; ")

    def needs_lockstep(self, entries: Iterable[str]) -> bool:
        return super().needs_lockstep([*entries, *self._launched])

    def is_kernel(self, name: str) -> bool:
        """Whether there are functions of this name, and all of them are kernels."""
        named = [d for d in with_members(self._declarations) if d.name == name and d.parameters]
        return bool(named) and all("goldendb_global" in self.tokens.within(d.head) for d in named)

    def _drop_host_bodies(self) -> None:
        """Only of those that nothing names. If the linker finds one in use, it becomes a root."""
        reached = self._reached(self._roots)
        unused = [d for d in self._declarations if d.name != "operator" and d.name not in reached]
        droppable = {function.span for function in with_members(unused)}
        for function, body in self._host_functions():
            if function.span in droppable and not function.deduces_type(self.tokens):
                self.tokens.replace(body, f"{{ {super()._obstacle(function.name, body.start)}; }}")
            else:
                self._host_bodies[body] = function

    def _obstacle(self, what: str, index: int, is_mistake: bool = False) -> str:
        return f"::goldendb::unsupported({json.dumps(what)}, {self._site(index)})"

    def _remove_missing(self, declaration: Declaration) -> None:
        for function in with_members([declaration]):
            if function.body:
                self._remove_statements(function, function.body)
        if (at := self._first_missing(declaration.span)) is not None:
            self.removed[declaration.name] = Obstacle(self._feature_at(at), *self.tokens.place(at))
            self._take_out(declaration.span, self._feature_at(at), "")

    def _remove_statements(self, function: Declaration, body: range) -> None:
        missing = self._missing
        if function.deduces_type(self.tokens):  # without its statements it would have another type
            missing = {}
        if body in self._host_bodies:
            missing = {**self._missing_on_host, **missing}
        for index, word in self.tokens.kept(body):
            if word in missing:
                span = dependent_statements(self.tokens, body.start, index) or body[1:-1]
                self._take_out(span, missing[word], f"{{ {self._obstacle(missing[word], index)}; }}")

    def _take_out(self, span: range, feature: str, instead: str) -> None:
        self.lost = dict.fromkeys(self.tokens.within(span), feature) | self.lost
        self.tokens.replace(span, instead)

    def _translate(self, declaration: Declaration) -> None:
        is_kernel = any(word == "goldendb_global" for _, word in self.tokens.kept(declaration.head))
        for index, word in self.tokens.kept(declaration.span):
            if word == "goldendb_host":
                self.tokens.replace(self._attribute(index))
            elif word in ("thread_local", "__thread"):
                self._thread_local(index, declaration)
        super()._translate(declaration)
        if is_kernel and declaration.body and declaration.parameters:
            self._kernel(declaration, declaration.parameters, declaration.body)

    def _thread_local(self, index: int, declaration: Declaration) -> None:
        """Thread-local storage is the shared memory, and host code has one thread anyway."""
        specifiers = {self.tokens.word(index + step) for step in (-2, -1, 1, 2)}
        is_local = any(index in (function.body or ()) for function in with_members([declaration]))
        needs_static = is_local and not specifiers & {"static", "extern"}
        self.tokens.replace(range(index, index + 1), "static" * needs_static)

    def _launch_bounds(self, index: int, kernel: Declaration) -> None:
        self._bounds[kernel.span] = " ".join(
            self.tokens.within(range(index + 1, self.tokens.after(index + 1)))
        )
        self.tokens.replace(self._attribute(index))

    def _kernel(self, kernel: Declaration, parameters: range, body: range) -> None:
        bound = f"::goldendb::first_bound{self._bounds.get(kernel.span, '()')}"
        prologue = (
            f'{{ static ::goldendb::Kernel goldendb_kernel{{"{kernel.name}", {bound}}};'
            f" if (::goldendb::is_asked(goldendb_kernel, +[]{self.tokens.joined(parameters)} {{}})) return;"
            " ::goldendb::launch_body(goldendb_kernel, [=]() mutable -> void "
        )
        self.tokens.surround(body.start, before=prologue)
        self.tokens.surround(body[-1], after="); }")

    def _launch(self, index: int, stop: int) -> None:
        if (end := self._launch_end(index, stop)) is None:
            return
        tokens = self.tokens
        callee = range(callee_start(tokens, index), index)
        self._launched.update(tokens.within(callee))
        tokens.replace(range(end, end + 3), f"), {tokens.joined(callee)}")
        tokens.replace(range(callee.start, index + 2), "((void)::goldendb::Configuration(")
        tokens.surround(tokens.after(end + 3) - 1, after=")")
