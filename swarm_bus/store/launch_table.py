"""What swarm has started.

`launches` says how each such member is started again, and how it ended. `tabs` has the tabs that
swarm itself opened, which are all that it may close.
"""

import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from swarm_bus.model import TaskState
from swarm_bus.model.agent import Agent, Pane
from swarm_bus.store import Database
from swarm_bus.store.agent_table import pane_from_json, pane_to_json

STANDING = "none"
"""The `terminal` of a standing team's member that has none. That of a run's own is empty."""


class LaunchSettings(NamedTuple):
    """What stays the same from one start of a member to the next."""

    spec: dict[str, Any]
    """The fields of a `launch.spec.MemberSpec`."""
    variables: dict[str, str]
    """The PATH, and the hosts' folders. Never a secret."""
    terminal: str
    server: str
    env_file: str | None = None
    """Where `secrets` keeps the member's own variables."""

    @property
    def has_runner(self) -> bool:
        """It starts in no terminal, and takes its turns as one process each."""
        return not self.terminal or self.is_standing

    @property
    def is_standing(self) -> bool:
        """It has a runner that outlasts any run."""
        return self.terminal == STANDING


class Dropped(NamedTuple):
    """A task that reopened because its owner had gone."""

    task_id: int
    state: TaskState
    notice_id: int | None
    """The message that told the task's creator so."""


class LastLaunch(NamedTuple):
    """A member's latest start."""

    settings: LaunchSettings
    session: str | None
    """The conversation that it was to resume. The member's binding may have a later one."""
    pending_words: str | None
    """What to tell the agent at its next start, if no hook has reported on this one."""
    start_file: str | None
    """The file from which its keeper starts a process."""
    folder: str | None
    process: str | None
    keeper: str | None
    status: int | None
    """The process's exit status, or the negated signal that killed it. None until it is known."""
    ended_at: float | None
    last_screen: str | None
    """From the latest time that the member's program ended. It outlasts the next start."""
    dropped: list[Dropped]

    @property
    def began_in_silence(self) -> bool:
        """It was started with no prompt, so a hook has to tell a new conversation who it is."""
        return self.pending_words is None and self.session is None


def find(db: Database, agent: Agent) -> LastLaunch | None:
    row = db.row(
        """SELECT spec, variables, terminal, server, env_file, session, pending_words, start_file,
                  folder, process, keeper, status, ended_at, last_screen, dropped
           FROM launches WHERE agent_id = ?""",
        agent.id,
    )
    if not row:
        return None
    spec, variables, terminal, server, env_file, *fields, dropped = row
    settings = LaunchSettings(json.loads(spec), json.loads(variables), terminal, server, env_file)
    tasks = [Dropped(id, TaskState(state), notice) for id, state, notice in json.loads(dropped)]
    return LastLaunch._make([settings, *fields, tasks])


def is_standing(db: Database, agent: Agent) -> bool:
    last = find(db, agent) if agent.binding.has_runner else None
    return bool(last and last.settings.is_standing)


def begin(
    db: Database,
    agent: Agent,
    settings: LaunchSettings,
    session: str | None,
    pending_words: str | None,
) -> None:
    """Note that a start is under way. What is known of the last process stays until `occupy`."""
    db.run(
        """INSERT INTO launches
               (agent_id, spec, variables, terminal, server, session, pending_words, env_file)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
           ON CONFLICT (agent_id) DO UPDATE SET spec = ?2, variables = ?3, terminal = ?4,
               server = ?5, session = ?6, pending_words = ?7, env_file = ?8, dropped = '[]'""",
        agent.id,
        json.dumps(settings.spec),
        json.dumps(settings.variables),
        settings.terminal,
        settings.server,
        session,
        pending_words,
        settings.env_file,
    )


def drop_pending_words(db: Database, agent: Agent) -> None:
    db.run("UPDATE launches SET pending_words = NULL WHERE agent_id = ?", agent.id)


def occupy(db: Database, agent: Agent, start_file: str, folder: str, keeper: str | None) -> None:
    """Note that the member's process has started, and under which keeper."""
    db.run(
        """UPDATE launches SET start_file = ?, folder = ?, process = ?, keeper = ?,
               status = NULL, ended_at = NULL
           WHERE agent_id = ?""",
        start_file,
        folder,
        agent.binding.process,
        keeper,
        agent.id,
    )


def end(db: Database, agent: Agent, status: int, last_screen: str | None) -> None:
    sql = "UPDATE launches SET status = ?, ended_at = ?, last_screen = ? WHERE agent_id = ?"
    db.run(sql, status, time.time(), last_screen, agent.id)


def add_dropped(db: Database, agent: Agent, tasks: Sequence[Dropped]) -> None:
    """Remember tasks that the member has lost, if it is one that can be started again."""
    launch = find(db, agent) if tasks else None
    if launch:
        dropped = json.dumps([*launch.dropped, *tasks])
        db.run("UPDATE launches SET dropped = ? WHERE agent_id = ?", dropped, agent.id)


def forget(db: Database, agent: Agent) -> None:
    db.run("DELETE FROM launches WHERE agent_id = ?", agent.id)


def env_files(db: Database) -> set[str]:
    return {name for (name,) in db.rows("SELECT env_file FROM launches WHERE env_file IS NOT NULL")}


def started_from(db: Database, start_file: str) -> int | None:
    """The id of the member whose latest process was started from this file."""
    agent_id: int | None = db.value(
        "SELECT agent_id FROM launches WHERE start_file = ?", start_file
    )
    return agent_id


def keeper_of(db: Database, process: str) -> str | None:
    """The keeper of the tab in which a member's latest program was started."""
    sql = "SELECT keeper FROM launches WHERE process = ? AND terminal NOT IN ('', ?)"
    keeper: str | None = db.value(sql, process, STANDING)
    return keeper


class OpenedTab(NamedTuple):
    name: str
    """The member that it was opened for."""
    process: str
    pane: Pane | None


def add_tab(db: Database, swarm_id: int, tab: OpenedTab) -> None:
    pane = pane_to_json(tab.pane)
    db.insert("tabs", swarm_id=swarm_id, name=tab.name, process=tab.process, pane=pane)


def tabs_in(db: Database, swarm_id: int) -> list[OpenedTab]:
    rows = db.rows("SELECT name, process, pane FROM tabs WHERE swarm_id = ?", swarm_id)
    return [OpenedTab(name, process, pane_from_json(pane)) for name, process, pane in rows]


def remove_tab(db: Database, process: str) -> None:
    db.run("DELETE FROM tabs WHERE process = ?", process)
