"""A CUDA file as `init` sees it: parsed after its macros, with a compiler to ask about its types."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from goldendb.compilers.host.diagnostics import absent_header
from goldendb.compilers.inspection import PLACE
from goldendb.compilers.source_types import SourceType
from goldendb.compilers.syntax import (
    Function,
    declared_name,
    descendants,
    functions_in,
    parse,
    parts_of,
    text_of,
    top_level,
)
from goldendb.formats.inspection import text_after_macros, types_in
from goldendb.formats.native.kernel import KernelReader
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import CaseTable
from goldendb.formats.sources import Sources
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel, bare_name

_MOST_OTHERS = 3  # files that are preprocessed in one search


@dataclass(frozen=True)
class Call:
    """A launch, or a plain call."""

    node: Node
    caller: Function
    source: "Source"

    @property
    def configuration(self) -> list[Node]:
        """What stands between `<<<` and `>>>`."""
        return parts_of(
            next((part for part in self.node.children if part.type == "kernel_call_syntax"), None)
        )

    @property
    def callee(self) -> str:
        return bare_name(text_of(self.node.child_by_field_name("function")))

    @property
    def arguments(self) -> list[Node]:
        return parts_of(self.node.child_by_field_name("arguments"))

    @property
    def template_arguments(self) -> list[Node]:
        return template_arguments(self.node.child_by_field_name("function"))


def template_arguments(name: Node | None) -> list[Node]:
    return parts_of(next(descendants(name, "template_argument_list"), None))


class Source:
    """`options` go into its drafts, and count from the working directory. `shared` adds those of overrides.

    It adds an `-I` for each header that lies elsewhere in the repository.
    """

    def __init__(
        self,
        path: Path,
        sources: Sources,
        options: Sequence[str],
        shared: Callable[[Kernel], Kernel] = lambda kernel: kernel,
    ) -> None:
        self.path, self.sources, self.options, self._shared = path, sources, list(options), shared
        self._others: dict[str, Source] = {}
        self.problem = ""  # why its macros are not expanded
        while True:
            reader = KernelReader(CaseTable(options=self.options), NO_PARAMS, Path.cwd(), sources)
            self.kernel = shared(reader.read(path, "cuda", ()))
            try:
                text = text_after_macros(self.kernel, sources)
                break
            except (CaseError, Unsupported) as error:
                header = absent_header(str(error))
                if (folder := header and self._folder_with(header)) and f"-I{folder}" not in self.options:
                    self.options.append(f"-I{folder}")
                    continue
                self.problem = self._about_missing(header) if header else first_error(error)
                names = sorted(self.kernel.files, key=lambda name: name != self.kernel.main)
                text = "\n".join(f'//# 1 "{self._from_root(n)}"\n{self.kernel.files[n].text}' for n in names)
                break
        self._root, self._lines = parse(text), text.split("\n")
        self.functions = [function for function in functions_in(self._root) if function.body]
        self._by_name = defaultdict[str, list[Function]](list)
        for function in self.functions:
            self._by_name[bare_name(function.name)].append(function)

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        """Those of the repository with their files, the nearest first."""
        found, here = {}, self.sources.locate(self.path)
        for folder, inner, files in os.walk(self.sources.top):
            inner[:] = [name for name in inner if not name.startswith(".")]
            found[folder] = sorted(files)
        return dict(
            sorted(found.items(), key=lambda item: (-len(os.path.commonpath([item[0], here])), item[0]))
        )

    def _folder_with(self, header: str) -> str | None:
        return next((folder for folder in self._folders if Path(folder, header).is_file()), None)

    def _about_missing(self, header: str) -> str:
        template = f"{Path(header).name}.in"
        if any(template in files for files in self._folders.values()):
            return f"{header} was not found. The build generates it from {template}, so configure the project first"
        return f"{header} was not found. Give its folder with -I"

    def _from_root(self, name: str) -> str:
        return os.path.normpath(Path(self.kernel.base, name))

    def place(self, node: Node) -> tuple[str, int]:
        """Its file, from the project's root, and its line."""
        row = node.start_point[0]
        at, marker = next((at, m) for at in range(row, -1, -1) if (m := PLACE.fullmatch(self._lines[at])))
        return os.path.normpath(marker[2]), int(marker[1]) + row - at - 1

    def is_in_main(self, function: Function) -> bool:
        return self.place(function.node)[0] == self._from_root(self.kernel.main)

    def named(self, name: str) -> list[Function]:
        return self._by_name.get(bare_name(name), [])

    def declares(self, name: str) -> bool:
        return any(bare_name(function.name) == bare_name(name) for function in functions_in(self._root))

    def mentions(self, word: str) -> bool:
        return any(word in line for line in self._lines)

    def qualified(self, type_name: str, user: Function) -> str:
        """A type as a function in a namespace spells it, spelled for use outside that namespace."""
        scopes = user.name.split("::")[:-1]
        prefixes = ["::".join(scopes[:depth]) + "::" for depth in range(len(scopes), 0, -1)]

        def from_outside(word: re.Match[str]) -> str:
            return next(
                (prefix + word[0] for prefix in prefixes if prefix + word[0] in self._scoped_names), word[0]
            )

        return re.sub(r"(?<![:\w])\w+", from_outside, type_name)

    @cached_property
    def _scoped_names(self) -> set[str]:
        """Of its types and namespaces."""
        kinds = (
            "struct_specifier",
            "class_specifier",
            "enum_specifier",
            "alias_declaration",
            "namespace_definition",
        )
        found = set()
        for node, scope in top_level(self._root):
            if node.type in kinds or node.type == "type_definition":
                name = node.child_by_field_name("name") or node.child_by_field_name("declarator")
                found.add(scope + text_of(name))
        return found

    def is_struct(self, name: str) -> bool:
        found = (
            node for node, _ in top_level(self._root) if node.type in ("struct_specifier", "class_specifier")
        )
        return any(text_of(node.child_by_field_name("name")) == bare_name(name) for node in found)

    def types(self, names: Sequence[str]) -> list[SourceType]:
        if self.problem:
            raise CaseError(self.problem)
        return types_in(self.kernel, self.sources, names)

    @cached_property
    def calls(self) -> list[Call]:
        found = ((node, f) for f in self.functions for node in descendants(f.body, "call_expression"))
        return [Call(node, function, self) for node, function in found]

    def calls_of(self, function: Function) -> list[Call]:
        name, count = bare_name(function.name), len(function.parameters)
        least = sum(parameter.default is None for parameter in function.parameters)
        return [call for call in self._calls_by_name[name] if least <= len(call.arguments) <= count]

    def launches_elsewhere(self, kernel: Function) -> list[Call]:
        """Those of the nearest other file that has any, as a header's kernels have."""
        for other in self._others_with(rf"\b{re.escape(bare_name(kernel.name))}\s*(<[^;{{}}]*>)?\s*<<<"):
            # It may launch a kernel of its own that has this name.
            if all(other.place(twin.node) == self.place(kernel.node) for twin in other.named(kernel.name)):
                return other.calls_of(kernel)
        return []

    def includer(self, function: Function) -> tuple["Source", Function] | None:
        """The nearest file that includes this one, which may not compile alone, and the function as that has it."""
        for other in self._others_with(rf'#\s*include\s*["<](.*/)?{re.escape(self.path.name)}[">]'):
            for twin in other.named(function.name):
                if other.place(twin.node) == self.place(function.node):
                    return other, twin
        return None

    def definers(self, function: Function) -> list["Source"]:
        """The other sources with the device functions and variables that it uses, and that this one only declares."""
        pending, owners = [(self, function)], []
        for source, caller in pending:
            used = source.words_reached(caller)
            owners += [source.owner(name) for name in source.variables if bare_name(name) in used]
            declared = {
                bare_name(f.name) for f in functions_in(source._root) if "__device__" in text_of(f.node)
            }
            for name in sorted(name for name in used & declared if not source.named(name)):
                for other in self._others_with(rf"__device__[^;{{}}]*\b{re.escape(name)}\s*\([^;{{}}]*\{{"):
                    if other.path.suffix == ".cu" and (
                        own := list(filter(other.is_in_main, other.named(name)))
                    ):
                        pending += [(other, f) for f in own if (other, f) not in pending]
                        break
        needed = (*(source for source, _ in pending), *owners)
        return list({source.path: source for source in needed if source.path != self.path}.values())

    def owner(self, variable: str) -> "Source":
        """The nearest other source that defines an `extern` variable of the device, or else this one."""
        words = set(map(text_of, self.variables[variable][0].children))
        if "extern" not in words or not words & {"__device__", "__constant__", "__managed__"}:
            return self
        name = re.escape(bare_name(variable))
        for other in self._others_with(rf"__(device|constant|managed)__[^;{{}}()]*\b{name}\b"):
            node, _ = other.variables.get(variable, (None, None))
            if other.path.suffix == ".cu" and node and "extern" not in map(text_of, node.children):
                return other
        return self

    def _others_with(self, pattern: str) -> Iterator["Source"]:
        paths = (f"{folder}/{name}" for folder, files in self._folders.items() for name in files)
        own, count = self.sources.locate(self.path), 0
        for path in (path for path in paths if path.endswith((".cu", ".cuh")) and path != own):
            with suppress(CaseError):
                if count < _MOST_OTHERS and re.search(pattern, self.sources.read(path).text):
                    if path not in self._others:
                        self._others[path] = Source(Path(path), self.sources, self.options, self._shared)
                    count += 1
                    yield self._others[path]

    @cached_property
    def _calls_by_name(self) -> dict[str, list[Call]]:
        found = defaultdict[str, list[Call]](list)
        for call in self.calls:
            found[call.callee].append(call)
        return found

    def instantiations(self, function: Function) -> Iterator[list[Node]]:
        """The template arguments with which the source names it."""
        for node in descendants(self._root, "template_function"):
            if bare_name(text_of(node)) == bare_name(function.name):
                yield template_arguments(node)

    @cached_property
    def variables(self) -> dict[str, tuple[Node, Node | None]]:
        """The declaration and the value of each global, by its name with its scopes."""
        return {
            scope + name: (
                node,
                part.child_by_field_name("value") or node.child_by_field_name("default_value"),
            )
            for node, scope in top_level(self._root)
            if node.type in ("declaration", "field_declaration")
            for part in node.children_by_field_name("declarator")
            if (name := declared_name(part))
        }

    @cached_property
    def constants(self) -> dict[str, Node]:
        """The values of globals and enumerators, by their bare names."""
        found = {
            text_of(enumerator.child_by_field_name("name")): value
            for enumerator in descendants(self._root, "enumerator")
            if (value := enumerator.child_by_field_name("value"))
        }
        # A variable that starts as zero is set when the program runs.
        return found | {
            bare_name(name): value
            for name, (node, value) in self.variables.items()
            if value and (text_of(value) != "0" or "const" in text_of(node))
        }

    def reached(self, function: Function) -> list[Function]:
        """It, and all that it names."""
        found, seen = [function], {bare_name(function.name)}
        for current in found:
            for word in sorted(words_in(current.body) - seen):
                seen.add(word)
                found += self.named(word)
        return found

    def words_reached(self, function: Function) -> set[str]:
        """The identifiers in it and in all that it names."""
        return {word for reached in self.reached(function) for word in words_in(reached.body)}


def words_in(node: Node | None) -> set[str]:
    return set(map(text_of, descendants(node, "identifier", "field_identifier")))


def first_error(error: Exception | str) -> str:
    lines = str(error).splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[0]).strip()
