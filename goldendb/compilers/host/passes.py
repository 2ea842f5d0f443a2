"""Joins nvcc's two views of a file: the device's, in which `__CUDA_ARCH__` is defined, and the host's."""

from collections import defaultdict

from goldendb.compilers.host.declarations import Declaration, declarations, with_members
from goldendb.compilers.host.tokens import Tokens

_Views = dict[tuple[str, ...], list[Declaration]]


def join_passes(device: Tokens, host: Tokens) -> tuple[str, dict[str, str]]:
    """The device's text with the host's function bodies, and the names that mean something else to the host.

    Those come with the feature that a skip names.
    """
    on_device, on_host = _by_outline(device), _by_outline(host)
    differing: set[str] = set()
    for outline, seen in on_host.items():
        twins = on_device.get(outline, [])
        if len(twins) != len(seen):
            differing |= _declared_names(host, seen[0])
            continue
        for ours, theirs in zip(twins, seen, strict=True):
            if not _join_bodies(device, ours, host, theirs):
                differing.add(theirs.name)
    known = 0
    while known < len(differing):  # constants and types that are made of those differ too
        known = len(differing)
        for outline, (declaration, *_) in on_host.items():
            if not declaration.body and differing.intersection(outline):
                differing |= _declared_names(host, declaration)
    return device.text(), _with_feature(differing - {"", "static_assert"})


def host_words(device: Tokens, host: Tokens) -> dict[str, str]:
    """Those that only the host sees. One that is undeclared comes from a header that only the host includes."""
    return _with_feature(set(host.words) - set(device.words))


def _with_feature(names: set[str]) -> dict[str, str]:
    return {name: f"host code whose declarations depend on `__CUDA_ARCH__` (`{name}`)" for name in names}


def _join_bodies(device: Tokens, ours: Declaration, host: Tokens, theirs: Declaration) -> bool:
    """Says whether the function now does on each side what it should."""
    if not (ours.body and theirs.body) or device.within(ours.body) == host.within(theirs.body):
        return True
    head, last = host.within(theirs.head), ours.body[-1]
    if {"constexpr", "consteval"}.intersection(head) or _lambdas_differ(device, ours.body, host, theirs.body):
        return False
    if "goldendb_device" in head:
        device.surround(ours.body.start, before="{ if (::goldendb::in_kernel()) ")
        device.surround(last, after=f" else {host.excerpt(theirs.body)} }}")
    else:
        device.replace(ours.body)
        device.replace(range(last, last + 1), host.excerpt(theirs.body))
    return True


def _lambdas_differ(device: Tokens, ours: range, host: Tokens, theirs: range) -> bool:
    def device_lambdas(tokens: Tokens, body: range) -> list[list[str]]:
        marks = (index for index in body if tokens.word(index) == "goldendb_device")
        starts = (next(i for i in range(mark, body.stop) if tokens.word(i) in ("{", "}")) for mark in marks)
        return [tokens.within(range(start, tokens.after(start))) for start in starts]

    return device_lambdas(device, ours) != device_lambdas(host, theirs)


def _by_outline(tokens: Tokens) -> _Views:
    """The declarations that host code can use, by their words without any function's body."""
    found: _Views = defaultdict(list)
    for declaration in with_members(declarations(tokens, range(len(tokens.words)))):
        if not _is_for_device(tokens, declaration):
            members = with_members(declaration.members)
            hidden = {i for m in members for i in (m.span if _is_for_device(tokens, m) else m.body or ())}
            found[tuple(tokens.word(i) for i in declaration.head if i not in hidden)].append(declaration)
    return found


def _is_for_device(tokens: Tokens, declaration: Declaration) -> bool:
    head = set() if declaration.members else set(tokens.within(declaration.head))
    return "goldendb_global" in head or ("goldendb_device" in head and "goldendb_host" not in head)


def _declared_names(tokens: Tokens, declaration: Declaration) -> set[str]:
    """With enumerators and further variables, as far as they have values."""
    is_plain = not (declaration.parameters or declaration.members)
    valued = (tokens.word(i) for i in declaration.span if is_plain and tokens.word(i + 1) == "=")
    return {declaration.name, *filter(str.isidentifier, valued)}
