"""What all kinds of turns that a runner takes have in common."""

import json
import os
import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from swarm_bus.delivery import usage
from swarm_bus.launch import program, token_limit
from swarm_bus.launch.exits import describe
from swarm_bus.launch.launcher import StartFile
from swarm_bus.launch.runner_files import RunnerFiles
from swarm_bus.model.agent import Agent, Failure
from swarm_bus.store import Database, agent_table
from swarm_bus.store.launch_table import LaunchSettings

POLL = 0.05
AT_ONCE = 40  # messages
LOCK_WAIT = 3.0


class Result(NamedTuple):
    """How a turn has ended."""

    answer: str | None = None
    failure: Failure | None = None
    lost_since: float | None = None
    """When it began, if it has failed before the host had saved its conversation."""


class Turns(ABC):
    """How a runner has its turns taken."""

    def __init__(
        self, db: Database, start: StartFile, settings: LaunchSettings, files: RunnerFiles
    ) -> None:
        self._db = db
        self._start = start
        self._settings = settings
        self._files = files
        self._spec = program.spec_of(db, settings)
        self._env = start.env | {"PATH": files.on_path(start.env.get("PATH", os.defpath))}
        self.actions: list[str] = []
        """What it is known to have run or called in this turn."""
        self._stamp: object = None

    @abstractmethod
    def take_turn(self, agent: Agent, words: str | None) -> Result:
        """Run one turn, on these words or, with none, on the member's mail."""

    def end_agent(self) -> None:
        """End its program, with all that this has started."""
        self._files.end_programs()

    def is_interrupted(self) -> bool:
        """Whether `swarm interrupt` wants this turn ended. A turn asks again and again."""
        return self._files.interruption.exists()

    def _end_if_interrupted(self) -> None:
        if self.is_interrupted():
            self._files.end_programs()

    def _is_stopped(self) -> bool:
        """Whether a hook or the supervisor has stopped the turn at the team's `max_tokens`."""
        db = self._db
        agent = agent_table.reload(db, self._start.agent_id)
        return token_limit.was_stopped(db, agent) and usage.is_spent(db, agent.swarm_id)

    def _has_met_limit(self) -> bool:
        """The same, for asking again and again."""
        before, self._stamp = self._stamp, self._db.stamp()
        return self._stamp != before and self._is_stopped()

    def _crash(self, ended: "Exit", *, is_final: bool) -> Failure:
        """A line that names an error tells the cause. The last may, if it has ended by itself."""
        lines = ended.complaint.splitlines()
        for line in filter(None, lines):
            tell_progress(TurnProgress(f"| {line}"))
        errors = [line for line in lines if line.lower().startswith("error")]
        clues = errors or (lines if is_final and ended.status > 0 else [])
        how = describe(ended.status) if ended.status else "exited without taking a turn"
        text = f"{os.path.basename(self._start.argv[0])} {how}"
        return Failure(time.time(), ": ".join([text, *clues[-1:]]), is_final)


class Exit(NamedTuple):
    status: int
    complaint: str
    """The end of its stderr, or what comes before a help text there."""


class TurnProgress(NamedTuple):
    """What a runner tells its run as it goes, as a line of JSON. Nothing depends on it."""

    news: str | None = None
    """For the person."""
    line: str | None = None
    """Of the agent's own output."""


def tell_progress(progress: TurnProgress) -> None:
    print(json.dumps(progress), flush=True)
