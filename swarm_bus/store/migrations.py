"""The schema. A released step never changes: add another, and raise `store.VERSION`."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256

from swarm_bus.errors import StorageError
from swarm_bus.store import tokens
from swarm_bus.system import locks, log
from swarm_bus.system.paths import Home

STEPS = [
    "0001_initial.sql",
    "0002_alerts.sql",
    "0003_team_settings.sql",
    "0004_launches.sql",
    "0005_usage.sql",
    "0006_from_user.sql",
    "0007_watches.sql",
    "0008_approvals.sql",
    "0009_task_work.sql",
    "0010_worktrees.sql",
    "0011_runs.sql",
    "0012_channels.sql",
    "0013_attachments.sql",
    "0014_notes.sql",
    "0015_votes.sql",
    "0016_crossing.sql",
    "0017_profiles.sql",
    "0018_links.sql",
    "0019_run_results.sql",
    "0020_earlier_texts.sql",
    "0021_first_rows.sql",
    "0022_binding_columns.sql",
    "0023_run_life.sql",
    "0024_dialogs.sql",
    "0025_replies.sql",
    "0026_blocked_tasks.sql",
    "0027_run_news.sql",
    "0028_run_checkout.sql",
    "0029_launch_columns.sql",
    "0030_link_privacy.sql",
    "0031_shared_state.sql",
    "0032_batches.sql",
    "0033_marks.sql",
    "0034_relinks.sql",
    "0035_pruned_steps.sql",
    "0036_claims.sql",
    "0037_owed_receipts.sql",
    "0038_phone.sql",
    "0039_history_indexes.sql",
]
_REGISTERING_TAKES = 60  # seconds, at the very most
_BEFORE_FIRST_USE = {"swarm.db", "locks", "config.toml"}


def migrate(sql: sqlite3.Connection, home: Home, patience: float) -> None:
    """Bring the file up to date. Creation and the switch to WAL race, so both hold a lock."""
    with _alone(home, patience):
        version = sql.execute("PRAGMA user_version").fetchone()[0]
        if version >= len(STEPS):
            return
        ours = "SELECT 1 FROM sqlite_master WHERE name = 'swarms'"
        if version == 0 or not sql.execute(ours).fetchone():
            _claim(home, sql)
        upgrade(sql, home)


def set_aside_leftovers(home: Home, patience: float) -> None:
    """Rename what a database that was moved alone has left behind.

    SQLite would delete the -wal file, which holds that database's newest mail, and would share the
    -shm file with whoever still has that database open.
    """
    with _alone(home, patience):
        if os.path.exists(home.database):
            return
        aside = f"{home.database}.left-{os.urandom(4).hex()}"
        for ending in ("-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.rename(home.database + ending, aside + ending)
                log.write(home, f"swarm.db is gone, so its {ending} file is now {aside}{ending}")


@contextmanager
def _alone(home: Home, patience: float) -> Iterator[None]:
    with locks.holding(home.lock("migration"), patience) as held:
        if not held:
            raise StorageError(f"Another process is still upgrading {home.database}. Try again.")
        yield


def _claim(home: Home, sql: sqlite3.Connection) -> None:
    if sql.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StorageError(
            f"{home.database} belongs to another program, and is untouched. Set SWARM_HOME to "
            "another folder; `swarm import` brings over the Node tool's data."
        )
    if set(os.listdir(home.root)) <= _BEFORE_FIRST_USE:  # a shared folder keeps its mode
        os.chmod(home.root, 0o700)
    os.chmod(home.database, 0o600)
    if sql.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
        raise StorageError(f"{home.root} cannot hold a WAL database. Use a local disk.")


def upgrade(sql: sqlite3.Connection, home: Home | None = None) -> None:
    """Apply the steps that the file lacks, all or none. A backup has no `home`."""
    import sqlite_utils

    sql.create_function("sha256", 1, lambda text: sha256(text.encode()).hexdigest())
    sql.create_function("exact_real", 1, lambda text: float(text) if text else None)
    sql.create_function("token_file", 2, partial(_token_file, home))
    migrations = sqlite_utils.Migrations("swarm")
    for name in STEPS:
        migrations(name=name)(lambda _, name=name: _run_script(sql, name))
    sql.execute("BEGIN IMMEDIATE")
    migrations.apply(sqlite_utils.Database(sql, execute_plugins=False))
    sql.execute(f"PRAGMA user_version = {len(STEPS)}")
    sql.execute("COMMIT")


def _token_file(home: Home | None, agent_id: int, joined_at: float) -> str:
    """The file with a token that version 1 kept under its member's id, or "" if there is none.

    It is swarm's if it is private and was written as the member joined. Any other may be the
    user's, which swarm must never delete, so the member gets a copy.
    """
    name = str(agent_id)
    if not home or not os.path.isfile(home.file(tokens.FOLDER, name)):
        return ""
    file = os.lstat(home.file(tokens.FOLDER, name))
    if file.st_mode & 0o777 == 0o600 and abs(file.st_mtime - joined_at) < _REGISTERING_TAKES:
        return name
    return tokens.keep(home, tokens.kept(home, name))


def _run_script(sql: sqlite3.Connection, name: str) -> None:
    # `executescript` would commit first, and a crash could then leave half a schema.
    statement = ""
    with open(os.path.join(os.path.dirname(__file__), "schema", name), encoding="utf-8") as script:
        for line in script:
            statement += line
            if sqlite3.complete_statement(statement):
                sql.execute(statement)
                statement = ""
