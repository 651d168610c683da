"""The embedded document store: one SQLite file."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from headwater.errors import TransientError
from headwater.files import is_writable
from headwater.ledger.schema import require_format
from headwater.serve.store import Changes, Document
from headwater.stores.connections import needs_extra

FORMAT = 1
_SCHEMA = f"""
    begin immediate;
    create table if not exists documents (
        database text, collection text, id text, body text, primary key (database, collection, id)
    );
    create table if not exists unsent_events (number integer primary key autoincrement, event text);
    pragma user_version = {FORMAT};
    commit;
"""


@dataclass(frozen=True)
class SQLiteStore:
    path: Path
    database: str
    event_url: str | None = None
    first_writes_a_second: int | None = None

    @property
    def location(self) -> str:
        return f"sqlite://{self.path}"

    def get(self, path: str) -> Document | None:
        with self._transaction() as connection:
            return self._get(connection, path)

    def get_all(self, paths: Collection[str]) -> dict[str, Document]:
        with self._transaction() as connection:
            return {path: found for path in paths if (found := self._get(connection, path)) is not None}

    def collection(self, path: str, limit: int | None = None) -> dict[str, Document]:
        return self.page(path, None, limit or -1)

    def page(self, path: str, after: str | None, size: int) -> dict[str, Document]:
        with self._transaction() as connection:
            sql = "select id, body from documents where database = ? and collection = ? and id > ? order by id limit ?"
            rows = connection.execute(sql, (self.database, path, after or "", size))
            return {name: msgspec.json.decode(body) for name, body in rows}

    def paths_below(self, collection: str) -> Iterator[str]:
        with self._transaction() as connection:
            below = "(collection = ?2 or collection >= ?2 || '/' and collection < ?2 || '0')"
            sql = f"select collection || '/' || id from documents where database = ?1 and {below}"
            paths = [path for (path,) in connection.execute(sql, (self.database, collection))]
        yield from paths

    def count_everywhere(self, name: str) -> int:
        with self._transaction() as connection:
            sql = "select count(*) from documents where database = ? and collection glob ?"
            return int(connection.execute(sql, (self.database, f"*/{name}")).fetchone()[0])

    def count(self, paths: Collection[str]) -> int:
        with self._transaction() as connection:
            sql = "select count(*) from documents where database = ? and collection = ?"
            return sum(connection.execute(sql, (self.database, path)).fetchone()[0] for path in paths)

    def write(self, changes: Changes) -> None:
        with self._transaction("immediate") as connection:
            self._apply(connection, changes)

    def switch(self, changes: Changes, control_path: str, expected_publish_id: str | None) -> bool:
        with self._transaction("immediate") as connection:
            old = self._get(connection, control_path)
            if (old or {}).get("publish_id") != expected_publish_id:
                return False
            self._apply(connection, changes)
            if self.event_url:  # in the same commit, so that no crash can lose the event
                event = json.dumps([self.database, control_path, changes[control_path], old])
                connection.execute("insert into unsent_events (event) values (?)", (event,))
            return True

    def announce(self) -> None:
        if not self.event_url:
            return
        with needs_extra("receiver"):
            from headwater.serve.documents.events import encode
        import httpx

        with self._transaction() as connection:
            unsent = connection.execute("select number, event from unsent_events order by number").fetchall()
        for number, event in unsent:
            headers, body = encode(*json.loads(event))
            try:
                httpx.post(self.event_url, headers=headers, content=body, timeout=60).raise_for_status()
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                # The error's own text has the URL, which may hold a token.
                why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
                raise TransientError(f"published, but event_url did not take the event ({why}). It is kept.") from None
            with self._transaction("immediate") as connection:
                connection.execute("delete from unsent_events where number = ?", (number,))

    def compact(self) -> None:
        """Rewrites the file, so that nothing that was deleted is left in it."""
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
            connection.execute("vacuum")

    def _key(self, path: str) -> tuple[str, str, str]:
        collection, _, name = path.rpartition("/")
        return self.database, collection, name

    def _get(self, connection: sqlite3.Connection, path: str) -> Document | None:
        sql = "select body from documents where database = ? and collection = ? and id = ?"
        row = connection.execute(sql, self._key(path)).fetchone()
        return msgspec.json.decode(row[0]) if row else None

    def _apply(self, connection: sqlite3.Connection, changes: Changes) -> None:
        for path, document in changes.items():
            if document is None:
                sql = "delete from documents where database = ? and collection = ? and id = ?"
                connection.execute(sql, self._key(path))
            else:
                body = msgspec.json.encode(document).decode()
                connection.execute("replace into documents values (?, ?, ?, ?)", (*self._key(path), body))

    @contextmanager
    def _transaction(self, mode: str = "deferred") -> Iterator[sqlite3.Connection]:
        if is_writable(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        # On a read-only disk, a file that was never written reads as an empty store.
        file = self.path if mode != "deferred" or is_writable(self.path) or self.path.exists() else ":memory:"
        try:
            with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as connection:
                [version] = connection.execute("pragma user_version").fetchone()
                require_format(str(self.path), version, FORMAT)
                if version == 0:
                    connection.executescript(_SCHEMA)
                connection.execute(f"begin {mode}")
                yield connection
                connection.execute("commit")
        except sqlite3.DatabaseError as error:
            raise TransientError(f"{self.path}: {error}") from error
