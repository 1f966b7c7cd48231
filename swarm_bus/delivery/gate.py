"""The gate decides, from what is known of a member, how its mail goes or why it must wait.

These functions are pure: `probes` gathers the facts, and `router` acts on the decision.
"""

from enum import Enum, auto
from typing import NamedTuple

from swarm_bus.hosts.base.sessions import View
from swarm_bus.model import State
from swarm_bus.model.agent import Failure, Mode

HOOK_LAG = 2.0  # a host's screen and files can be this far behind its hooks
_HOOK_TRUST = 15.0  # Esc fires no hook, so an idle screen outweighs a "busy" older than this
START_UP = 10.0  # Codex draws an input box before its first-run dialogs
_BUSY_LAG = 1.0  # a woken agent takes a moment to look busy
_WAKE_PATIENCE = 12.0  # Codex without its daemon takes up to 9 s to answer

GONE = "gone"
WOKEN = "woken, and has yet to read it"


class Facts(NamedTuple):
    """What is known of a member at one moment."""

    mode: Mode
    alive: bool | None = None
    """None when the probe was denied or timed out, or there is nothing to probe."""
    foreground: bool = False
    """Its program, and no other, gets the keys that are typed on its terminal."""
    starting: bool = False
    reported: State | None = None
    """What the host's own files say."""
    hooked: State | None = None
    """What its hooks last said."""
    hook_age: float = 0.0
    in_pane: bool = False
    view: View | None = None
    """What its screen shows."""
    hold: str | None = None
    """Why the terminal cannot be read or typed into now."""
    cut_off: bool = False
    """The reason in `hold` is that this process cannot reach the terminal."""
    tokens_spent: bool = False
    """The team has reached its `max_tokens` or its `max_cost`."""
    declined: bool = False
    """It has just failed to take a line that was typed."""
    leftover: bool = False
    """The input box holds what swarm pasted earlier, and nothing else."""
    has_socket: bool = False
    """Its host has a message socket that suits the mail, and needs no look at the screen."""
    wakers: int = 0
    """How many ways there are to wake it with no key pressed."""
    wakers_tried: int = 0
    since_wake: float = float("inf")
    budget_spent: bool = False
    """It has been woken as often as `wakes` in config.toml allows."""
    in_loop: bool = False
    """It has spent two wake budgets, and no task or commit has moved."""
    failure: Failure | None = None
    """The error on which its last turn ended."""
    in_outage: bool = False
    """A turn has failed, and its model has not answered since."""
    retrying: bool = False
    """A request to continue is waiting to go."""
    has_runner: bool = False
    is_custom: bool = False
    """swarm has started it, but knows nothing of its program."""


class Route(Enum):
    SOCKET = auto()  # write it to the host's message socket
    TYPE = auto()  # type it into the input box
    ERASE = auto()  # first take swarm's earlier line out of the box
    WAKE = auto()  # start a turn with no key pressed, so that a hook hands it over
    PRINT = auto()  # print it on a person's terminal
    WAIT = auto()  # worth trying again soon
    INBOX = auto()  # nothing will change unless the member acts


class Decision(NamedTuple):
    route: Route
    reason: str = ""


def decide(facts: Facts) -> Decision:
    """How a member's mail can go now, or what it must wait for."""
    state = state_of(facts)
    if state is State.GONE:
        # While its host still has the session, a resume fires no hook that would fetch the mail.
        is_kept = facts.reported is State.GONE and facts.wakers
        return Decision(Route.WAIT if is_kept else Route.INBOX, GONE)
    if facts.mode is Mode.HEADLESS or (facts.is_custom and not facts.has_runner):
        return Decision(Route.INBOX, "waits in the inbox")
    if facts.mode is Mode.PERSON:
        if state is State.IDLE:
            return Decision(Route.PRINT)
        return Decision(Route.WAIT, "waits in the inbox: another program has the terminal")
    if state is State.BLOCKED:
        return Decision(Route.WAIT, "dialog open")
    if facts.leftover and is_between_turns(facts) and not _pane_obstacle(facts):
        return Decision(Route.ERASE, "an earlier line is being taken back")
    if facts.tokens_spent:
        return Decision(Route.WAIT, "the team has used its max_tokens or max_cost")
    if facts.in_loop:
        return Decision(Route.WAIT, "held, as it is woken again and again and no work moves")
    if facts.budget_spent:
        return Decision(Route.WAIT, "woken too often: mail is kept, and goes later in one batch")
    if facts.mode is Mode.PUSH:
        obstacle = _pane_obstacle(facts)
        return Decision(Route.WAIT, obstacle) if obstacle else Decision(Route.TYPE)
    return _for_agent(facts, state)


def _for_agent(facts: Facts, state: State) -> Decision:
    unanswered = facts.hooked is None or facts.hook_age > facts.since_wake
    if state is State.BUSY or (
        unanswered and facts.since_wake < _BUSY_LAG and not facts.wakers_tried
    ):
        return Decision(Route.WAIT, "busy")
    if (facts.failure or facts.in_outage) and not facts.retrying:
        why = f": {facts.failure.summary}" if facts.failure else ""
        return Decision(Route.WAIT, f"waits until its model answers, as its last turn failed{why}")
    if facts.has_runner:
        return Decision(Route.WAKE)
    if facts.starting:
        return Decision(Route.WAIT, "starting up")
    is_ready = state is facts.reported is State.IDLE and facts.foreground
    if facts.has_socket and is_ready and not (facts.wakers_tried or facts.in_outage):
        return Decision(Route.SOCKET)
    obstacle = _pane_obstacle(facts) or _box_obstacle(facts)
    if not obstacle:
        return Decision(Route.TYPE)
    if facts.wakers_tried and facts.since_wake < _WAKE_PATIENCE:
        return Decision(Route.WAIT, WOKEN)
    if facts.wakers_tried < facts.wakers:
        return Decision(Route.WAKE, obstacle)
    return Decision(Route.WAIT, obstacle)


def state_of(facts: Facts) -> State:
    """Weigh what the host, the screen and the hooks say.

    Any sign of a dialog or a turn wins, unless it is known to be stale.
    """
    if facts.alive is False or facts.reported is State.GONE:
        return State.GONE
    if facts.mode in (Mode.PERSON, Mode.PUSH):
        if not facts.alive:
            return State.UNKNOWN
        return State.IDLE if facts.foreground else State.BUSY
    seen = facts.view.state if facts.view and facts.view.state is not State.UNKNOWN else None
    hooked = facts.hooked
    if facts.reported is State.IDLE or (seen and facts.reported):
        hooked = hooked if facts.hook_age < HOOK_LAG else None
    elif seen:
        hooked = hooked if facts.hook_age < _HOOK_TRUST else None
    signs = (facts.reported, seen, hooked)
    for state in (State.BLOCKED, State.BUSY):
        if state in signs:
            return state
    if facts.failure:
        return State.FAILED
    return State.IDLE if State.IDLE in signs else State.UNKNOWN


def is_between_turns(facts: Facts) -> bool:
    """Whether the member is known to be waiting for a prompt, however its last turn ended."""
    return state_of(facts) in (State.IDLE, State.FAILED)


def escape_obstacle(facts: Facts) -> str | None:
    """Why Escape may not be pressed. Only a screen that shows a turn rules out a dialog."""
    obstacle = _pane_obstacle(facts)
    if not obstacle and not (facts.view and facts.view.state is State.BUSY):
        return "its screen shows no turn"
    return obstacle


def _pane_obstacle(facts: Facts) -> str | None:
    if not facts.in_pane:
        return "no pane to type into: waits for its next turn"
    if facts.hold:
        return facts.hold
    if not facts.alive:
        return "its process cannot be checked"
    if not facts.foreground:
        return "another program has the terminal"
    return None


def _box_obstacle(facts: Facts) -> str | None:
    if not facts.view or facts.view.state is not State.IDLE:
        return "screen not recognised"
    if facts.view.draft:
        return "draft in the input box"
    if facts.declined:
        return "it did not take what was typed"
    return None
