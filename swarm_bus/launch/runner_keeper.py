"""The background process that keeps the runners of one standing team. It ends after the last.

Runners end with their keeper. So one that succeeds a killed keeper starts the members again.
"""

import glob
import os
from contextlib import suppress

from swarm_bus.delivery import dispatch, probes
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.launch import deputy, runners, spawn, standing
from swarm_bus.launch.launcher import FAILED
from swarm_bus.launch.runner_files import RunnerFiles
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, launch_table, secrets
from swarm_bus.system import background, children, locks, log
from swarm_bus.system.background import Worker

_POLL = 0.2


class _Keeper:
    def __init__(self, db: Database, worker: Worker) -> None:
        self._db = db
        self._worker = worker
        self._swarm_id = worker.job.subject
        self._env: dict[str, str] = {}
        self._runners = runners.Runners(db, self._env)
        self._members: list[Agent] = []
        self._orphans: list[Agent] = []

    def serve(self) -> None:
        db = self._db
        self._clear_up()
        self._orphans = standing.members(db, self._swarm_id)
        stamp = None
        while not self._worker.is_over:
            db.require_in_place()
            before, stamp = stamp, db.stamp()
            if stamp != before:
                self._members = standing.members(db, self._swarm_id)
                self._runners.keep_only(
                    {standing.start_file_of(db.home, agent): agent for agent in self._members}
                )
                self._env.clear()
                self._env.update(deputy.variables(db.home, self._worker.job) or os.environ)
            running = self._runners.count_running()
            if not self._members and not running and self._retire():
                return
            if self._orphans:
                self._resume_orphans()
            try:
                self._runners.tend(_POLL)
            except SwarmError as error:  # one member's trouble must not end the others
                log.write(db.home, str(error))
            if self._runners.count_running() < running:
                dispatch.revive_supervisors_and_links(db)  # no other command or hook may come

    def _clear_up(self) -> None:
        """End whatever an earlier keeper's runners have left, and remove their files."""
        db = self._db
        pattern = glob.escape(standing.start_files_of(db.home, self._swarm_id))
        found = {f"{os.path.splitext(path)[0]}.json" for path in glob.glob(f"{pattern}*")}
        members = standing.members(db, self._swarm_id)
        paths = found | {standing.start_file_of(db.home, agent) for agent in members}
        children.end_marked(paths)
        for path in paths:
            RunnerFiles(path).remove()
        for agent in members:
            runners.forget_tab(db, agent)

    def _resume_orphans(self) -> None:
        """Start those again who ended with the last keeper. Any `up` goes first."""
        db = self._db
        with locks.holding(standing.up_lock(db.home, self._orphans[0].swarm)) as held:
            if not held:
                return
            orphans, self._orphans = {agent.id for agent in self._orphans}, []
            members = standing.members(db, self._swarm_id)
            for agent in probes.dead_among(db, [each for each in members if each.id in orphans]):
                last = launch_table.find(db, agent)
                if last and (last.status is None or agent.binding.is_reserved):
                    self._resume(agent)

    def _resume(self, agent: Agent) -> None:
        """If that cannot be done, it counts as a crash, of which the supervisor tells."""
        db = self._db
        try:
            spawn.restart(db, agent)
        except (SwarmError, OSError) as error:
            now = agent_table.by_id(db, agent.id)
            is_seen_to = isinstance(error, Conflict) and not (now and probes.is_among(now, [agent]))
            if not is_seen_to:
                launch_table.end(db, agent, FAILED, secrets.mask(db.home)(str(error)))

    def _retire(self) -> bool:
        """A launcher reserves the name first. So either this sees that, or it sees no keeper."""
        db = self._db
        self._clear_up()
        pattern = glob.escape(standing.start_files_of(db.home, self._swarm_id))
        with db.write():
            if standing.members(db, self._swarm_id):
                return False
            deputy.forget_variables(db.home, self._worker.job)
            for path in [*glob.glob(f"{pattern}*"), self._worker.job.lock(db.home)]:
                with suppress(FileNotFoundError):
                    os.unlink(path)
        return True


def _keep(worker: Worker) -> None:
    with Database(worker.home) as db:
        _Keeper(db, worker).serve()


if __name__ == "__main__":
    background.serve(dispatch.keeper_for, _keep)
