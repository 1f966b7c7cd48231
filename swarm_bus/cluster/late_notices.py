"""Notices for this machine's changes whose verdicts it never saw, because a snapshot has them.

They say how things stand in the snapshot, so a change that was refused gets none. They quote
nobody's text.
"""

from collections.abc import Iterator, Sequence

from swarm_bus.cluster import outbox_table, records
from swarm_bus.cluster.board import Board
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.team import shared_name
from swarm_bus.delivery import mailbox
from swarm_bus.model import Kind, TaskState, VoteState, changes
from swarm_bus.model.agent import HUMAN
from swarm_bus.store import Database, agent_table
from swarm_bus.store.task_table import COMMENTED
from swarm_bus.work.task_changes import FINISHED

_News = Iterator[tuple[str | None, str]]


def send(db: Database, link: LinkRow, old: Board, new: Board) -> None:
    """The rows have gone from one board to the other. The caller holds the write lock."""
    sent = map(records.decode, outbox_table.unjudged_changes(db, link.swarm_id))
    decoded = (changes.decode(each.text) for each in sent if isinstance(each, records.Change))
    own = list(filter(None, decoded))
    if not own:
        return
    for name, text in dict.fromkeys([*_of_tasks(own, old, new), *_of_votes(own, old, new)]):
        name = HUMAN if name == shared_name(HUMAN, link.machine) else name
        agent = agent_table.by_name(db, link.swarm_id, name) if name else None
        if agent:
            mailbox.add(db, None, [agent], text, kind=Kind.NOTICE)


def _of_tasks(own: Sequence[changes.Change], old: Board, new: Board) -> _News:
    """A step has the time of the change that made it."""
    times = {change.at for change in own}
    owners = {task.added_at: task.owner for task in old.tasks}
    done = {task.id for task in new.tasks if task.state is TaskState.DONE}
    moved = set()
    for task in new.tasks:
        steps = [step for step in task.steps if step.at in times and step.action != COMMENTED]
        if not steps:
            continue
        if any(step.action in ("done", "cancelled", "reopened") for step in steps):
            moved.add(task.id)
        text = (
            f"Task {task.id} is {task.state}, and {task.owner or 'nobody'} has it. "
            f"`swarm task show {task.id}` has what {steps[-1].by} has changed."
        )
        for name in (owners.get(task.added_at), task.owner, task.creator):
            if name != steps[-1].by:
                yield name, text
    for task in new.tasks:
        if task.state not in FINISHED and moved & task.after.keys():
            is_ready = all(overtaken or each in done for each, overtaken in task.after.items())
            news = "is ready" if is_ready else "waits for a task that has changed"
            yield task.owner or task.creator, f"Task {task.id} {news}: `swarm task show {task.id}`."


def _of_votes(own: Sequence[changes.Change], old: Board, new: Board) -> _News:
    opened = {each.what.deadline for each in own if isinstance(each.what, changes.OpenVote)}
    closed = {each.what.vote for each in own if isinstance(each.what, changes.CloseVote)}
    closed -= {vote.id for vote in old.votes if vote.state is not VoteState.OPEN}
    for vote in new.votes:
        show = f"`swarm vote show {vote.id}`"
        if vote.state is VoteState.OPEN and vote.deadline in opened:
            text = f"Vote {vote.id} is open. See {show}, then `swarm vote cast {vote.id} OPTION`."
            for name, choice in vote.ballots.items():
                if choice is None and name != vote.opener:
                    yield name, text
        elif vote.state is not VoteState.OPEN and vote.id in closed:
            yield vote.opener, f"Vote {vote.id} has closed. {show} has the result."
