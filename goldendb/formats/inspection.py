"""Puts a question about a CUDA source to the compiler, and keeps the answer until something that it read changes."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from goldendb.compilers import own_version
from goldendb.compilers.inspection import Inspection, expanded_text, types_of
from goldendb.compilers.probes import writable_cache
from goldendb.compilers.source_types import SourceType
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.formats.includes import completed
from goldendb.formats.sources import Sources
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.build import Build
from goldendb.model.errors import CaseError, GoldenDBError
from goldendb.model.kernel import Kernel


class _Kept(NamedTuple):
    answer: bytes
    kernel: str  # a digest of it, with every file that the compiler read
    lookups: dict[str, bool]
    probes: bytes
    answers: str | None


# A `Sources` serves one batch, in which each question is asked or checked once.
_batches = WeakKeyDictionary[Sources, tuple[UserCache, dict[str, Any]]]()


def types_in(kernel: Kernel, sources: Sources, names: Sequence[str]) -> list[SourceType]:
    """Raises `CaseError` with the compiler's messages, or `Unsupported` where there is no compiler for it."""
    answer = _answer(kernel, sources, partial(types_of, names), list(names))
    return msgspec.msgpack.decode(answer, type=list[SourceType])


def text_after_macros(kernel: Kernel, sources: Sources) -> str:
    return msgspec.msgpack.decode(_answer(kernel, sources, expanded_text, None), type=str)


def _answer(
    kernel: Kernel, sources: Sources, question: Callable[[Workspace, UserCache], object], label: object
) -> bytes:
    kernel = msgspec.structs.replace(
        kernel, entries=(), symbols=(), is_function=False, has_structs=False, linked=()
    )
    cache, known = _batches.setdefault(sources, (UserCache(), {}))
    if (key := fingerprint([kernel, label, own_version()])) not in known:
        try:
            known[key] = _kept_or_asked(key, kernel, sources, Inspection(question, cache))
        except GoldenDBError as error:
            known[key] = error
    if isinstance(known[key], GoldenDBError):
        raise known[key]
    return bytes(known[key])


def _kept_or_asked(key: str, guess: Kernel, sources: Sources, inspection: Inspection) -> bytes:
    path = writable_cache("inspections") / key
    with suppress(OSError, msgspec.DecodeError, CaseError):
        kept = msgspec.msgpack.decode(path.read_bytes(), type=_Kept)
        is_same = fingerprint(completed(guess, kept.lookups, sources)) == kept.kernel
        if is_same and inspection.answers(Blob(kept.probes)) == kept.answers:
            return kept.answer
    kernel, lookups = guess, dict[str, bool]()
    while True:  # each round may show a header that no scan could find
        attempt = inspection.attempt(kernel, "")
        lookups |= {name: found and lookups.get(name, True) for name, found in attempt.lookups.items()}
        if (whole := completed(guess, lookups, sources)) == kernel:
            break
        kernel = whole
    if not isinstance(attempt.outcome, Build):
        raise attempt.outcome
    kept = _Kept(
        attempt.outcome.binary.data, fingerprint(kernel), lookups, attempt.probes.data, attempt.answers
    )
    with suppress(OSError, UnicodeError):
        (draft := path.with_suffix(f".{secrets.token_hex(4)}")).write_bytes(msgspec.msgpack.encode(kept))
        draft.replace(path)
    return kept.answer
