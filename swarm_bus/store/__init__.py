"""All that swarm stores, and all of its SQL: a `*_table` module for each table.

Those hold rows and no policy. Here is the SQLite file itself: opening it, writing to it, and
waiting for others to write. Code outside the store opens transactions, and runs no statement.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any

from swarm_bus.errors import Invalid, StorageError
from swarm_bus.system.paths import Home

VERSION = 39  # the number of `migrations.STEPS`
PATIENCE = 30.0
UNREAD = "state IN ('queued', 'sending', 'sent')"  # spelt as in the index that serves it
START_AFRESH = (
    "Stop what uses swarm, and move swarm.db aside together with swarm.db-wal and swarm.db-shm, "
    "if they exist. Restore it from a backup then, or let the next command start afresh."
)
# An endpoint has no inbox: mail that it may have got is never repeated, and waits for nothing.
UNCONFIRMED = "(state = 'sent' AND agent_id IN (SELECT id FROM agents WHERE mode = 'a2a'))"
_POLL = 0.04
TURN = 0.2  # how long a long job holds the write lock at a time
GAP = 0.11  # SQLite's lock is not fair, and a writer who waits for it looks every 0.1 s
_AT_ONCE = 64  # rows in one statement
_ALONE = nullcontext()
_WAL_BYTES = 4 << 20  # the size at which SQLite itself would checkpoint


def connect(path: str, patience: float = PATIENCE) -> sqlite3.Connection:
    """Open one of swarm's SQLite files. Only `Database._checkpoint` checkpoints it while in use."""
    sql = sqlite3.connect(path, timeout=patience, isolation_level=None)
    sql.execute("PRAGMA wal_autocheckpoint = 0")
    return sql


class Database:
    """One connection, for one thread. Every failure leaves it as a `SwarmError`."""

    def __init__(
        self, home: Home, patience: float = PATIENCE, queue: AbstractContextManager[Any] = _ALONE
    ) -> None:
        """Threads that write at once can share a lock as `queue`: SQLite would have them poll."""
        self.home = home
        self._queue = queue
        self.interrupted = False
        """Another thread may set this, to end a wait in `changes`."""
        self.reading: set[int] = set()
        """The members whose mail this connection's caller is in the middle of reading."""
        self._changes_seen = 0
        try:
            home.folder()
            if not os.path.exists(home.database):
                from swarm_bus.store.migrations import set_aside_leftovers

                set_aside_leftovers(home, patience)
            self._sql = connect(home.database, patience)
            self._files = {home.database: os.stat(home.database)}
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from error
        try:
            self._prepare(patience)
        except BaseException:
            self.close()
            raise
        with suppress(FileNotFoundError):  # a backup that is opened in its place has none
            self._files[f"{home.database}-wal"] = os.stat(f"{home.database}-wal")

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._sql.close()

    def rows(self, sql: str, *params: object) -> list[Any]:
        """Execute a statement, and return all of its rows."""
        try:
            rows = self._sql.execute(sql, params).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error
        except UnicodeEncodeError:
            raise Invalid("That text is not valid UTF-8. Convert it and try again.") from None
        except OverflowError:
            raise Invalid("That number is too large.") from None
        if not self._sql.in_transaction and self._sql.total_changes != self._changes_seen:
            self._changes_seen = self._sql.total_changes
            self._checkpoint()
        return rows

    def row(self, sql: str, *params: object) -> Any:
        """The first row, or None."""
        return next(iter(self.rows(sql, *params)), None)

    def value(self, sql: str, *params: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(sql, *params)
        return row[0] if row else None

    def run(self, sql: str, *params: object) -> int:
        """Execute a statement, and return how many rows it changed."""
        self.rows(sql, *params)
        return int(self.value("SELECT changes()"))

    def insert(self, table: str, **values: object) -> int:
        """Add a row, and return its id."""
        columns = ", ".join(values)
        self.rows(f"INSERT INTO {table} ({columns}) VALUES ({slots(values)})", *values.values())
        return int(self.value("SELECT last_insert_rowid()"))

    def insert_many(self, table: str, columns: str, rows: Sequence[Sequence[object]]) -> list[int]:
        """Add rows, many with each statement, and return their ids in order."""
        ids: list[int] = []
        for start in range(0, len(rows), _AT_ONCE):
            some = rows[start : start + _AT_ONCE]
            values = ", ".join([f"({slots(some[0])})"] * len(some))
            params = [value for row in some for value in row]
            self.rows(f"INSERT INTO {table} ({columns}) VALUES {values}", *params)
            last = int(self.value("SELECT last_insert_rowid()"))
            ids += range(last - len(some) + 1, last + 1)
        return ids

    def update(self, table: str, row_id: int, **values: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in values)
        self.rows(f"UPDATE {table} SET {changes} WHERE id = ?", *values.values(), row_id)

    @contextmanager
    def write(self) -> Iterator[None]:
        """A transaction that takes the write lock first. An inner one joins the outer one."""
        if self._sql.in_transaction:
            yield
            return
        with self._queue:
            self.require_in_place()
            self.rows("BEGIN IMMEDIATE")
            try:
                yield
                self.rows("COMMIT")
            except BaseException as error:
                self._sql.rollback()
                if isinstance(error, OSError):
                    raise self._explain(error) from error
                raise

    @contextmanager
    def write_unsynced(self) -> Iterator[None]:
        """As `write`, but a power cut may undo it, until `sync` or any other commit."""
        if self._sql.in_transaction:
            yield
            return
        self.rows("PRAGMA synchronous = NORMAL")
        try:
            with self.write():
                yield
        finally:
            self.rows("PRAGMA synchronous = FULL")

    def sync(self) -> None:
        """Put every commit on the disk. SQLite keeps no lock on the -wal file."""
        with open(f"{self.home.database}-wal", "rb") as wal:
            os.fsync(wal)

    @property
    def is_writing(self) -> bool:
        return self._sql.in_transaction

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A part of a transaction that is undone if it fails, and leaves the rest standing."""
        self.rows("SAVEPOINT attempt")
        try:
            yield
        except BaseException:
            if self.is_writing:  # a full disk ends the whole transaction
                self.rows("ROLLBACK TO attempt")
            raise
        finally:
            if self.is_writing:
                self.rows("RELEASE attempt")

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """A part of a transaction that is always undone."""
        with self.attempt():
            yield
            self.rows("ROLLBACK TO attempt")

    def write_in_turns(self, steps: Iterator[None]) -> None:
        """Do a long job, letting other writers in now and then, wherever it yields."""
        while True:
            with self.write():
                deadline = time.monotonic() + TURN
                for _ in steps:
                    if time.monotonic() > deadline:
                        break
                else:
                    return
            time.sleep(GAP)

    def changes(
        self,
        timeout: float | None,
        poll: float = _POLL,
        pause: Callable[[float], None] | None = None,
    ) -> Iterator[None]:
        """Yield now, and again whenever another connection has written, until time is up."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        seen = None
        while seen is None or not self.interrupted:
            self.require_in_place()
            version = self.value("PRAGMA data_version")
            if version != seen:
                seen = version
                yield
            left = deadline - time.monotonic()
            if left <= 0:
                return
            (pause or time.sleep)(min(poll, left))

    def first_fault(self) -> str | None:
        """Read the whole file, and return SQLite's words for any damage that it finds."""
        verdict = self.value("PRAGMA quick_check(1)")
        return None if verdict == "ok" else str(verdict)

    def stamp(self) -> tuple[int, int]:
        """A value that changes with every write, by this connection or another."""
        return self.value("PRAGMA data_version"), self._sql.total_changes

    def require_in_place(self) -> None:
        """A connection follows its files when they are moved, and nobody else would look there.

        A process that opens and closes the database as a plain file loses SQLite's locks on it.
        The next process to finish then deletes the -wal file under it.
        """
        for path, opened in self._files.items():
            with suppress(FileNotFoundError):
                if os.path.samestat(opened, os.stat(path)):
                    continue
            raise StorageError(
                f"{path} was moved, replaced or deleted while in use. Run this again."
            )

    def _checkpoint(self) -> None:
        """Copy a long -wal file into the database, while nobody can write.

        SQLite before 3.51.3 can lose a commit that starts the -wal file over just as another
        connection begins a checkpoint ("the WAL-reset bug"). A commit needs the write lock, so one
        connection holds that while a second checkpoints. The checkpoint that SQLite makes as the
        last connection closes is safe too, as it locks the whole file.

        Whatever stops this, such as another writer, leaves the job to the next write.
        """
        path = self.home.database
        with suppress(OSError, sqlite3.Error, StorageError):
            if os.path.getsize(path + "-wal") <= _WAL_BYTES:
                return
            self.require_in_place()
            with closing(connect(path, 0)) as holder, closing(connect(path, 0)) as copier:
                holder.execute("BEGIN IMMEDIATE")
                copier.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _prepare(self, patience: float) -> None:
        """Refuse a newer format, and upgrade an older one."""
        version = self.value("PRAGMA user_version")
        if version > VERSION:
            raise StorageError(
                f"{self.home.database} was written by a newer swarm, and is untouched. "
                "Upgrade swarm to use it."
            )
        if version < VERSION:
            from swarm_bus.store.migrations import migrate

            try:
                migrate(self._sql, self.home, patience)
            except (OSError, sqlite3.Error) as error:
                raise self._explain(error) from error
        self.rows("PRAGMA foreign_keys = ON")
        self.rows(f"PRAGMA journal_size_limit = {_WAL_BYTES}")  # so that its size tells its use

    def _explain(self, error: Exception) -> StorageError:
        """An error of SQLite or the system, with what the user can do about it."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        cause = getattr(error, "strerror", None) or error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            advice = f"It is untouched. {START_AFRESH}"
        elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            advice = "Another program is holding it. Close that program and try again."
        elif code == sqlite3.SQLITE_FULL:
            advice = "Free some disk space and try again."
        elif isinstance(error, FileExistsError):
            advice = "swarm needs a folder of that name. Set SWARM_HOME to another folder."
        elif not os.access(self.home.root, os.W_OK):
            advice = (
                "Make the folder writable or set SWARM_HOME. Inside an agent's sandbox, call swarm "
                "on its own: no pipe, no $(…). If that fails too, `swarm doctor` gives the fix."
            )
        else:
            advice = "Check the file's permissions and the free disk space."
        path = getattr(error, "filename", None) or self.home.database
        return StorageError(f"Cannot use {path}: {cause}. {advice}")


def slots(values: Sized) -> str:
    """One SQL placeholder for each value."""
    return ", ".join("?" * len(values))
