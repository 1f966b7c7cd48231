"""Finding out whether members are alive, and what they are doing.

The gate decides on these facts. A probe that fails leaves its fact unknown, and not knowing never
counts as dead.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from swarm_bus import plugins, terminals
from swarm_bus.delivery import gate
from swarm_bus.delivery.gate import START_UP, Facts
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import View
from swarm_bus.identity.caller import host_of
from swarm_bus.model import State
from swarm_bus.model.agent import Agent, Binding, Failure, Mode, Pane
from swarm_bus.store import Database, agent_table, markers
from swarm_bus.system import locks, processes
from swarm_bus.system.paths import Home
from swarm_bus.system.processes import Process
from swarm_bus.util.screen import Screen

_RESERVATION = 120.0
LONGEST_PAUSE = 600.0
_PaneScreens = dict[Pane, Screen]


# The facts that the gate decides on


class Observation(NamedTuple):
    binding: Binding
    """The member's binding, or that of the agent which it has since started in its shell."""
    facts: Facts


def observe(home: Home, agent: Agent) -> Observation:
    """Look at a member's process, screen and host."""
    return observe_all(home, [agent])[0]


def observe_without_screen(home: Home, agent: Agent) -> Observation:
    """Look at all but the pane, which takes longest."""
    return _observe(home, agent, {})


def observe_all(home: Home, agents: Sequence[Agent]) -> list[Observation]:
    """Look at members, asking each terminal server once."""
    screens = _screens([agent.binding.pane for agent in agents if agent.binding.pane])
    return [_observe(home, agent, screens) for agent in agents]


def has_declined(binding: Binding) -> bool:
    """Whether the agent is not to be typed to for now, as it did not take the last line."""
    return 0 < binding.typing_paused_until - time.time() <= LONGEST_PAUSE


def approval_lock(home: Home, agent: Agent) -> str:
    """The path of the lock that a hook holds while it waits for the person's verdict."""
    return home.lock(f"approval-{agent.id}")


def _screens(panes: Sequence[Pane]) -> _PaneScreens:
    servers: dict[tuple[str, str], list[Pane]] = defaultdict(list)
    for pane in panes:
        servers[pane.terminal, pane.server].append(pane)
    screens: _PaneScreens = {}
    for group in servers.values():
        try:
            screens |= terminals.of(group[0]).look(group)
        except TransportError as error:
            screens |= dict.fromkeys(group, Screen("", hold=str(error).rstrip("."), cut_off=True))
    return screens


def _observe(home: Home, agent: Agent, screens: _PaneScreens) -> Observation:
    binding = agent.binding
    screen = screens.get(binding.pane) if binding.pane else None
    facts = Facts(
        binding.mode,
        hooked=_hook_state(home, agent),
        hook_age=_hook_age(home, agent),
        in_pane=screen is not None,
        hold=screen and screen.hold,
        cut_off=bool(screen and screen.cut_off),
        declined=has_declined(binding),
        wakers_tried=agent.wakers_tried,
        in_outage=bool(binding.outage_since),
        is_custom=binding.mode is Mode.AGENT and not binding.host,
    )
    if binding.is_reserved:
        lapsed = time.time() - agent.reserved_at > _RESERVATION
        if binding.starter and not processes.may_be_alive(binding.starter):
            lapsed = True
        return Observation(binding, facts._replace(alive=False if lapsed else None, starting=True))
    with suppress(OSError, TransportError):  # say, from another container, whose panes differ too
        binding, facts = _with_process(binding, facts)
    stored = agent.binding.failure if facts.hooked is State.FAILED else None
    if binding.has_runner:  # which reports every turn, so that nothing else need be asked
        return Observation(binding, facts._replace(has_runner=True, failure=stored))
    host = HOSTS.get(binding.host or "")
    if host and facts.alive is False and host.sessions.is_resumed(binding):
        # It is somewhere else now. A native wake finds it, and its hook then tells where.
        binding = binding._replace(process=None, pane=None)
        facts = facts._replace(alive=None, in_pane=False, hold=None, cut_off=False)
    if host and facts.alive is not False:
        view = host.screens.read(screen) if screen and facts.foreground else None
        reported = host.sessions.report(binding)
        failure = None if reported is State.BUSY else host.sessions.failure(binding)
        facts = facts._replace(
            view=view,
            failure=_masked(home, failure or stored),
            reported=reported,
            starting=facts.starting and not reported,
            leftover=bool(typed_in_box(view, agent.typed)),
        )
    return Observation(binding, facts)


def _with_process(binding: Binding, facts: Facts) -> tuple[Binding, Facts]:
    """Add what the member's process shows: whether it lives, and has the terminal."""
    if not binding.process:
        return binding, facts
    process = processes.find(binding.process)
    if not process:
        return binding, facts._replace(alive=False)
    # A process that has lost both its pane and its terminal is on its way out.
    facts = facts._replace(alive=bool(process.tty or facts.in_pane or not binding.pane))
    if binding.mode is Mode.HEADLESS or not process.tty:
        return binding, facts
    group = processes.foreground_group(process.pid)
    if binding.mode is Mode.PERSON or process.is_prompt:
        return _at_shell(binding, facts, processes.look(group))
    foreground = process.group == group and not process.stopped
    has_opened = binding.session and not binding.was_resumed
    starting = not has_opened and process.age < START_UP
    return binding, facts._replace(foreground=foreground, starting=starting)


def _at_shell(binding: Binding, facts: Facts, front: Process | None) -> tuple[Binding, Facts]:
    """A shell is never typed into, but an agent that runs in it may be."""
    host = host_of(front) if front and binding.pane else None
    if front and host:
        details = host.sessions.details(os.environ, None)
        binding = Binding(
            Mode.AGENT, host.name, binding.session, front.key, binding.login, binding.pane, details
        )
        return binding, facts._replace(
            mode=Mode.AGENT, foreground=True, starting=front.age < START_UP
        )
    return binding, facts._replace(mode=Mode.PERSON, foreground=bool(front and front.is_prompt))


def _hook_state(home: Home, agent: Agent) -> State | None:
    # No hook fires when a dialog is approved, or a host tries a failed turn again. But the tool
    # call that follows leaves a trace.
    if (
        agent.activity in (State.BLOCKED, State.FAILED)
        and markers.last_work(home, agent.binding) > agent.activity_at
    ):
        return State.BUSY
    return agent.activity


def _hook_age(home: Home, agent: Agent) -> float:
    """A report stays fresh while its hook waits for a verdict, which some screens show as work."""
    if agent.activity is State.BLOCKED and locks.is_held(approval_lock(home, agent)):
        return 0
    return abs(time.time() - agent.activity_at)


def _masked(home: Home, failure: Failure | None) -> Failure | None:
    """An API's error may repeat the key. These words go into receipts and notices."""
    if not failure:
        return None
    from swarm_bus.store import secrets

    return secrets.mask(home).record(failure)


# Whether an input box holds swarm's own text


def typed_in_box(view: View | None, typed: str | None) -> str:
    """The fewest of the last typed lines that account for all that the box holds, or ""."""
    if not (view and view.draft and typed):
        return ""
    lines = typed.split("\n")
    endings = ("".join(lines[start:]) for start in reversed(range(len(lines))))
    return next((ending for ending in endings if shows(view, ending)), "")


def shows(view: View, line: str) -> bool:
    """Whether the input box holds this line and nothing else.

    Boxes wrap at will, and a terminal may drop a character that is not ASCII. It never adds one.
    """
    seen, typed = _visible(view.draft), _visible(line)
    remaining = iter(typed)
    if not all(character in remaining for character in seen):
        return False
    seen, typed = (re.sub("[^!-~]", "", text) for text in (seen, typed))
    return seen == typed or (view.clipped and len(seen) > 8 and typed.endswith(seen))


def _visible(text: str) -> str:
    from unicodedata import normalize

    return "".join(normalize("NFD", text).split())


# Who is alive. A probe may be slow, so it is made before the write lock is taken. Whoever then acts
# on a death checks under the lock, with `is_among`, that the name has not changed hands meanwhile.


def states(db: Database, agents: Sequence[Agent]) -> list[State]:
    """Probe the members, and return the state of each."""
    local = [agent for agent in agents if agent.binding.is_local]
    seen = [gate.state_of(observation.facts) for observation in observe_all(db.home, local)]
    by_id = dict(zip((agent.id for agent in local), seen, strict=True))
    for mode in {agent.binding.mode for agent in agents}:
        transport = plugins.transport(mode)
        if transport:
            its = [agent for agent in agents if agent.binding.mode is mode]
            by_id.update(zip((agent.id for agent in its), transport.states(db, its), strict=True))
    return [by_id[agent.id] for agent in agents]


def is_away(db: Database, agent: Agent) -> bool:
    """Whether a member on another machine is out of reach for now. It may well be alive."""
    transport = plugins.transport(agent.binding.mode)
    return bool(transport and transport.is_away(db, agent))


def dead_among(db: Database, agents: Sequence[Agent]) -> list[Agent]:
    """Those that a probe shows to be dead."""
    seen = zip(agents, states(db, agents), strict=True)
    return [agent for agent, state in seen if state is State.GONE]


def dead_holder(db: Database, swarm_name: str, name: str) -> list[Agent]:
    """The name's holder, if a probe shows it dead."""
    holder = agent_table.find(db, swarm_name, name)
    return dead_among(db, [holder]) if holder and not holder.left_at else []


def is_among(agent: Agent, probed: Sequence[Agent]) -> bool:
    """Whether this very holder of the name, with the same binding, is one of those probed."""
    return any(
        (other.id, other.joined_at, other.binding) == (agent.id, agent.joined_at, agent.binding)
        for other in probed
    )
