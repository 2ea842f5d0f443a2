"""Which definitions in a kernel's files it does not use, so that edits to them are not blamed.

A definition is used if used code mentions its name, in any scope. Whatever is in doubt counts as used.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate

import tree_sitter_slang
from tree_sitter import Language, Node, Parser

from goldendb.compilers import syntax
from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel, bare_name

_MOST_BYTES = 8 << 20  # of a kernel's files, beyond which parsing them would hold up triage
_WORD = re.compile(r"(?:[^\W\d]|\$)[\w$]*")
_ANY = "##"  # a mention of every name, as by a macro that pastes tokens
_BY_COMPUTED_NAME = {
    *("getattr", "getmembers", "attrgetter", "methodcaller", "globals", "locals", "vars"),
    *("eval", "exec", "__dict__", "__all__"),
}
# What a range-for, a structured binding, the standard library or Python's import system uses without being told.
_IMPLICIT = ("begin", "end", "get", "swap", "iter_swap", "NDEBUG", "__getattr__")
_CONTAINERS = ("namespace_definition", "linkage_specification", "declaration_list")
_MACROS = ("preproc_def", "preproc_function_def")
_LOCAL_DIRECTIVES = ("#pragma unroll", "#pragma nounroll", "#pragma omp")  # others outlast their function
_TYPES = ("struct_specifier", "class_specifier", "union_specifier")
# Other attributes, such as [BackwardDerivativeOf(f)], may give a function to code that does not name it.
_PLAIN_ATTRIBUTES = {"numthreads", "shader", "forceinline", "differentiable", "wavesize", "nodiscard"}

Span = tuple[int, int]  # of bytes


@dataclass(frozen=True)
class _Definition:
    span: Span
    names: frozenset[str]  # none for code that always takes effect
    mentions: frozenset[str]
    is_macro: bool = False  # which a library's header may use


def unused_spans(old: Kernel, new: Kernel) -> list[dict[str, list[Span]]]:
    """For each of the two, by file, what neither of them uses."""
    used, sides = set(), []
    for kernel in (old, new):
        if sum(blob.size for blob in kernel.files.values()) > _MOST_BYTES:
            return [{}, {}]
        files = {path: _definitions(blob, _grammar(kernel, path)) for path, blob in kernel.files.items()}
        names = _used_names(kernel, [definition for some in files.values() for definition in some])
        if names is None:
            return [{}, {}]
        used |= names
        sides.append(files)
    return [
        {path: [d.span for d in some if d.names and not d.names & used] for path, some in files.items()}
        for files in sides
    ]


def _grammar(kernel: Kernel, path: str) -> str:
    return "python" if path.endswith(".py") else "slang" if kernel.is_shader else "cuda"


def _used_names(kernel: Kernel, definitions: list[_Definition]) -> set[str] | None:
    """None where that cannot be told, as for an entry that a macro makes."""
    by_name = defaultdict(list)
    for definition in definitions:
        for name in definition.names:
            by_name[name].append(definition)
    entries = [bare_name(entry).partition(".")[0] for entry in kernel.entries]
    if not (entries and all(entry in by_name for entry in entries)):
        return None
    if any(unit.is_built for unit in kernel.units):  # it may call anything
        return None
    options = (option.removeprefix("-D") for unit in kernel.units for option in unit.options)
    shader = repr(kernel.shader or "")  # it names the types of a specialization
    pending = _WORD.findall(" ".join([*kernel.entries, *kernel.symbols, *options, shader, *_IMPLICIT]))
    pending += [name for d in definitions if not d.names for name in d.mentions]
    mentioned = {name for d in definitions for name in d.mentions - d.names}
    pending += [name for d in definitions if d.is_macro for name in d.names - mentioned]
    # A macro in the place of a function's name gives it a name that is not known.
    macros = {name for d in definitions if d.is_macro for name in d.names}
    pending += [name for d in definitions if not d.is_macro for name in d.names & macros]
    used = set()
    while pending:
        if (name := pending.pop()) not in used:
            used.add(name)
            pending += [other for d in by_name[name] for other in d.mentions | d.names]
    return None if _ANY in used else used


@lru_cache(maxsize=2048)  # a header recurs in every kernel that includes it
def _definitions(file: Blob, grammar: str) -> tuple[_Definition, ...]:
    if grammar == "python":
        return tuple(_of_python(file.text))
    root = syntax.parse(file.text) if grammar == "cuda" else _slang().parse(file.text.encode()).root_node
    return tuple(_of_c(root))


@cache
def _slang() -> Parser:
    return Parser(Language(tree_sitter_slang.language()))


def _of_c(scope: Node) -> Iterator[_Definition]:
    above: list[Node] = []  # comments and attributes, which go with the definition below them
    for node in scope.named_children:
        if node.type == "comment":
            is_trailing = node.prev_sibling and node.prev_sibling.end_point.row == node.start_point.row
            above += [node] * (not is_trailing)
            continue
        if node.type == "ERROR" and {child.type for child in node.children} == {"hlsl_attribute"}:
            above.append(node)  # the grammar allows a function only one
            continue
        if node.type in _CONTAINERS or node.type.startswith(("preproc_if", "preproc_el")):
            yield from _of_c(node)
        elif not _is_prototype(node):
            before, parts = node.prev_sibling, [*above, node]
            end = _with_trailers(node).end_byte
            is_clear = not (before and before.has_error and before not in above) and _has_plain_attributes(
                parts
            )
            yield _Definition(
                (parts[0].start_byte, end),
                frozenset(_defined(node) if is_clear else ()),
                frozenset(name for part in parts for name in _mentions(part)),
                is_macro=node.type in _MACROS,
            )
        above = []


def _with_trailers(node: Node) -> Node:
    """The last of it, its semicolon and a comment on that line."""
    while (after := node.next_sibling) and after.type in (";", "comment"):
        # A directive includes its line's end.
        if after.type == "comment" and (
            after.start_point.row != node.end_point.row or not node.end_point.column
        ):
            break
        node = after
    return node


def _has_plain_attributes(parts: list[Node]) -> bool:
    kinds = ("hlsl_attribute", "attribute", "attribute_specifier")
    heads = (child for part in parts for child in part.children if child.type != "compound_statement")
    texts = (syntax.text_of(found) for head in heads for found in syntax.descendants(head, *kinds))
    return all(word.lower() in _PLAIN_ATTRIBUTES for text in texts for word in _WORD.findall(text)[:1])


def _is_prototype(node: Node) -> bool:
    """Or an explicit instantiation. Either names a function without using it."""
    chain = syntax.declarators(node.child_by_field_name("declarator"))
    extras = ("optional_parameter_declaration", "attribute_specifier")  # a default, or an alias
    is_bare = not (node.has_error or any(syntax.descendants(node, *extras)))
    # `Table table(size);` is parsed as a prototype too.
    is_call_free = node.type != "declaration" or syntax.text_of(node).startswith(
        ("__global__", "__device__", "void ", "extern ")
    )
    is_function = len(chain) > 1 and chain[-2].type == "function_declarator"
    return node.type in ("declaration", "template_instantiation") and is_bare and is_function and is_call_free


def _defined(node: Node) -> list[str]:
    """The names without whose mention it has no effect, if it is such a definition."""
    if node.type in _MACROS:
        return [syntax.text_of(node.child_by_field_name("name"))]
    directives = syntax.descendants(node, *_MACROS, "preproc_include", "preproc_call")
    if node.has_error or not all(syntax.text_of(each).startswith(_LOCAL_DIRECTIVES) for each in directives):
        return []
    while node.type == "template_declaration":
        node = syntax.parts_of(node)[-1]
    if node.type in (*_TYPES, "alias_declaration"):
        name = node.child_by_field_name("name")
        # A static member may run a constructor, and a shader's struct may be found by its interface.
        is_alone = not any(
            syntax.descendants(node, "base_class_clause", "storage_class_specifier", "friend_declaration")
        )
        return [syntax.text_of(name)] if name and name.type == "type_identifier" and is_alone else []
    chains = [syntax.declarators(child) for child in node.children_by_field_name("declarator")]
    # A variable counts only as a constant: others may run a constructor, or take a shader's next binding.
    qualifiers = {syntax.text_of(child) for child in node.children if child.type != "compound_statement"}
    is_constant = node.type == "declaration" and bool(qualifiers & {"constexpr", "__constant__"})
    is_function = node.type == "function_definition" and any(
        p.type == "function_declarator" for c in chains for p in c
    )
    # Without a type it is a macro, such as TORCH_LIBRARY. A type with a body defines further names.
    if not (result := node.child_by_field_name("type")) or result.child_by_field_name("body"):
        return []
    # A member, an operator or a specialization may be called without its name.
    is_plain = all(chain and chain[-1].type == "identifier" for chain in chains)
    return (
        [syntax.text_of(chain[-1]) for chain in chains] if is_plain and (is_constant or is_function) else []
    )


def _mentions(node: Node) -> Iterator[str]:
    pending = [node]
    while pending:
        if (node := pending.pop()).child_count and node.type != "ERROR":
            pending += node.children
        elif node.type != "comment":
            text = syntax.text_of(node)
            yield from _WORD.findall(text) + [_ANY] * (_ANY in text and node.type != "string_content")


def _of_python(text: str) -> Iterator[_Definition]:
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError):
        yield _Definition((0, 0), frozenset(), frozenset([_ANY]))
        return
    offsets = [0, *accumulate(map(len, text.encode().splitlines(keepends=True)))]
    for node in statements:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        span = (
            offsets[first - 1] + node.col_offset,
            offsets[(node.end_lineno or first) - 1] + (node.end_col_offset or 0),
        )
        yield _Definition(span, frozenset(_python_names(node)), frozenset(_python_mentions(node)))


def _python_names(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef):  # any other decorator may register it
        is_plain = all(ast.unparse(each).startswith("triton.") for each in node.decorator_list)
        return [node.name] * is_plain
    if isinstance(node, ast.ClassDef):  # so may any other base
        is_plain = [ast.unparse(each) for each in (*node.bases, *node.keywords)] == [
            "torch.autograd.Function"
        ]
        return [node.name] * (is_plain and not node.decorator_list)
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse:
        return ["the main block"]
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
        names = [target.id for target in node.targets if isinstance(target, ast.Name)]
        return names if len(names) == len(node.targets) else []
    return []


def _python_mentions(statement: ast.stmt) -> Iterator[str]:
    nodes = list(ast.walk(statement))
    harmless = {node.func for node in nodes if isinstance(node, ast.Call) and _is_plain_lookup(node)}
    for node in (node for node in nodes if node not in harmless):
        texts = (value for _, value in ast.iter_fields(node) if isinstance(value, str))
        for word in _WORD.findall(" ".join(texts)):
            yield _ANY if word in _BY_COMPUTED_NAME else word


def _is_plain_lookup(call: ast.Call) -> bool:
    """A `getattr` that spells out its name, or that looks in a library."""
    match call:
        case ast.Call(func=ast.Name(id="getattr"), args=[owner, name, *_]):
            return isinstance(name, ast.Constant) or ast.unparse(owner) in ("torch", "triton", "tl")
    return False
