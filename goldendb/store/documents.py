"""Model objects as JSON, whose larger blobs are named by digest. Nothing stored is a pickle."""

import base64
import hashlib
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from goldendb.model.blob import Blob, Chunk, LazyBlob
from goldendb.model.errors import Damaged
from goldendb.model.hints import command
from goldendb.model.inputs import Generated
from goldendb.store.blobs import rewrite_blob, write_blobs
from goldendb.store.schema import blobs, document_blobs, documents

T = TypeVar("T")
BlobOf = Callable[[str, int], Blob]  # by digest and size

_INLINE_BYTES = 128  # a smaller blob takes less room in its document than in rows of its own
_KEYS_PER_QUERY = 500
# Release 0.1.0 wrote an infinity in these fields as null.
_LOST_INFINITY = re.compile(rb'("(?:max_(?:abs|rel|ulp)|epsilon|zero_tolerance|min_lod|lod_bias)":)null')

BODY = sa.select(documents.c.body).where(documents.c.digest == sa.bindparam("digest"))


class AbsentBlob(LazyBlob):
    """Named by a document, but not stored with it. Its bytes can be read only if something else stores them."""


def encode(value: object) -> tuple[bytes, dict[str, Blob]]:
    """The JSON, and the blobs that must be stored with it."""
    named: dict[str, Blob] = {}

    def encode_blob(blob: Blob) -> dict[str, Any]:
        if isinstance(blob, AbsentBlob):
            return {"absent": blob.digest, "size": blob.size}
        if blob.size <= _INLINE_BYTES:
            return {"bytes": blob.data}
        named[blob.digest] = blob
        return {"blob": blob.digest, "size": blob.size}

    body = msgspec.json.encode(value, enc_hook=encode_blob, order="deterministic")
    # msgspec writes NaN and the infinities as null. Nearly every plan has the other kind, which needs no second pass.
    if body.count(b"null") > body.count(b'"resource":null'):
        plain = msgspec.to_builtins(value, enc_hook=encode_blob, order="deterministic")
        body = msgspec.json.encode(_with_non_finite_as_text(plain))
    return body, named


def _with_non_finite_as_text(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_non_finite_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_non_finite_as_text, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode(body: bytes, shape: type[T], blob_of: BlobOf, read_absent: Callable[[str], Iterable[Chunk]]) -> T:
    def decode_blob(_: type, stored: dict[str, Any]) -> Blob:
        if "bytes" in stored:
            return Blob(base64.b64decode(stored["bytes"]))
        if "absent" in stored:
            return AbsentBlob(stored["absent"], stored["size"], partial(read_absent, stored["absent"]))
        return blob_of(stored["blob"], stored["size"])

    if b":null" in body:
        body = _LOST_INFINITY.sub(rb'\1"inf"', body)
    # Without `strict`, the texts "nan", "inf" and "-inf" are read as floats.
    return msgspec.json.decode(body, type=shape, dec_hook=decode_blob, strict=False)


class DocumentWriter:
    """Gathers documents, and then writes those that the database lacks."""

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self._blobs: dict[str, dict[str, Blob]] = {}

    def add(self, value: object) -> str:
        body, named = encode(value)
        digest = hashlib.sha256(body).hexdigest()
        self._bodies[digest], self._blobs[digest] = body.decode(), named
        return digest

    def write(self, connection: sa.Connection, damaged: set[str]) -> None:
        """What is known to be `damaged` is repaired where the same bytes have come again."""
        new = self._bodies.keys() - set(present(connection, documents.c.digest, self._bodies))
        sources = self._bodies if damaged else new
        wanted = {digest: blob for document in sources for digest, blob in self._blobs[document].items()}
        known = set(present(connection, blobs.c.digest, wanted))
        write_blobs(connection, [blob for digest, blob in wanted.items() if digest not in known])
        insert(connection, documents, [{"digest": digest, "body": self._bodies[digest]} for digest in new])
        insert(
            connection,
            document_blobs,
            [{"document": d, "blob": blob} for d in new for blob in self._blobs[d]],
        )
        if damaged:
            self._repair(connection, damaged)

    def _repair(self, connection: sa.Connection, damaged: set[str]) -> None:
        for digest in damaged & self._bodies.keys():
            connection.execute(
                documents.update().where(documents.c.digest == digest).values(body=self._bodies[digest])
            )
            damaged.remove(digest)
        for named in self._blobs.values():
            for digest in damaged & named.keys():
                if type(named[digest]) in (
                    Blob,
                    Generated,
                ):  # not one that would be read from the damaged copy
                    rewrite_blob(connection, named[digest])
                    damaged.remove(digest)


def verified_body(digest: str, body: object) -> bytes:
    if not isinstance(body, str) or hashlib.sha256(data := body.encode()).hexdigest() != digest:
        raise Damaged(f"the stored record {digest[:12]} is damaged or missing. See: {command('check')}")
    return data


def slices(keys: Collection[T]) -> Iterator[list[T]]:
    """Short enough for one `IN`."""
    listed = list(keys)
    return (listed[start : start + _KEYS_PER_QUERY] for start in range(0, len(listed), _KEYS_PER_QUERY))


def pages(connection: sa.Connection, key: sa.Column[Any]) -> Iterator[list[dict[str, Any]]]:
    """All the rows of a table, by a unique column, a few at a time."""
    query = first = key.table.select().order_by(key).limit(_KEYS_PER_QUERY)
    while page := [row._asdict() for row in connection.execute(query)]:
        query = first.where(key > page[-1][key.name])
        yield page


def present(connection: sa.Connection, column: sa.Column[Any], keys: Collection[str]) -> Iterator[str]:
    for some in slices(keys):
        yield from connection.scalars(sa.select(column).where(column.in_(some)))


def insert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
