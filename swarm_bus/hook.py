"""What hooks/hook.sh runs when there is something to do.

This front end does not go through `Bus`: it runs on every prompt, so it loads as little as it can.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import cast

from swarm_bus.delivery import brief, dispatch, handover, mailbox
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.events import RUNNERS_HOOK, HookEvent, Kind
from swarm_bus.model import State
from swarm_bus.model.agent import Agent, Failure
from swarm_bus.store import Database, agent_table, markers
from swarm_bus.system import log
from swarm_bus.system.paths import Home

PATIENCE = 3.0
_LEAST_ROOM = 100
_RUNNER_WAIT = 10.0  # the host waits for its hook, while the runner ends them both
_ANSWERED = "answered"
"""What the script calls a prompt to which it has given the prepared answer."""
_FOR_SUBAGENTS = ("approval", "shell", "edit")


class Hook:
    """One event in one session."""

    def __init__(self, db: Database, host: Host, event: HookEvent) -> None:
        self.db = db
        self.host = host
        self.event = event
        self.members = self._identify()

    def run(self, is_answered: bool) -> None:
        """Act on the event, and print any reply."""
        if not self.members:
            return
        if self.event.kind == "tool" and self._stops_at_limit():
            dispatch.revive(self.db)
            return
        if self.event.from_subagent and self.event.kind not in _FOR_SUBAGENTS:
            return
        handlers: dict[Kind, Callable[[], None]] = {
            "start": self._start,
            "prompt": self._catch_up if is_answered else self._prompt,
            "dialog": lambda: self._note(State.BLOCKED),
            "approval": self._approval,
            "shell": self._shell,
            "edit": self._edit,
            "tool": self._tool,
            "stop": self._stop,
            "fail": self._fail,
            "rest": lambda: self._note(State.IDLE),
        }
        handlers[self.event.kind]()
        dispatch.revive(self.db)

    def _identify(self) -> list[Agent]:
        """The members that the session is. One that is starting may carry on an earlier one."""
        runners_member = os.environ.get(RUNNERS_HOOK)
        if runners_member and self.event.kind == "start" and not self.event.from_subagent:
            from swarm_bus.members import life

            return life.enter_session(self.db, int(runners_member), self.event.session)
        # A runner brings its own hooks, so any that are installed as well are passed over.
        found = self._in_session()
        return [agent for agent in found if agent.binding.has_runner == bool(runners_member)]

    def _in_session(self) -> list[Agent]:
        if self.event.kind != "start" or self.event.from_subagent:
            found = agent_table.in_session(self.db, self.host.name, self.event.session)
            if found or self.host.tells_session:
                return found
        from swarm_bus.identity.caller import Caller

        caller = Caller.in_hook(self.host.name, self.event.session)
        if caller.inside and caller.inside.host is not self.host:
            return []  # one host may load another's settings, and run their hooks
        return caller.in_session(self.db, may_wait=False)

    def _start(self) -> None:
        if self.event.origin == "launch" and self._introduce():
            return
        if self.event.origin == "launch" or self.event.prompt:  # a spawned agent starts with one
            self._note(State.BUSY)
        elif self.event.origin == "compaction":  # it can come in the middle of a turn
            self._note(self.members[0].activity or State.IDLE)
        else:
            self._note(State.IDLE)
        if self.event.takes_context:
            self._say([self._briefing(agent) for agent in self.members])
        elif self.event.origin != "launch":  # whose first words say all that matters
            has_forgotten = self.event.origin not in ("launch", "resume")
            for agent in self.members:
                brief.put_off(self.db, agent, has_forgotten=has_forgotten)

    def _introduce(self) -> bool:
        """If swarm has started the agent with no prompt, say who it is, and return True."""
        from swarm_bus.store import launch_table

        agent = self.members[0]
        last = launch_table.find(self.db, agent)
        if not last or not last.began_in_silence or agent.binding.has_runner:
            return False
        from swarm_bus.launch import conversation
        from swarm_bus.launch.spec import MemberSpec

        # Some hosts run this hook only with their first prompt.
        self._note(State.BUSY if agent.typed else State.IDLE)
        words = conversation.introduction(self.db, agent, MemberSpec(**last.settings.spec))
        room = max(handover.MAX_BYTES - len(os.fsencode(words)), _LEAST_ROOM)
        briefing = brief.in_full(self.db, agent, self.event.cwd, has_forgotten=False, room=room)
        self._say([words, briefing])
        return True

    def _briefing(self, agent: Agent) -> str:
        return brief.in_full(
            self.db,
            agent,
            self.event.cwd,
            has_forgotten=self.event.origin in ("clear", "compaction"),
            room=handover.MAX_BYTES // len(self.members),
        )

    def _prompt(self) -> None:
        with self.db.write_unsynced():  # a power cut would end this turn too
            self._note(State.BUSY)
            for agent in self.members:
                handover.confirm(self.db, agent, self.event.prompt)
            room = handover.MAX_BYTES // len(self.members)
            briefings = [brief.give(self.db, agent, self.event.cwd, room) for agent in self.members]
        self._hand_over(self.members, briefings)

    def _catch_up(self) -> None:
        """Record a prompt that the script has answered. The turn may be over by now."""
        with self.db.write():
            self.members = self._identify()
            for agent in self.members:
                handover.confirm(self.db, agent, self.event.prompt)
                if markers.last_work(self.db.home, agent.binding) > agent.activity_at:
                    self._note(State.BUSY)

    def _stops_at_limit(self) -> bool:
        """End the turn if a team has reached a limit, and return whether one has."""
        funded = self._with_tokens_left(self.members)
        agent = next((agent for agent in self.members if agent not in funded), None)
        if not agent:
            return False
        from swarm_bus.launch import control, token_limit

        reply = self.host.events.end_turn(
            self.event, "The team has used its max_tokens or max_cost."
        )
        if agent.binding.has_runner:
            control.stop_at_limit(self.db, agent)
            time.sleep(_RUNNER_WAIT)
        elif reply:
            token_limit.note_stop(self.db, agent)
            if not self.event.from_subagent:
                self._note(State.IDLE)
            _print(reply)
        else:
            control.stop_at_limit(self.db, agent)
        return True

    def _tool(self) -> None:
        self._end_outage()
        self._note(State.BUSY)
        if self.event.questions:
            from swarm_bus.members import approvals

            approvals.pass_on(self.db, self.members[-1], self.event.questions)
        self._hand_over(self._within_budget(self.members), [])

    def _stop(self) -> None:
        self._end_outage()
        wanted = [agent for agent in self.members if mailbox.wants_waking(self.db, agent)]
        wanted = self._with_tokens_left(wanted)
        continues = self._may_continue() and self._hand_over(self._within_budget(wanted), [])
        self._note(State.BUSY if continues else State.IDLE)
        for agent, run_id in self._watched():
            from swarm_bus.worktrees import edits

            edits.forget_unchanged(self.db, run_id, agent.name)

    def _fail(self) -> None:
        from swarm_bus.delivery import outage

        failure = Failure(time.time(), self.event.error, self.event.is_final)
        self._note(None)
        for agent in self.members:
            outage.report(self.db, agent, failure)

    def _end_outage(self) -> None:
        """The event shows that the model has answered."""
        from swarm_bus.delivery import outage

        for agent in self.members:
            handover.settle_mail_with_prompt(self.db, agent, was_answered=True)
        self.members = [outage.end(self.db, agent) for agent in self.members]

    def _may_continue(self) -> bool:
        """Whether the host will heed this hook. Past its limit, mail goes once the turn is over."""
        first = self.members[0]
        continued = first.binding.continuations + 1 if self.event.was_continued else 0
        agent_table.set_continuations(self.db, first, continued)
        return not continued or continued < self.host.events.most_continuations(os.environ)

    def _approval(self) -> None:
        """Let the person answer the request from elsewhere. This may wait for days."""
        from swarm_bus.members.approvals import Dialog

        if self._shows_dialog():
            self._note(State.BLOCKED)
        if self.event.request:
            Dialog(
                self.db, self.members[-1], self.host, self.event, _is_heard, self._reply
            ).settle()

    def _shows_dialog(self) -> bool:
        """A runner's turn goes on whatever comes of a request, and so does a subagent's parent."""
        return not (self.event.from_subagent or self.members[-1].binding.has_runner)

    def _reply(self, reply: str) -> None:
        _print(reply)
        if not self.event.from_subagent:
            self.members = self._identify()
            self._note(State.BUSY)

    def _edit(self) -> None:
        """Refuse an edit to a file that another member has leased. Across worktrees, only warn."""
        from swarm_bus.work import leases

        paths = leases.paths_of(self.event.cwd, self.event.files)
        for agent in self.members:
            lease = leases.in_the_way(self.db, agent, paths)
            if lease:
                self._deny(f"[SWARM] {leases.refusal(lease)}")
                return
        for agent, run_id in self._watched():
            from swarm_bus.worktrees import edits

            edits.note_files(self.db, run_id, agent.name, paths)
        if not self.event.takes_context:
            return
        warnings = [
            f"[SWARM] {warning}"
            for agent in self.members
            for warning in leases.warn_once(self.db, agent, paths)
        ]
        if warnings:
            self._say(warnings)

    def _watched(self) -> Iterator[tuple[Agent, int]]:
        """The members whose edits a run in tabs follows, each with the run's id."""
        from swarm_bus.store import run_table

        for agent in self.members:
            run = run_table.running_in(self.db, agent.swarm_id)
            is_in_tabs = run and run.request.place is run_table.Place.TABS
            if run and is_in_tabs and agent.name in run_table.edits(self.db, run.id):
                yield agent, run.id

    def _shell(self) -> None:
        """Keep a subagent from its parent's mail. Its commands carry the parent's session id."""
        from swarm_bus.identity import subagents

        if not self.event.from_subagent:
            return
        parents = [agent.name for agent in self.members]
        if self.event.is_mcp_call or subagents.acts_as_parent(self.event.command, parents):
            self._deny("Subagents do not join, leave or read the swarm's mail. Carry on without.")

    def _within_budget(self, agents: list[Agent]) -> list[Agent]:
        """Those that have not been woken too often."""
        from swarm_bus.delivery import budget

        return [
            agent
            for agent in agents
            if not (budget.standing(self.db, agent)[0] or budget.is_held(self.db, agent))
        ]

    def _with_tokens_left(self, agents: list[Agent]) -> list[Agent]:
        """Those whose team has reached neither its `max_tokens` nor its `max_cost`."""
        if not agents:
            return []
        from swarm_bus.delivery import usage

        return [agent for agent in agents if not usage.is_spent(self.db, agent.swarm_id)]

    def _hand_over(self, agents: list[Agent], lines: list[str]) -> bool:
        """Say `lines` and then the agents' mail, and return whether there was anything to say."""
        with ExitStack() as claims:
            for agent in agents:
                room = handover.MAX_BYTES - len("\n".join(lines).encode())
                is_a_wake = self.event.kind != "prompt" and mailbox.wants_waking(self.db, agent)
                mail = claims.enter_context(handover.offer(self.db, agent, room))
                if mail and is_a_wake:
                    from swarm_bus.delivery import budget

                    budget.spend(self.db, agent)
                if mail and self._is_users_prompt(agent):
                    handover.note_mail_with_prompt(self.db, agent, time.time())
                lines = lines + mail
            if lines:
                self._say(lines)
        return bool(lines)

    def _is_users_prompt(self, agent: Agent) -> bool:
        """swarm follows its own prompts until the host has them."""
        is_swarms = agent.binding.has_runner or "[SWARM" in self.event.prompt
        return self.event.kind == "prompt" and not is_swarms

    def _note(self, activity: State | None) -> None:
        """Record what the members are doing, if given, and where, and with which permissions."""
        permissions = self.event.permissions
        with self.db.write():
            for agent in self.members:
                if activity:
                    agent_table.set_activity(self.db, agent, activity)
                if self.event.cwd:
                    agent_table.set_cwd(self.db, agent, self.event.cwd)
                if permissions:
                    agent_table.set_permissions(self.db, agent, permissions)

    def _say(self, lines: list[str]) -> None:
        """Show these lines to the model. At a turn's end, that continues the turn."""
        words = "\n".join(lines)
        if self.event.kind == "stop":
            _print(self.host.events.continue_turn(self.event, words))
        else:
            _print(self.host.events.add_context(self.event, words))

    def _deny(self, reason: str) -> None:
        _print(self.host.events.deny(self.event, reason))


def _print(reply: str) -> None:
    """Write to the host at once, so that a failure is known before mail counts as read."""
    with open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False) as output:
        output.write(reply)


def _is_heard() -> bool:
    """Whether the host still reads this hook's output. One that has died or given up does not."""
    import select

    output = select.poll()
    output.register(sys.stdout, select.POLLOUT)
    return not any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))


def main() -> None:
    """Take HOME, HOST and EVENT as arguments. The scripts of every release call it so."""
    root, host_name, event_name = sys.argv[1:]
    home = Home(root)
    is_answered = event_name == _ANSWERED
    kind = cast("Kind", "prompt" if is_answered else event_name)
    try:
        host = HOSTS[host_name]
        event = host.events.decode(kind, sys.stdin.buffer.read())
        if os.path.exists(home.database):
            with Database(home, PATIENCE) as db:
                Hook(db, host, event).run(is_answered)
    except Exception:
        log.exception(home, f"hook {host_name} {event_name}")
    os._exit(0)  # the host is waiting, and tearing the interpreter down takes milliseconds
