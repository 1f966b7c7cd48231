"""What hooks/hook.sh runs when there is something to do.

This front end does not go through `Bus`: it runs on every prompt, so it loads as little as it can.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import briefing, budget, dispatch, handover, mailbox
from swarm_bus.model import State
from swarm_bus.store import Database, agent_table, markers
from swarm_bus.system import log
from swarm_bus.system.paths import Home

PATIENCE = 3.0
_FOR_SUBAGENTS = ("shell", "edit")


class Hook:
    """One event in one session."""

    def __init__(self, db: Database, host: str, event: str, data: dict[str, Any]) -> None:
        self.db, self.host, self.event, self.data = db, host, event, data
        self.members = self._identify()

    def run(self) -> None:
        if not self.members or (self.data.get("agent_id") and self.event not in _FOR_SUBAGENTS):
            return
        handlers: dict[str, Callable[[], None]] = {
            "start": self._start,
            "prompt": self._prompt,
            "answered": self._answered,
            "dialog": lambda: self._note(State.BLOCKED),
            "shell": self._shell,
            "edit": self._edit,
            "tool": self._tool,
            "stop": self._stop,
            "rest": lambda: self._note(State.IDLE),
        }
        handlers[self.event]()
        dispatch.revive(self.db)

    def _identify(self) -> list[Agent]:
        session = self.data["session_id"]
        if self.event != "start" or self.data.get("agent_id"):
            return agent_table.in_session(self.db, self.host, session)
        from swarm_bus.identity.caller import Caller

        return Caller.in_hook(self.host, session).in_session(self.db, patient=False)

    def _start(self) -> None:
        # A spawned agent starts with a prompt, and compaction can come in the middle of a turn.
        sources = {"startup": State.BUSY, "compact": self.members[0].activity}
        self._note(sources.get(self.data.get("source", "")) or State.IDLE)
        self._say("\n".join(briefing.give(self.db, agent, in_full=True) for agent in self.members))

    def _prompt(self) -> None:
        with self.db.write():
            self._note(State.BUSY)
            for agent in self.members:
                handover.confirm(self.db, agent, self.data.get("prompt", ""))
            briefings = [briefing.give(self.db, agent) for agent in self.members]
        self._hand_over(self.members, briefings)

    def _answered(self) -> None:
        """Catch up on a prompt that the script has answered. The turn may be over by now."""
        with self.db.write():
            self.members = self._identify()
            for agent in self.members:
                handover.confirm(self.db, agent, self.data["prompt"])
                if markers.last_work(self.db.home, agent.binding) > agent.activity_at:
                    self._note(State.BUSY)

    def _tool(self) -> None:
        self._note(State.BUSY)
        self._hand_over(self._wakeable(self.members), [])

    def _stop(self) -> None:
        wanted = [agent for agent in self.members if mailbox.wants_waking(self.db, agent)]
        continues = self._may_continue() and self._hand_over(self._wakeable(wanted), [])
        self._note(State.BUSY if continues else State.IDLE)

    def _may_continue(self) -> bool:
        """Whether the host will heed this hook. Past its limit, mail goes once the turn is over."""
        first = self.members[0]
        before = int(first.binding.details.get("continued", 0))
        continued = before + 1 if self.data.get("stop_hook_active") else 0
        if continued != before:
            agent_table.set_detail(self.db, first, "continued", str(continued))
        if not continued:
            return True
        from swarm_bus.hosts import HOSTS

        return continued < HOSTS[self.host].most_continuations(os.environ)

    def _edit(self) -> None:
        from swarm_bus.hosts import HOSTS
        from swarm_bus.work import leases

        edited = HOSTS[self.host].edited_files(self.data["tool_input"])
        paths = [os.path.join(self.data.get("cwd", ""), os.path.expanduser(p)) for p in edited]
        # A lease may cover the file, or just the link through which it is reached.
        paths = [resolve(path) for path in paths for resolve in (os.path.realpath, os.path.abspath)]
        for agent in self.members:
            if lease := leases.in_the_way(self.db, agent, paths):
                self._deny(f"[SWARM] {leases.refusal(lease)}")
                return

    def _shell(self) -> None:
        """A subagent's commands carry its parent's session id, so only here can it be told."""
        from swarm_bus.identity import subagents

        if not self.data.get("agent_id"):
            return
        parents = [agent.name for agent in self.members]
        command = str(self.data.get("tool_input", {}).get("command"))
        is_mcp = self.data.get("tool_name", "").startswith("mcp__")
        if is_mcp or subagents.acts_as_parent(command, parents):
            self._deny("Subagents do not join, leave or read the swarm's mail. Carry on without.")

    def _wakeable(self, agents: list[Agent]) -> list[Agent]:
        return [agent for agent in agents if not budget.standing(self.db, agent)[0]]

    def _hand_over(self, agents: list[Agent], lines: list[str]) -> bool:
        """Say `lines` and then the agents' mail, and return whether there was anything to say."""
        with ExitStack() as claims:
            for agent in agents:
                room = handover.MAX_BYTES - len("\n".join(lines).encode())
                mail = claims.enter_context(handover.offer(self.db, agent, room))
                if mail and self.event != "prompt":
                    budget.spend(self.db, agent)
                lines = lines + mail
            if lines:
                self._say("\n".join(lines))
        return bool(lines)

    def _note(self, activity: State) -> None:
        with self.db.write():
            for agent in self.members:
                agent_table.set_activity(self.db, agent, activity)
                mode = self.data.get("permission_mode")
                if mode and mode != agent.binding.details.get("permissions"):
                    agent_table.set_detail(self.db, agent, "permissions", mode)

    def _say(self, words: str) -> None:
        if self.event == "stop":
            from swarm_bus.hosts import HOSTS

            _emit(HOSTS[self.host].carry_on(words))
        else:
            self._answer(additionalContext=words)

    def _deny(self, reason: str) -> None:
        self._answer(permissionDecision="deny", permissionDecisionReason=reason)

    def _answer(self, **fields: str) -> None:
        _emit({"hookSpecificOutput": {"hookEventName": self.data["hook_event_name"], **fields}})


def _emit(answer: dict[str, object]) -> None:
    with open(sys.stdout.fileno(), "w", closefd=False) as output:
        json.dump(answer, output)


def main() -> None:
    root, host, event = sys.argv[1:]
    home = Home(root)
    try:
        data = json.load(sys.stdin.buffer)
        if os.path.exists(home.database):
            with Database(home, PATIENCE) as db:
                Hook(db, host, event, data).run()
    except Exception:
        log.exception(home, f"hook {host} {event}")
    os._exit(0)  # the host is waiting, and tearing the interpreter down takes milliseconds
