"""Checking what callers say of a task, before anything is changed."""

from collections.abc import Sequence

from swarm_bus.core.limits import valid_label, valid_text
from swarm_bus.errors import Invalid
from swarm_bus.model import TaskState

URGENT = 2
_PRIORITIES = {"low": -1, "normal": 0, "medium": 0, "high": 1, "urgent": URGENT}


def title(text: str) -> str:
    if not valid_label(text, "title").strip():
        raise Invalid("The title is empty. Say what is to be done.")
    return text


def comment(text: str) -> str:
    if not valid_text(text, "comment").strip():
        raise Invalid("The comment is empty. Give some text.")
    return text


def rank(priority: int | str) -> int:
    """A priority, given as a word or a number, as the number that is stored."""
    text = str(priority).strip().lower()
    if text in _PRIORITIES:
        return _PRIORITIES[text]
    if text.removeprefix("-").isdecimal():
        return int(text[:30])  # enough digits for the store to refuse it as too large
    raise Invalid("A priority is low, normal, high, urgent, or a number (higher goes first).")


def states(names: str | Sequence[str]) -> set[TaskState]:
    """The states with these names, in any letter case."""
    several = [names] if isinstance(names, str) else names
    try:
        return {TaskState(name.strip().lower()) for name in several}
    except ValueError:
        raise Invalid(f"A task's state is one of: {', '.join(TaskState)}.") from None
