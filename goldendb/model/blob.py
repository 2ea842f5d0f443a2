"""Bytes that are known by their content."""

import hashlib
import io
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from goldendb.model.chunks import LARGE_BYTES, first_difference, spans
from goldendb.model.dtypes import Array

CHUNK_BYTES = 1 << 20

Chunk = bytes | Array  # an array here is flat, contiguous and of uint8
Read = Callable[[], Iterable[Chunk]]  # raises `Damaged`, at the latest after the last chunk


class Blob:
    """Immutable bytes. A stored document holds only their digest, so that they are kept once."""

    _hashing: Future[str] | None = None

    def __init__(self, data: Chunk, word: int = 1) -> None:
        """A large array is not copied, and so must not be changed afterwards."""
        self.size = len(data)
        self._data = data.tobytes() if isinstance(data, np.ndarray) and not self.is_large else data
        self.word = word  # the size of the numbers within: a hint for compression

    @property
    def is_large(self) -> bool:
        return self.size >= LARGE_BYTES

    @property
    def data(self) -> bytes:
        """This may be a copy. For what may be large, use `array` or `chunks`."""
        return bytes(self._data)

    @property
    def array(self) -> Array:
        return _read_only(np.frombuffer(self._data, np.uint8))

    def chunks(self) -> Iterator[Array]:
        """Each but the last has `CHUNK_BYTES`."""
        array = self.array
        return (array[span] for span in spans(self.size, CHUNK_BYTES))

    def copied(self) -> Array:
        """Its bytes, for the caller to change."""
        return self.array.copy()

    @cached_property
    def digest(self) -> str:
        return self._hashing.result() if self._hashing else sha256(self.array if self.is_large else self.data)

    def hash_ahead(self) -> None:
        """Has another core start on the digest, if that takes long."""
        if self.is_large and not (self._hashing or self._has_digest):
            executor = ThreadPoolExecutor(1)
            self._hashing = executor.submit(sha256, self.array)
            executor.shutdown(wait=False)

    @property
    def _has_digest(self) -> bool:
        return "digest" in vars(self)

    @property
    def _known_digest(self) -> str | None:
        return self.digest if self._hashing or self._has_digest else None

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def has_bytes_of(self, other: "Blob") -> bool:
        """As `==`, but it computes no digest, and reads a small blob to see that it is sound."""
        if self.size != other.size or not self.is_large:
            return self.size == other.size and self.data == other.data
        if self._has_digest and other._has_digest:
            return self == other
        return self is other or first_difference(self.array, other.array) is None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Blob({self.size} bytes)"

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers cannot reach the database, so the bytes travel. An array does so without a copy."""
        known = {"digest": self.digest} if self._known_digest else None
        return Blob, (self.array if self.is_large else self.data, self.word), known

    def __deepcopy__(self, _: object) -> "Blob":
        return self


class LazyBlob(Blob):
    """A blob that is fetched when its bytes are wanted. They stay in memory only while they are in use."""

    _in_use: "weakref.ref[Array] | None" = None

    def __init__(self, digest: str, size: int, read: Read) -> None:
        self.digest = digest
        self.size = size
        self.word = 1
        self._read = read

    @property
    def data(self) -> bytes:
        data = io.BytesIO()
        data.writelines(self._chunks_at_hand())  # type: ignore[arg-type]
        return data.getvalue()

    @property
    def array(self) -> Array:
        if (array := self._held()) is None:
            array = _read_only(self.copied())
            self._in_use = weakref.ref(array)  # which its views keep alive
        return array

    def chunks(self) -> Iterator[Array]:
        """Only a caller that takes them all learns of damage."""
        for chunk in self._chunks_at_hand():
            array = np.frombuffer(chunk, np.uint8)
            yield from (array[span] for span in spans(len(array), CHUNK_BYTES))

    def copied(self) -> Array:
        if (held := self._held()) is not None:
            return held.copy()
        chunks = iter(self._read())
        first = next(chunks, b"")
        if isinstance(first, np.ndarray) and len(first) == self.size and first.flags.owndata:
            list(chunks)  # it is verified at the end
            return first
        array, start = np.empty(self.size, np.uint8), 0
        for chunk in itertools.chain([first], chunks):
            room = array[start : start + len(chunk)]  # damaged bytes may be too many
            room[:], start = np.frombuffer(chunk, np.uint8)[: len(room)], start + len(chunk)
        return array

    def _held(self) -> Array | None:
        return self._in_use() if self._in_use else None

    def _chunks_at_hand(self) -> Iterable[Chunk]:
        return self._read() if (held := self._held()) is None else [held]

    def __deepcopy__(self, _: object) -> Blob:
        return in_memory(self)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def sha256(data: Chunk) -> str:
    return hashlib.sha256(data).hexdigest()  # type: ignore[arg-type]


def in_memory(stored: Blob) -> Blob:
    """Fetches its bytes once, and keeps its digest."""
    blob = Blob(stored.array if stored.is_large else stored.data)
    blob.digest = stored.digest
    return blob


def verified(stored: Blob) -> Blob:
    """Raises `Damaged` now. Only a small blob is kept in memory, as a large one's digest may be all that is needed."""
    if not stored.is_large:
        return in_memory(stored)
    for _ in stored.chunks():
        pass
    return stored


def fingerprint(value: object) -> str:
    """The SHA-256 of any model data."""
    encoded = msgspec.json.encode(value, enc_hook=lambda blob: blob.digest, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()
