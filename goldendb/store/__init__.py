"""The only SQL. Reading never executes anything that is stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from goldendb.model.blob import Blob, LazyBlob
from goldendb.model.errors import Damaged, StoreError
from goldendb.store.blobs import read_blob
from goldendb.store.documents import read_document
from goldendb.store.engine import begin_writing, bring_up_to_date, connect

T = TypeVar("T")


class Store:
    """An open database. The modules beside this one hold its queries."""

    def __init__(self, location: str | Path, create: bool = False) -> None:
        self.engine = connect(location, create)
        url = self.engine.url
        self.name = url.database or "" if url.get_backend_name() == "sqlite" else url.render_as_string()
        self.damaged: set[str] = set()  # the digests of what could not be read
        try:
            with self._translated_errors():
                bring_up_to_date(self.engine, self.name)
        except StoreError:
            self.close()
            raise

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            if "not a database" in str(error.orig):
                raise StoreError(f"{self.name} is not a goldendb database, and is left as it is") from None
            raise StoreError(f"cannot use the database {self.name}: {error.orig}") from error

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._translated_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._translated_errors(), self.engine.begin() as connection:
            begin_writing(connection)
            yield connection

    @contextmanager
    def _noting_damage(self, digest: str) -> Iterator[None]:
        try:
            yield
        except Damaged:
            self.damaged.add(digest)
            raise

    def fetch(self, digest: str) -> bytes:
        with self.reading() as connection, self._noting_damage(digest):
            return read_blob(connection, digest)

    def load(self, digest: str, shape: type[T], eager: bool = False) -> T:
        """A document. Its blobs are fetched and verified at once if `eager`, and else whenever they are used."""

        def blob_of(blob_digest: str, size: int) -> Blob:
            if not eager:
                return LazyBlob(blob_digest, size, self.fetch)
            with self._noting_damage(blob_digest):
                blob = Blob(read_blob(connection, blob_digest))
            blob.digest = blob_digest
            return blob

        with self.reading() as connection, self._noting_damage(digest):
            return read_document(connection, digest, shape, blob_of)
