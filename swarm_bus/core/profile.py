"""What work a member takes."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm_bus.core.limits import MAX_NAME, name_key
from swarm_bus.errors import Invalid
from swarm_bus.model import Availability, Task

MAX_SKILLS = 50
MAX_CAPACITY = 10_000


class Profile(NamedTuple):
    skills: tuple[str, ...] = ()
    capacity: int | None = None
    """The most ready tasks that it holds at once."""
    mode: Availability = Availability.AVAILABLE

    def has_room(self, load: int) -> bool:
        """Whether a member that holds so many ready tasks takes another."""
        is_full = self.capacity is not None and load >= self.capacity
        return self.mode is Availability.AVAILABLE and not is_full

    def suits(self, task: Task) -> bool:
        return task.skill is None or task.skill in self.skills


def valid_skill(text: str) -> str:
    """A skill in the one spelling in which it is stored and compared."""
    skill = name_key(" ".join(text.split()))
    if not (0 < len(skill) <= MAX_NAME and skill.isprintable()) or "," in skill:
        raise Invalid(f"{text[:80]!r} is no skill. Use 1 to {MAX_NAME} characters, and no comma.")
    return skill


def valid_skills(skills: str | Sequence[str]) -> tuple[str, ...]:
    """From a list, or from one text with commas."""
    listed = skills.split(",") if isinstance(skills, str) else skills
    distinct = dict.fromkeys(valid_skill(each) for each in listed if each.strip())
    if len(distinct) > MAX_SKILLS:
        raise Invalid(f"That is {len(distinct)} skills. Keep to {MAX_SKILLS}.")
    return tuple(distinct)


def valid_capacity(capacity: int) -> int | None:
    """0 stands for no limit."""
    if not 0 <= capacity <= MAX_CAPACITY:
        raise Invalid(f"A capacity is from 1 to {MAX_CAPACITY:,} tasks, or 0 for no limit.")
    return capacity or None


def valid_mode(mode: str) -> Availability:
    try:
        return Availability(mode.strip().lower())
    except ValueError:
        raise Invalid(f"A mode is {' or '.join(Availability)}.") from None
