"""Bytes that are known by their content."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec


class Blob:
    """Immutable bytes. A stored document holds only their digest, so that they are kept once."""

    def __init__(self, data: bytes, word: int = 1) -> None:
        self._data = data
        self.size = len(data)
        self.word = word  # the size of the numbers within: a hint for compression

    @property
    def data(self) -> bytes:
        return self._data

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Blob({self.size} bytes)"


class LazyBlob(Blob):
    """A blob that is fetched when its bytes are wanted, and not kept in memory."""

    def __init__(self, digest: str, size: int, fetch: Callable[[str], bytes]) -> None:
        self.digest = digest
        self.size = size
        self.word = 1
        self._fetch = fetch

    @property
    def data(self) -> bytes:
        return self._fetch(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers cannot reach the database, so the bytes travel.
        return Blob, (self.data,), {"digest": self.digest}


def in_memory(stored: Blob) -> Blob:
    """Fetches its bytes once, and keeps its digest."""
    blob = Blob(stored.data)
    blob.digest = stored.digest
    return blob


def fingerprint(value: object) -> str:
    """The SHA-256 of any model data."""
    encoded = msgspec.json.encode(value, enc_hook=lambda blob: blob.digest, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()
