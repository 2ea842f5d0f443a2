"""The only SQL. Reading never executes anything that is stored."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from goldendb.model.blob import Blob, Chunk, LazyBlob, in_memory, verified
from goldendb.model.chunks import LARGE_BYTES
from goldendb.model.errors import Damaged, StoreError
from goldendb.model.run import Batch as Batch
from goldendb.model.run import Run as Run
from goldendb.store.blobs import CHUNKS, expanded, read_chunks
from goldendb.store.documents import BODY, decode, insert, verified_body
from goldendb.store.engine import (
    Lookups,
    begin_snapshot,
    begin_writing,
    bring_up_to_date,
    commit,
    connect,
    display_name,
    explained,
)
from goldendb.store.schema import damage

T = TypeVar("T")


def _identity_of(file: Path | None) -> tuple[int, int] | None:
    with suppress(OSError):
        if file:
            status = file.stat()
            return status.st_dev, status.st_ino
    return None


class Store:
    """An open database. The modules beside this one hold its queries."""

    def __init__(self, location: str | Path, create: bool = False) -> None:
        self.location = location
        self.engine = connect(location, create)
        self.name = display_name(self.engine.url)
        self._lookups = Lookups(self.engine)
        self.damaged: set[str] = set()  # the digests of what could not be read
        try:
            with self._translated_errors():
                self.is_new = bring_up_to_date(self.engine, self.name)
        except StoreError:
            self.close()
            raise
        self._file = None if self.is_shared else Path(self.engine.url.database or "").absolute()
        self._identity = _identity_of(self._file)

    @property
    def is_replaced(self) -> bool:
        """SQLite goes on with a file that has been deleted, as by `git clean`, while all others use a new one."""
        return _identity_of(self._file) != self._identity

    def close(self) -> None:
        self._lookups.close()
        self.engine.dispose()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error, UnicodeEncodeError) as error:
            raise explained(error, self.name) from None

    @property
    def is_shared(self) -> bool:
        """Whether it is on a server, where others write too."""
        return self.engine.name != "sqlite"

    def rows(self, query: sa.Select[Any], **values: Any) -> list[Any]:
        """The fast way, for the queries that `Lookups` takes."""
        with self._translated_errors():
            return self._lookups.rows(query, values)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._translated_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """For reads that must agree with each other while others write."""
        with self.reading() as connection:
            begin_snapshot(connection)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._translated_errors(), self.engine.begin() as connection:
            begin_writing(connection)
            yield connection
            commit(connection)

    @contextmanager
    def _noting_damage(self, digest: str) -> Iterator[None]:
        try:
            yield
        except Damaged:
            self.damaged.add(digest)
            raise

    def remember_damage(self) -> None:
        """For a later process to repair, unless the database cannot be written."""
        if self.damaged:
            with suppress(StoreError), self.writing() as connection:
                known = set(connection.scalars(sa.select(damage.c.digest)))
                insert(connection, damage, [{"digest": digest} for digest in self.damaged - known])

    def blob(self, digest: str, size: int) -> Blob:
        return LazyBlob(digest, size, partial(self._read, digest, size))

    def _read(self, digest: str, size: int) -> Iterator[Chunk]:
        with self._noting_damage(digest):
            if size < LARGE_BYTES:
                yield from expanded(self.rows(CHUNKS, digest=digest), digest)
                return
            with self.reading() as connection:
                yield from read_chunks(connection, digest)

    def verify(self, blob: Blob) -> None:
        try:
            verified(self.blob(blob.digest, blob.size))
        except Damaged:
            self.remember_damage()
            raise

    def _read_absent(self, digest: str) -> Iterator[Chunk]:
        with self.reading() as connection:
            try:
                yield from read_chunks(connection, digest)
            except Damaged:
                raise StoreError(
                    "this run came from the goldens folder, which keeps no inputs and no binary. "
                    "Use a run of the same case that was made here"
                ) from None

    def load(self, digest: str, shape: type[T], eager: bool = False) -> T:
        """A document. Its blobs are fetched and verified at once if `eager`, and else whenever they are used."""

        def blob_of(blob_digest: str, size: int) -> Blob:
            blob = self.blob(blob_digest, size)
            return in_memory(blob) if eager else blob

        with self._noting_damage(digest):
            rows = self.rows(BODY, digest=digest)
            body = verified_body(digest, rows[0].body if rows else None)
        try:
            return decode(body, shape, blob_of, self._read_absent)
        except msgspec.DecodeError as error:
            raise StoreError(f"the record {digest[:12]} needs a newer goldendb: {error}") from None
