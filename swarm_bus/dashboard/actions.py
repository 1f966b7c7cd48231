"""What the user's keys do on the bus. Each action has a thread, since a restart takes seconds."""

from collections.abc import Callable
from threading import Thread
from typing import NamedTuple

from swarm_bus.bus import Bus
from swarm_bus.dashboard.feed import HISTORY, Viewer
from swarm_bus.errors import Invalid, NotJoined, SwarmError
from swarm_bus.model import Alert, AlertKind, Choice, Kind
from swarm_bus.model.agent import names_human
from swarm_bus.model.members import choices_for
from swarm_bus.util.text import dollars

# A key that cannot be taken back is a capital, so that words typed into the wrong pane do no harm.
APPROVE = "Y"
KEYS = "mgIRYNht"
"""Every key that a member or an alert may offer."""
_ANSWER_KEYS = {
    Choice.ALLOW: (APPROVE, "approve", None),
    Choice.DENY: ("N", "deny", "Deny, with a reason or none."),
    Choice.REPLY: ("m", "answer", "Your answer to {}."),
    Choice.RESTART: ("R", "restart", None),
}
"""Each answer's key, its label, and what it asks the user to write first."""
_MEMBER_KEYS = {
    AlertKind.QUESTION: "g",
    AlertKind.APPROVAL: "g",
    AlertKind.DIALOG: "g",
    AlertKind.DIED: "g",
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


class Shortcut(NamedTuple):
    """An action that a key offers, and what the hint calls it."""

    label: str
    action: Action


class ActionThreads:
    """Reports each action's outcome through `ended`, on the action's own thread."""

    def __init__(self, viewer: Viewer, ended: Callable[[Action, str | SwarmError], object]) -> None:
        self._viewer = viewer
        self._ended = ended
        self._last_to_speak: Thread | None = None

    def start(self, action: Action) -> None:
        """What the user says goes out in the order in which they said it."""
        before = self._last_to_speak if action.speaks else None
        thread = Thread(target=self._run, args=(action, before), daemon=True)
        if action.speaks:
            self._last_to_speak = thread
        thread.start()

    def _run(self, action: Action, before: Thread | None) -> None:
        if before:
            before.join()
        outcome: str | SwarmError
        try:
            with self._viewer.bus(action.swarm) as bus:
                if action.speaks:
                    self._join_if_named(bus)
                outcome = action.act(bus, action.text)
        except SwarmError as error:
            outcome = error
        self._ended(action, outcome)

    def _join_if_named(self, bus: Bus) -> None:
        """Human needs no joining. Any other name that was given with --as does."""
        name = self._viewer.name
        if not name or names_human(name):
            return
        try:
            bus.whoami()
        except NotJoined:
            bus.join(headless=True, description="the user, at the dashboard")


def for_member(swarm: str, name: str) -> dict[str, Shortcut]:
    return {
        "m": Shortcut("message", _message(swarm, name)),
        "g": Shortcut("go to tab", _go_to(swarm, name)),
        "I": Shortcut("interrupt", _interrupt(swarm, name)),
        "R": Shortcut("restart", _restart(swarm, name)),
    }


def for_alert(alert: Alert) -> dict[str, Shortcut]:
    """The likeliest comes first."""
    if alert.machine:  # only that machine can deal with it
        return {}
    choices = (choice for choice in choices_for(alert) if choice in _ANSWER_KEYS)
    shortcuts = dict(_answer(alert, choice) for choice in choices)
    if alert.kind is AlertKind.FAILED and alert.agent:
        shortcuts["m"] = Shortcut("continue", _message(alert.swarm, alert.agent, "continue"))
    elif alert.kind is AlertKind.BUDGET and "Raise max_cost" in alert.text:
        shortcuts["t"] = Shortcut("allow more dollars", _allow_dollars(alert.swarm))
    elif alert.kind is AlertKind.BUDGET:
        shortcuts["t"] = Shortcut("allow more tokens", _allow_tokens(alert.swarm))
    if alert.agent:
        general = for_member(alert.swarm, alert.agent)
        shortcuts |= {key: general[key] for key in _MEMBER_KEYS.get(alert.kind, "")}
    if alert.task:
        shortcuts["h"] = Shortcut("hand off", _hand_off(alert.swarm, alert.task))
    return shortcuts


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


def _message(swarm: str, to: str, draft: str = "") -> Action:
    """If the member waits for an answer from the user, this is that answer."""

    def act(bus: Bus, body: str) -> str:
        question = _open_question(bus, to)
        if question:
            bus.reply(question, body)
        else:
            bus.send(to, body)
        return ""

    return Action(swarm, act, f"To {to}.", draft, speaks=True)


def _answer(alert: Alert, choice: Choice) -> tuple[str, Shortcut]:
    def act(bus: Bus, text: str) -> str:
        return bus.alerts.answer(alert.id, choice, text).text

    key, label, prompt = _ANSWER_KEYS[choice]
    action = Action(
        alert.swarm,
        act,
        prompt and prompt.format(alert.agent),
        may_be_empty=choice is Choice.DENY,
        speaks=choice is Choice.REPLY,
    )
    return key, Shortcut(label, action)


def _go_to(swarm: str, name: str) -> Action:
    def act(bus: Bus, _: str) -> str:
        attach = bus.control.focus(name)
        return f"To see {name}: {attach}" if attach else ""

    return Action(swarm, act)


def _interrupt(swarm: str, name: str) -> Action:
    def act(bus: Bus, _: str) -> str:
        interrupted = bus.control.interrupt(name)
        return f"Interrupted {name}." if interrupted else f"{name} is in no turn."

    return Action(swarm, act)


def _restart(swarm: str, name: str) -> Action:
    def act(bus: Bus, _: str) -> str:
        return bus.control.restart(name).as_restart

    return Action(swarm, act)


def _hand_off(swarm: str, task: int) -> Action:
    def act(bus: Bus, name: str) -> str:
        return f"Task {task} is now {bus.tasks.handoff(task, name.strip()).owner}'s."

    return Action(swarm, act, f"Who is to have task {task}?", speaks=True)


def _allow_dollars(swarm: str) -> Action:
    def act(bus: Bus, text: str) -> str:
        try:
            limit = float(text.strip().removeprefix("$"))
        except ValueError:
            raise Invalid("Give a number of dollars, such as 12.50.") from None
        bus.control.set_max_cost(limit)
        return f"max_cost is {dollars(limit)}, until `swarm up` next reads the team file."

    return Action(swarm, act, "The new max_cost, in dollars.")


def _allow_tokens(swarm: str) -> Action:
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
