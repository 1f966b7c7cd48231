"""Which tasks, notes and votes have text from another machine.

That is told by how a text came, and never by its author's name, which can pass between machines.
"""

from collections.abc import Iterator

from swarm_bus.cluster import board, link_table
from swarm_bus.cluster.board import Board
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.model import changes
from swarm_bus.store import Database, mark_table
from swarm_bus.store.mark_table import Mark
from swarm_bus.util.limits import name_key


def note_change(db: Database, link: LinkRow, what: changes.What, number: int) -> None:
    """Another machine's change has been applied, and `number` is that of its verdict."""
    if not link.has_their_text:
        link_table.update(db, link.swarm_id, has_their_text=True)
    mark_table.add(db, link.swarm_id, _worded_by(what, number))


def _worded_by(what: changes.What, number: int) -> list[Mark]:
    match what:
        case changes.Add():
            return [Mark("task", number)]
        case changes.Write(key):
            return [Mark("note", number, name_key(key))]
        case changes.OpenVote():
            return [Mark("vote", number)]
        case changes.Edit(task, title, body) if title or body:
            return [Mark("task", task)]
        case changes.Finish(task, note, work) if note or work:
            return [Mark("task", task)]
        case (
            changes.Comment(task, text)
            | changes.Release(task, text)
            | changes.Cancel(task, text)
            | changes.Reopen(task, text)
        ) if text:
            return [Mark("task", task)]
        case changes.Abandon(_, tasks, why) if not why.isalpha():  # more than a word like "left"
            return [Mark("task", task) for task in tasks]
    return []


def load(db: Database, link: LinkRow, old: Board, new: Board) -> None:
    """Change the rows from one board to another, and mark each text that was not this machine's."""
    swarm_id = link.swarm_id
    had = mark_table.every(db, swarm_id)
    own = {text for mark, texts in _texts(old) if mark not in had for text in texts}
    due = {mark for mark, texts in _texts(new) if not own.issuperset(texts)}

    def steps() -> Iterator[None]:
        if due:
            link_table.update(db, swarm_id, has_their_text=True)
        mark_table.add(db, swarm_id, due - had)
        yield from board.load(db, swarm_id, link.machine, new)
        mark_table.drop(db, swarm_id, had - due)

    db.write_in_turns(steps())


def _texts(state: Board) -> Iterator[tuple[Mark, list[str | None]]]:
    for task in state.tasks:
        texts = [task.title, task.body, task.skill, task.commit, task.branch]
        texts += (step.note for step in task.steps)
        texts += (text for each in task.wordings for text in (each.title, each.body))
        yield Mark("task", task.id), list(filter(None, texts))
    for key, versions in state.notes.items():
        for each in versions:
            yield Mark("note", each.number, name_key(key)), [key, each.text]
    for vote in state.votes:
        yield Mark("vote", vote.id), [vote.question, *vote.options]
