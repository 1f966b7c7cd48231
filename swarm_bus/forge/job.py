"""The one background process that polls the forge, for all claims and backlogs.

Each claim has a thread, which only looks. A step is taken by a short process (`step.py`), since it
needs the claim's own folder and variables. So one claim's trouble holds up no other.
"""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from threading import Event, Lock, Thread

from swarm_bus import plugins
from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.forge import alerts, backlog_table, claim_table, claims, cleanup, follow, rules, step
from swarm_bus.forge.access import Refused
from swarm_bus.forge.claim_table import Claim, ClaimState
from swarm_bus.forge.client import Client
from swarm_bus.forge.connection import Outage
from swarm_bus.forge.rules import Action, Facts
from swarm_bus.store import Database, secrets, swarm_table
from swarm_bus.system import background, log
from swarm_bus.system.background import Worker
from swarm_bus.system.paths import Home
from swarm_bus.util.pace import pause

POLL = 60.0
_SOON = 2.0  # after a change, the pauses double from this up to POLL
_TICK = 0.5
_RETRY = 900.0  # at the latest, for a step that has got nowhere
_REPEAT = 3600.0  # for one that may rightly change nothing
_TELLING = Lock()


class Follower:
    """Looks after one claim. It keeps its client, so that an unchanged answer costs nothing."""

    def __init__(self, db: Database, claim: Claim) -> None:
        self._db = db
        self._claim = claim
        self._client: Client | None = None
        self._seen: Facts | None = None
        self._pause = _SOON
        self._failures = 0
        self._steps = 0
        """How many have been taken for these facts. A step looks anew, and may have seen others."""
        self._retry_at = 0.0
        """When to take a step again, though the facts are the same."""

    def poll(self) -> float:
        """Look once, have any step taken, and return the seconds until the next look."""
        self._pause = min(2 * self._pause, POLL)
        try:
            self._look_and_step()
        except SwarmError as error:
            self._fail(error)
        return self._pause

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _look_and_step(self) -> None:
        db = self._db
        if not claim_table.run_of(db, self._claim):  # the person has deleted it
            cleanup.let_go(db, self._claim, ClaimState.FAILED)
            return
        if not self._client:
            self._client = claims.client_of(db, self._claim)
            self._observer = follow.Observer(db, self._client)
        facts = self._observer.look(self._claim.id)
        self._claim = facts.claim
        if not facts.is_due:  # or the forge was not asked
            self._tell_outage(None)
        move = rules.judge(facts)
        if facts != self._seen:
            self._seen, self._pause, self._steps, self._retry_at = facts, _SOON, 0, 0.0
        if move.action is Action.WAIT:
            follow.set_alert(db, facts.claim, move)
        elif time.monotonic() < self._retry_at:
            return
        else:
            # A step's requests all count, so one that gets nowhere is taken ever more rarely.
            doublings = min(self._failures + self._steps, 10)
            wait = min(_SOON * 2**doublings, POLL if facts.is_due else _RETRY)
            self._retry_at = time.monotonic() + pause(wait)
            step.take(db.home, str(self._claim.id))
            if claim_table.get(db, self._claim.id).trouble:  # which `publish` has told
                self._failures += 1
                return
            self._steps, self._pause = self._steps + 1, _SOON / 8
            if move.action is Action.ALERT or facts.has_conflict:  # which git may not confirm
                self._retry_at = time.monotonic() + pause(_REPEAT)
        self._failures = 0
        alerts.alert(db, self._claim, f"trouble {self._claim.id}", None)

    def _fail(self, error: SwarmError) -> None:
        """A single failure is not worth the person's time, and nor is a rate limit."""
        claim = self._claim
        self._failures += 1
        if isinstance(error, Refused):
            self.close()  # `run --resume` may bring another token
            self._client = None
        run = claim_table.run_of(self._db, claim)
        if self._failures == 1 or not run:
            log.write(self._db.home, f"following run {claim.run_id}: {error}")
        elif not isinstance(error, Outage):
            text = (
                f"swarm cannot follow {claim.pr_url or claim.issue_url or claim.repository}. "
                f"{error} It keeps trying. To stop that: swarm delete {run.swarm}"
            )
            alerts.alert(self._db, claim, f"trouble {claim.id}", text)
        elif not error.retry_at and not claim_table.get(self._db, claim.id).trouble:
            self._tell_outage(f"{error} The work is safe, and swarm goes on when it is back.")

    def _tell_outage(self, text: str | None) -> None:
        """A repository has one such alert, however many claims it has."""
        db, cause = self._db, alerts.outage_of(self._claim)
        if not text:
            alerts.alert(db, self._claim, cause, None)
            return
        with _TELLING:
            others = claim_table.in_repository(db, self._claim.repository)
            if not any(alerts.has_alert(db, each, cause) for each in others):
                alerts.alert(db, self._claim, cause, text)


def _follow(home: Home, claim_id: int, woken: Event) -> None:
    with Database(home) as db, closing(Follower(db, claim_table.get(db, claim_id))) as follower:
        while claim_table.get(db, claim_id).is_live:
            woken.clear()
            woken.wait(pause(follower.poll()))


def _take_backlogs(home: Home, woken: Event) -> None:
    woken.clear()
    try:
        step.take(home, step.BACKLOGS)
    except SwarmError as error:
        log.write(home, f"following labels: {error}")
    woken.wait(pause(POLL))


class _Threads:
    """One for each subject. After an error, another takes its place a minute later."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._running: dict[object, tuple[Thread, Event]] = {}

    def ensure(self, subject: object, work: Callable[[Event], None], *, wake: bool) -> None:
        if subject not in self._running:
            woken = Event()
            thread = Thread(target=self._guard, args=(work, woken), daemon=True)
            self._running[subject] = thread, woken
            thread.start()
        elif wake:
            self._running[subject][1].set()

    def forget_ended(self) -> bool:
        """Return whether any had ended."""
        ended = [key for key, (thread, _) in self._running.items() if not thread.is_alive()]
        for key in ended:
            del self._running[key]
        return bool(ended)

    def _guard(self, work: Callable[[Event], None], woken: Event) -> None:
        try:
            work(woken)
        except Exception:
            log.exception(self._home, "forge")
            woken.clear()
            woken.wait(pause(POLL))


def serve(worker: Worker) -> None:
    home = worker.home
    threads = _Threads(home)
    stamp: object = None
    ends: dict[int, object] = {}
    with Database(home) as db:
        while not worker.is_over:
            before, stamp = stamp, db.stamp()
            has_any_ended = threads.forget_ended()
            if has_any_ended or stamp != before:
                with db.write():  # so whoever adds work next finds the job free
                    is_idle = not swarm_table.has_forge_work(db)
                    if has_any_ended or is_idle:  # a step that is killed leaves its token
                        secrets.forget_unused_variables(db)
                    if is_idle:
                        worker.end()
                        return
                live = claim_table.live(db)
                earlier, ends = ends, {each.id: _progress(db, each) for each in live}
                for key, end in ends.items():
                    threads.ensure(key, partial(_follow, home, key), wake=end != earlier.get(key))
                if backlog_table.every(db):
                    work = partial(_take_backlogs, home)
                    threads.ensure(step.BACKLOGS, work, wake=ends != earlier)
                dispatch.revive_supervisors_and_links(db)
            time.sleep(pause(_TICK))


def _progress(db: Database, claim: Claim) -> object:
    """Something that changes when the claim's run ends, or its end has been dealt with."""
    run = claim_table.run_of(db, claim)
    return run and (run.ended_at, claim.reported)


if __name__ == "__main__":
    background.serve(lambda _: plugins.FORGE_JOB, serve)
