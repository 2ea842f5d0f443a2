"""Bytes in compressed chunks, so that no blob has to fit a row or be copied whole. A generated input is its recipe."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

import msgspec
import numpy as np
import sqlalchemy as sa
import zstandard

from goldendb.model.blob import CHUNK_BYTES, Blob, Chunk
from goldendb.model.case import MAX_BUFFER_BYTES, Random
from goldendb.model.chunks import Hasher, in_parallel
from goldendb.model.dtypes import Array
from goldendb.model.errors import Damaged, StoreError
from goldendb.model.hints import command
from goldendb.model.inputs import Generated, Recipe
from goldendb.store.schema import blob_chunks, blobs

_RECIPE = 0  # as a blob's `word`: its one chunk is a `Recipe` in MessagePack
_BYTES_PER_INSERT = 4 << 20
_THREADS = 4  # these keep up with the database, and with SHA-256

_local = threading.local()

CHUNKS = (
    sa.select(blobs.c.word, blob_chunks.c.data)
    .join_from(blobs, blob_chunks)
    .where(blobs.c.digest == sa.bindparam("digest"))
    .order_by(blob_chunks.c.position)
)


def write_blobs(connection: sa.Connection, new: list[Blob]) -> None:
    if not new:
        return
    connection.execute(blobs.insert(), [{"digest": b.digest, "size": b.size, "word": _word(b)} for b in new])
    write_chunks(connection, new)


def write_chunks(connection: sa.Connection, new: list[Blob]) -> None:
    rows, waiting = [], 0
    for blob in new:
        for position, frame in enumerate(_frames(blob)):
            rows.append({"blob": blob.digest, "position": position, "data": frame})
            waiting += min(blob.size, CHUNK_BYTES)  # a frame keeps the room that was made for it
            if waiting >= _BYTES_PER_INSERT:
                connection.execute(blob_chunks.insert(), rows)
                rows, waiting = [], 0
    if rows:
        connection.execute(blob_chunks.insert(), rows)


def _frames(blob: Blob) -> Iterable[bytes]:
    if isinstance(blob, Generated):
        return [_encoded(blob.recipe)]

    def compressed(chunk: Array) -> bytes:
        # Neighbouring numbers share their high bytes, which compress well side by side.
        return _compressor().compress(np.ascontiguousarray(chunk.reshape(-1, _word(blob)).T).data)

    return in_parallel(compressed, blob.chunks(), _THREADS)


def _encoded(recipe: Recipe) -> bytes:
    """MessagePack has no integers past 64 bits, such as the `high` of a uint64, so those are written as text."""
    plain = msgspec.to_builtins(recipe, builtin_types=(bytes,))
    if isinstance(recipe.contents, Random):
        plain["contents"]["parameters"] = [
            str(bound) if isinstance(bound, int) and abs(bound) >> 63 else bound
            for bound in recipe.contents.parameters
        ]
    return msgspec.msgpack.encode(plain)


def _compressor() -> zstandard.ZstdCompressor:
    """One for each thread."""
    if not hasattr(_local, "compressor"):
        _local.compressor = zstandard.ZstdCompressor(level=1)
    return cast(zstandard.ZstdCompressor, _local.compressor)


def rewrite_blob(connection: sa.Connection, blob: Blob) -> None:
    connection.execute(blob_chunks.delete().where(blob_chunks.c.blob == blob.digest))
    connection.execute(
        blobs.update().where(blobs.c.digest == blob.digest).values(word=_word(blob), size=blob.size)
    )
    write_chunks(connection, [blob])


def _word(blob: Blob) -> int:
    if isinstance(blob, Generated):
        return _RECIPE
    return blob.word if blob.size % blob.word == 0 == CHUNK_BYTES % blob.word else 1


def read_chunks(connection: sa.Connection, digest: str) -> Iterator[Chunk]:
    with connection.execute(CHUNKS, {"digest": digest}, execution_options={"yield_per": 4}) as rows:
        yield from expanded(rows, digest)


def expanded(rows: Iterable[Any], digest: str) -> Iterator[Chunk]:
    """Of the rows of `CHUNKS`. Raises `Damaged`, at the latest after the last."""
    rest, found = iter(rows), Hasher()
    first = list(itertools.islice(rest, 1))
    if first and first[0][0] == _RECIPE:
        yield _made(first[0][1], digest)
        return
    with suppress(zstandard.ZstdError, ValueError, TypeError):
        for chunk in in_parallel(_expanded, itertools.chain(first, rest), _THREADS):
            found.update(chunk)
            yield chunk
    if found.hexdigest() != digest:
        raise _damage(digest)


def _expanded(row: Any) -> Array:
    word, frame = row
    if zstandard.frame_content_size(frame) > CHUNK_BYTES:
        raise ValueError
    planes = np.frombuffer(zstandard.decompress(frame), np.uint8).reshape(word, -1)
    if word == 1:
        return planes.reshape(-1)
    chunk = np.empty(planes.size, np.uint8)
    for place, plane in enumerate(planes):  # several times as fast as a transposed copy
        chunk[place::word] = plane
    return chunk


def _made(stored: bytes, digest: str) -> Array:
    try:
        recipe = msgspec.msgpack.decode(stored, type=Recipe, strict=False)
        if recipe.size <= MAX_BUFFER_BYTES:
            return recipe.make(digest)
    except Damaged as damage:
        raise Damaged(f"{damage}. See: {command('check')}") from None
    except MemoryError:
        raise StoreError(f"this machine has too little memory to make the input {digest[:12]}") from None
    except (msgspec.DecodeError, ArithmeticError, LookupError, TypeError, ValueError):
        pass
    raise _damage(digest)


def _damage(digest: str) -> Damaged:
    return Damaged(f"the stored bytes {digest[:12]} are damaged or missing. See: {command('check')}")


def verify_blob(connection: sa.Connection, digest: str) -> None:
    for _ in read_chunks(connection, digest):
        pass
