"""The functions that a CUDA text declares, as tree-sitter parses it. It expands no macro."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

# The grammar lacks these.
_ATTRIBUTE = re.compile(rb"\b__(?:cluster_dims|maxnreg|block_size)__\s*\((?:[^()]|\([^()]*\))*\)")
_NAMES = ("identifier", "qualified_identifier", "template_function", "field_identifier", "type_identifier")
_INDIRECT = ("pointer_declarator", "array_declarator")


@dataclass(frozen=True)
class DeclaredParameter:
    name: str | None
    type: str  # without qualifiers or stars; "class" for a template's type parameter
    stars: int = 0
    const: bool = False  # of what it points to
    default: Node | None = field(default=None, compare=False)
    whole_type: str = ""  # as a cast would spell it


@dataclass(frozen=True)
class Function:
    name: str  # with its namespaces and classes
    template: tuple[DeclaredParameter, ...]
    parameters: tuple[DeclaredParameter, ...]
    node: Node
    is_clear: bool  # whether its parameters were parsed without an error
    is_specialization: bool

    @property
    def body(self) -> Node | None:
        return self.node.child_by_field_name("body")

    @property
    def is_kernel(self) -> bool:
        return any(child.type == "__global__" for child in self.node.children)

    def is_overload(self, name: str) -> bool:
        """Whether the name ends in its parameters' types."""
        types = ",".join(parameter.whole_type for parameter in self.parameters)
        return "".join(name.split()).endswith("".join(f"({types})".split()))

    @property
    def is_plain(self) -> bool:
        """Whether it is no member of a class, and takes no reference."""
        outer = self.node.parent.parent if self.node.parent and self.template else self.node.parent
        is_member = outer is not None and outer.type == "field_declaration_list"
        return not (
            is_member or any(descendants(self.node.child_by_field_name("declarator"), "reference_declarator"))
        )


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


def parse(source: str) -> Node:
    data = _ATTRIBUTE.sub(lambda match: re.sub(rb"\S", b" ", match[0]), source.encode(errors="replace"))
    return _parser().parse(data).root_node


def text_of(node: Node | None) -> str:
    """On one line."""
    return " ".join((node.text or b"").decode(errors="replace").split()) if node else ""


def parts_of(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def descendants(node: Node | None, *types: str) -> Iterator[Node]:
    """In the order of the text."""
    pending = [node] if node else []
    while pending:
        if (node := pending.pop()).type in types:
            yield node
        pending += reversed(node.named_children)


def declarators(node: Node | None) -> list[Node]:
    """A declarator and those within it, down to the name if it has one."""
    found = []
    while node and (node.type.endswith("declarator") or node.type in _NAMES):
        found.append(node)
        is_wrapper = node.type.endswith(("reference_declarator", "parenthesized_declarator"))
        inner = next(reversed(parts_of(node)), None) if is_wrapper else node.child_by_field_name("declarator")
        node = None if node.type in _NAMES else inner
    return found


def declared_name(declarator: Node | None) -> str | None:
    return next((text_of(node) for node in declarators(declarator) if node.type in _NAMES), None)


def top_level(node: Node, scope: str = "") -> Iterator[tuple[Node, str]]:
    """What lies outside every function's body, each with its scope, such as `ns::`."""
    for child in node.named_children:
        yield child, scope
        if child.type in ("namespace_definition", "struct_specifier", "class_specifier"):
            name = text_of(child.child_by_field_name("name")).replace(" ", "")
            if body := child.child_by_field_name("body"):
                yield from top_level(body, f"{scope}{name}::" if name else scope)
        elif child.type.startswith(("preproc_if", "preproc_el", "linkage", "ERROR")) or child.type in (
            "declaration_list",
            "template_declaration",
        ):
            yield from top_level(child, scope)


def functions_in(root: Node) -> Iterator[Function]:
    for node, scope in top_level(root):
        if node.type not in ("function_definition", "declaration"):
            continue
        chain = declarators(node.child_by_field_name("declarator"))
        if len(chain) < 2 or chain[-2].type != "function_declarator":
            continue
        listed = chain[-2].child_by_field_name("parameters")
        is_template = node.parent is not None and node.parent.type == "template_declaration"
        template = (
            parts_of(node.parent.child_by_field_name("parameters")) if node.parent and is_template else []
        )
        yield Function(
            scope + text_of(chain[-1]).partition("<")[0].replace(" ", ""),
            tuple(_parameter(part) for part in template if "variadic" not in part.type),
            tuple(_parameter(part) for part in parts_of(listed) if text_of(part) != "void"),
            node,
            is_clear=not chain[-2].has_error,
            is_specialization=is_template and not template,
        )


@lru_cache(maxsize=64)
def functions(source: str) -> tuple[Function, ...]:
    return tuple(functions_in(parse(source)))


def kernels(source: str) -> list[Function]:
    """A definition replaces the prototypes of its name."""
    found = [f for f in functions(source) if f.is_kernel and not f.is_specialization]
    defined = {function.name for function in found if function.body}
    return [function for function in found if function.body or function.name not in defined]


def _parameter(node: Node) -> DeclaredParameter:
    if "type_parameter" in node.type or node.type.startswith("template_template"):
        node = parts_of(node)[-1] if node.type.startswith("template_template") else node
        name = node.child_by_field_name("name") or next(iter(parts_of(node)), None)
        return DeclaredParameter(
            text_of(name) or None, "class", default=node.child_by_field_name("default_type")
        )
    declarator = node.child_by_field_name("declarator")
    return DeclaredParameter(
        declared_name(declarator),
        text_of(node.child_by_field_name("type")).removeprefix("struct "),
        sum(part.type.endswith(_INDIRECT) for part in declarators(declarator)),
        any(text_of(child) == "const" for child in node.named_children),
        node.child_by_field_name("default_value"),
        _whole_type(node, declarators(declarator)),
    )


def _whole_type(node: Node, chain: list[Node]) -> str:
    text, start = node.text or b"", node.start_byte
    end = chain[0].end_byte if chain else (node.child_by_field_name("type") or node).end_byte
    name = chain[-1].byte_range if chain and chain[-1].type in _NAMES else (end, end)
    spelled = (text[: name[0] - start] + text[name[1] - start : end - start]).decode(errors="replace")
    return " ".join(re.sub(r"__restrict(__)?|__grid_constant__", "", spelled).split())
