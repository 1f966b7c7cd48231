"""The `tabs` table: the tabs that swarm itself opened, which are all that it may close."""

from typing import NamedTuple

from swarm_bus.core.agent import Pane
from swarm_bus.store import Database
from swarm_bus.store.agent_table import pane_from_json, pane_to_json


class OpenedTab(NamedTuple):
    name: str
    """The member that it was opened for."""
    process: str
    pane: Pane | None


def add(db: Database, swarm_id: int, tab: OpenedTab) -> None:
    pane = pane_to_json(tab.pane)
    db.insert("tabs", swarm_id=swarm_id, name=tab.name, process=tab.process, pane=pane)


def in_swarm(db: Database, swarm_id: int) -> list[OpenedTab]:
    rows = db.rows("SELECT name, process, pane FROM tabs WHERE swarm_id = ?", swarm_id)
    return [OpenedTab(name, process, pane_from_json(pane)) for name, process, pane in rows]


def remove(db: Database, process: str) -> None:
    db.run("DELETE FROM tabs WHERE process = ?", process)
