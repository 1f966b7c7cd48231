"""What the user's keys do on the bus. Each errand has a thread, since a restart takes seconds."""

from collections.abc import Callable
from threading import Thread
from typing import NamedTuple

from swarm_bus.bus import Bus
from swarm_bus.dashboard.source import HISTORY, Viewer
from swarm_bus.errors import Invalid, NotJoined, SwarmError
from swarm_bus.model import Alert, AlertKind, Kind, Launch
from swarm_bus.model.agent import names_human

APPROVE = "Y"
KEYS = "mgIRYNht"
"""All that may be on offer."""
_MEMBER_KEYS = {
    AlertKind.QUESTION: "g",
    AlertKind.APPROVAL: "g",
    AlertKind.DIALOG: "g",
    AlertKind.DIED: "Rg",
    AlertKind.FAILED: "gR",
    AlertKind.STALLED: "mIRg",
    AlertKind.OVERDUE: "mg",
    AlertKind.LOOP: "mg",
}


class Action(NamedTuple):
    swarm: str
    act: Callable[[Bus, str], str]
    """Takes what the user wrote, and returns what to tell them, if anything."""
    prompt: str | None = None
    """Asks the user to write something first."""
    text: str = ""
    may_be_empty: bool = False
    speaks: bool = False
    """It is done under the user's name."""


class Actions:
    """Reports each errand's outcome through `ended`, on the errand's own thread."""

    def __init__(self, viewer: Viewer, ended: Callable[[Action, str | SwarmError], object]) -> None:
        self._viewer = viewer
        self._ended = ended
        self._last_to_speak: Thread | None = None

    def start(self, errand: Action) -> None:
        """What the user says goes out in the order in which they said it."""
        before = self._last_to_speak if errand.speaks else None
        thread = Thread(target=self._run, args=(errand, before), daemon=True)
        if errand.speaks:
            self._last_to_speak = thread
        thread.start()

    def _run(self, errand: Action, before: Thread | None) -> None:
        if before:
            before.join()
        outcome: str | SwarmError
        try:
            with self._viewer.bus(errand.swarm) as bus:
                if errand.speaks:
                    self._join_if_named(bus)
                outcome = errand.act(bus, errand.text)
        except SwarmError as error:
            outcome = error
        self._ended(errand, outcome)

    def _join_if_named(self, bus: Bus) -> None:
        """Human needs no joining. Any other name that was given with --as does."""
        name = self._viewer.name
        if not name or names_human(name):
            return
        try:
            bus.whoami()
        except NotJoined:
            bus.join(headless=True, description="the user, at the dashboard")


def message(swarm: str, to: str, draft: str = "") -> Action:
    """If the member waits for an answer from the user, this is that answer."""

    def act(bus: Bus, body: str) -> str:
        question = _open_question(bus, to)
        if question:
            bus.reply(question, body)
        else:
            bus.send(to, body)
        return ""

    return Action(swarm, act, f"To {to}.", draft, speaks=True)


def broadcast(swarm: str) -> Action:
    def act(bus: Bus, body: str) -> str:
        bus.broadcast(body)
        return ""

    return Action(swarm, act, "To everyone.", speaks=True)


def post(swarm: str) -> Action:
    def act(bus: Bus, line: str) -> str:
        words = line.split(maxsplit=1)
        if len(words) < 2 or not words[0].startswith("#"):
            raise Invalid("Give the channel and then the text, as in: #api the tests pass.")
        bus.channels.post(words[0], words[1])
        return ""

    return Action(swarm, act, "A channel, and then your post.", "#", speaks=True)


def answer(alert: Alert, question: int) -> Action:
    def act(bus: Bus, body: str) -> str:
        bus.reply(question, body)
        return f"Answered {alert.agent}."

    return Action(alert.swarm, act, f"Your answer to {alert.agent}.", speaks=True)


def approve(alert: Alert) -> Action:
    def act(bus: Bus, _: str) -> str:
        bus.alerts.approve(alert.id)
        return f"Approved. {alert.agent} goes ahead."

    return Action(alert.swarm, act)


def deny(alert: Alert) -> Action:
    def act(bus: Bus, reason: str) -> str:
        bus.alerts.deny(alert.id, reason)
        return f"Denied. {alert.agent} is told so."

    return Action(alert.swarm, act, "Deny, with a reason or none.", may_be_empty=True)


def go_to(swarm: str, name: str) -> Action:
    def act(bus: Bus, _: str) -> str:
        attach = bus.control.focus(name)
        return f"To see {name}: {attach}" if attach else ""

    return Action(swarm, act)


def interrupt(swarm: str, name: str) -> Action:
    def act(bus: Bus, _: str) -> str:
        interrupted = bus.control.interrupt(name)
        return f"Interrupted {name}." if interrupted else f"{name} is in no turn."

    return Action(swarm, act)


def restart(swarm: str, name: str) -> Action:
    def act(bus: Bus, _: str) -> str:
        started = bus.control.restart(name)
        how = "with its conversation" if started.resumed else "afresh"
        doubt = "" if started.state is Launch.JOINED else " It has yet to check in: see its tab."
        return f"Restarted {name}, {how}.{doubt}"

    return Action(swarm, act)


def hand_off(swarm: str, task: int) -> Action:
    def act(bus: Bus, name: str) -> str:
        return f"Task {task} is now {bus.tasks.handoff(task, name.strip()).owner}'s."

    return Action(swarm, act, f"Who is to have task {task}?", speaks=True)


def allow_tokens(swarm: str) -> Action:
    def act(bus: Bus, text: str) -> str:
        try:
            limit = int(text.replace(",", ""))
        except ValueError:
            raise Invalid("Give a whole number of tokens.") from None
        bus.control.set_max_tokens(limit)
        return f"max_tokens is {limit:,}, until `swarm up` next reads the team file."

    return Action(swarm, act, "The new max_tokens.")


def _open_question(bus: Bus, asker: str) -> int | None:
    """The member's latest question to the user, unless it has been answered."""
    try:
        me = bus.whoami().name
    except NotJoined:
        asked = [each for each in bus.alerts.list() if each.kind is AlertKind.QUESTION]
        return next((each.message for each in reversed(asked) if each.agent == asker), None)
    talk = bus.log(party=me, limit=HISTORY)
    mail = [*talk, *bus.inbox(peek=True)]  # broadcasts soon push a question out of the history
    questions = [m.id for m in mail if m.kind is Kind.QUESTION and m.sender == asker]
    answered = {m.reply_to for m in talk if m.sender == me}
    return max(questions) if questions and max(questions) not in answered else None


# Which keys deal with a member, and with each kind of alert.
#
# A key that cannot be taken back is a capital, so that words typed into the wrong pane do no harm.


class Offer(NamedTuple):
    label: str
    errand: Action


def for_member(swarm: str, name: str) -> dict[str, Offer]:
    return {
        "m": Offer("message", message(swarm, name)),
        "g": Offer("go to tab", go_to(swarm, name)),
        "I": Offer("interrupt", interrupt(swarm, name)),
        "R": Offer("restart", restart(swarm, name)),
    }


def for_alert(alert: Alert) -> dict[str, Offer]:
    """The likeliest comes first."""
    offers: dict[str, Offer] = {}
    if alert.machine:  # only that machine can deal with it
        return offers
    if alert.kind is AlertKind.QUESTION and alert.message:
        offers["m"] = Offer("answer", answer(alert, alert.message))
    elif alert.kind is AlertKind.APPROVAL:
        offers[APPROVE] = Offer("approve", approve(alert))
        offers["N"] = Offer("deny", deny(alert))
    elif alert.kind is AlertKind.FAILED and alert.agent:
        offers["m"] = Offer("continue", message(alert.swarm, alert.agent, "continue"))
    elif alert.kind is AlertKind.BUDGET:
        offers["t"] = Offer("allow more tokens", allow_tokens(alert.swarm))
    if alert.agent:
        general = for_member(alert.swarm, alert.agent)
        offers |= {key: general[key] for key in _MEMBER_KEYS.get(alert.kind, "")}
    if alert.task:
        offers["h"] = Offer("hand off", hand_off(alert.swarm, alert.task))
    return offers
