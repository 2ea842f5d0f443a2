"""Bytes in compressed chunks, so that no blob has to fit a row or be copied whole."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa
import zstandard

from goldendb.model.blob import Blob
from goldendb.model.errors import Damaged
from goldendb.model.hints import command
from goldendb.store.schema import blob_chunks, blobs

CHUNK_BYTES = 1 << 20
_BYTES_PER_INSERT = 4 << 20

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
    compressor = zstandard.ZstdCompressor(level=1)
    rows, waiting = [], 0
    for blob in new:
        data = np.frombuffer(blob.data, np.uint8)
        for position, start in enumerate(range(0, blob.size, CHUNK_BYTES)):
            # Neighbouring numbers share their high bytes, which compress well side by side.
            shuffled = data[start : start + CHUNK_BYTES].reshape(-1, _word(blob)).T.tobytes()
            rows.append({"blob": blob.digest, "position": position, "data": compressor.compress(shuffled)})
            waiting += len(shuffled)
            if waiting >= _BYTES_PER_INSERT:
                connection.execute(blob_chunks.insert(), rows)
                rows, waiting = [], 0
    if rows:
        connection.execute(blob_chunks.insert(), rows)


def rewrite_blob(connection: sa.Connection, blob: Blob) -> None:
    connection.execute(blob_chunks.delete().where(blob_chunks.c.blob == blob.digest))
    connection.execute(
        blobs.update().where(blobs.c.digest == blob.digest).values(word=_word(blob), size=blob.size)
    )
    write_chunks(connection, [blob])


def _word(blob: Blob) -> int:
    return blob.word if blob.size % blob.word == 0 == CHUNK_BYTES % blob.word else 1


def read_chunks(connection: sa.Connection, digest: str) -> Iterator[bytes]:
    with connection.execute(CHUNKS, {"digest": digest}, execution_options={"yield_per": 4}) as rows:
        yield from expanded(rows, digest)


def expanded(rows: Iterable[Any], digest: str) -> Iterator[bytes]:
    """Of the rows of `CHUNKS`. Raises `Damaged`, at the latest after the last."""
    found = hashlib.sha256()
    for word, frame in rows:
        try:
            if zstandard.frame_content_size(frame) > CHUNK_BYTES:
                break
            chunk = np.frombuffer(zstandard.decompress(frame), np.uint8).reshape(word, -1).T.tobytes()
        except (zstandard.ZstdError, ValueError, TypeError):
            break
        found.update(chunk)
        yield chunk
    if found.hexdigest() != digest:
        raise Damaged(f"the stored bytes {digest[:12]} are damaged or missing. See: {command('check')}")


def verify_blob(connection: sa.Connection, digest: str) -> None:
    for _ in read_chunks(connection, digest):
        pass


def read_blob(connection: sa.Connection, digest: str) -> bytes:
    data = io.BytesIO()
    data.writelines(read_chunks(connection, digest))
    return data.getvalue()
