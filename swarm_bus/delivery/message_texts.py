"""How messages, and the tasks that alerts name, are worded for a model or a person.

A message that cannot safely be shown whole goes as a pointer: a line that says how to read it.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from swarm_bus.model import Attachment, Kind, Message
from swarm_bus.model.agent import names_human
from swarm_bus.util.text import REMOTE, aside, inert, unforged

if TYPE_CHECKING:
    from swarm_bus.model import Task

MAX_LINE = 780  # past 800 characters Claude Code folds a paste, and gives it less authority
_MAX_TYPED_BODY = 560
# What a host acts on in a prompt (@file, $skill, a dropped image), and what passes for an id.
_ACTIVE = r"(?<![A-Za-z0-9])@(?=\S)|\$(?=[^\W\d])|\[(?=#\d+\])|\.(?=(?i:png|jpe?g|gif|webp) /)"
_LOOK_ALIKE = {"@": "＠", "$": "＄", "[": "(", ".": "․"}
_LISTED = 20


def in_full(message: Message) -> str:
    """The whole message, for printing or for a hook."""
    return _framed(message, " ".join([inert(message.body), *map(attached, message.attachments)]))


def attached(attachment: Attachment) -> str:
    """Where to read a file, in a form that `unforged` keeps out of every body."""
    name = unforged(attachment.name).replace('"', "'").replace("]", ")")
    return f'[SWARM: attached "{name}", {attachment.size} bytes, at {attachment.path}]'


def either_way(message: Message) -> list[str]:
    """The whole message as it may have been shown: without the mark of a repeat, and with it."""
    return [in_full(message._replace(repeat=repeat)) for repeat in (False, True)]


def is_typeable(message: Message, active: str | None = None) -> bool:
    """Whether the body can be typed exactly as it is. `active` is the host's `active_text`."""
    body = message.body
    if message.attachments:  # a host would act on the path of a picture
        return False
    if message.remote or len(body) > _MAX_TYPED_BODY or not body.isprintable():
        return False
    return not re.search(_active_pattern(active), body) and unforged(body) == body


def in_brief(message: Message, active: str | None = None) -> str:
    """One line that is safe to type: the message itself, or else a pointer to it."""
    if is_typeable(message, active):
        return in_full(message)
    return pointer(message, active)


def pointer(message: Message, active: str | None = None) -> str:
    """A line that is safe to type, and says how to read the message."""
    if message.remote:
        # A caller chooses the part of its name before the @, so that is outside text as well.
        message = message._replace(sender=message.sender[max(0, message.sender.find("@")) :])
        return _framed(message, "(text from another machine: read it with `swarm inbox`)")
    start = inactive(f"{aside(message.body)}…", active)
    return _framed(message, f"{start} (in full: `swarm show {message.id}`)")


def inactive(text: str, active: str | None = None) -> str:
    """The text with a look-alike for each mark that a host would act on in a prompt."""
    return re.sub(_active_pattern(active), lambda found: _LOOK_ALIKE[found[0]], text)


def batch(messages: Sequence[Message], active: str | None = None) -> list[str]:
    """The brief forms of as many of the first messages as fit on one line."""
    parts: list[str] = []
    for message in messages:
        part = in_brief(message, active)
        if parts and len(" ".join([*parts, part])) > MAX_LINE:
            break
        parts.append(part)
    return parts


def new_mail(messages: Sequence[Message]) -> str:
    """Wakes an agent whose prompt hook will hand the mail over."""
    newest = messages[-1]  # named because Claude Code drops a text that it has just had
    return f"[SWARM] New mail, up to #{newest.id}. If none is attached, run `swarm inbox`."


def ids_in(line: str) -> set[int]:
    """The ids with which messages in this line are marked."""
    return {int(number) for number in re.findall(r"\[#(\d{1,18})\]", line)}


def _active_pattern(active: str | None) -> str:
    return f"{_ACTIVE}|{active}" if active else _ACTIVE


def _framed(message: Message, text: str) -> str:
    remarks = []
    if message.remote:
        remarks.append(REMOTE)
    if message.channel:
        remarks.append(f"in #{message.channel}")
    if message.reply_to:
        remarks.append(f"reply to #{message.reply_to}")
    if message.repeat:
        remarks.append("possible repeat")
    lead = f"({'; '.join(remarks)}) " if remarks else ""
    if message.kind is Kind.QUESTION:
        text += f" (answer awaited: `swarm reply {message.id} '…'`)"
    return f"[SWARM from {message.sender}]: {lead}{text} [#{message.id}]{_speaker_mark(message)}"


def _speaker_mark(message: Message) -> str:
    """Whether the user speaks, in a form that `unforged` keeps out of every body."""
    if message.from_user:
        return " [SWARM: from your user]"
    name = message.sender.partition("@")[0]
    return " [SWARM: from a peer]" if names_human(name) else ""


# Tasks, as alerts and notices name them


def tasks_held_by(name: str, unfinished: Sequence["Task"]) -> str:
    """Sentences on the tasks that a member holds, each after a space. Nothing, if it has none."""
    tasks = [task for task in unfinished if task.owner == name]
    if not tasks:
        return ""
    more = f", and {listed_tasks(tasks[1:])}" if tasks[1:] else ""
    return f" It holds task {titled_task(tasks[0])}{more}.{tasks_waiting(tasks, unfinished)}"


def tasks_waiting(tasks: Sequence["Task"], unfinished: Sequence["Task"]) -> str:
    """A sentence on the other tasks that come after these, directly or not."""
    followers: dict[int, list[Task]] = {}
    for task in unfinished:
        for earlier in task.blocked_by:
            followers.setdefault(earlier, []).append(task)
    found = list(tasks)
    seen = {task.id for task in tasks}
    for task in found:
        fresh = [later for later in followers.get(task.id, []) if later.id not in seen]
        seen.update(later.id for later in fresh)
        found += fresh
    others = found[len(tasks) :]
    return f" Waiting for that: {listed_tasks(others)}." if others else ""


def titled_task(task: "Task") -> str:
    return f'{task.id} "{aside(task.title)}"'


def listed_tasks(tasks: Sequence["Task"]) -> str:
    more = f" and {len(tasks) - _LISTED} more" if len(tasks) > _LISTED else ""
    ids = ", ".join(str(task.id) for task in tasks[:_LISTED])
    return f"{'tasks' if tasks[1:] else 'task'} {ids}{more}"
