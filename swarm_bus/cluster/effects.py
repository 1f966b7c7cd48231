"""What each record does to this machine's rows. The caller holds the write lock.

Every machine applies the same records in the same order, its own among them, and so comes to the
same verdicts. No record names a path or a program, or is taken for the user's word.
"""

import binascii
from base64 import b64decode
from collections.abc import Iterator
from typing import NamedTuple

from swarm_bus.cluster import link_table, machine_table, records
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.machine_table import Holder
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.members import life
from swarm_bus.model import AlertKind, Note, Stage, VoteState, moment
from swarm_bus.model.agent import HUMAN, Agent, Binding, Mode, Profile, names_human
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    attachments,
    channel_table,
    delivery_table,
    message_table,
    note_table,
    task_table,
    vote_table,
)
from swarm_bus.system import log
from swarm_bus.terminals import labels
from swarm_bus.util import limits
from swarm_bus.util.limits import name_key
from swarm_bus.work import task_changes, votes

__all__ = ["Origin", "apply"]


class Origin(NamedTuple):
    """Where a record is from, and whom its names mean here."""

    db: Database
    link: LinkRow
    machine: str
    is_history: bool
    """The record was in the log before this machine joined."""

    @property
    def swarm_id(self) -> int:
        return self.link.swarm_id

    @property
    def is_here(self) -> bool:
        return self.machine == self.link.machine

    def holds(self, name: str) -> bool:
        return machine_table.holds(self.db, self.swarm_id, self.machine, name)

    def row(self, name: str) -> Agent:
        """The row for a name as this machine spells it. One that has to be made is no member's."""
        mode = Mode.LINKED if "@" in name else Mode.HEADLESS
        return agent_table.remember(self.db, self.swarm_id, name, Binding(mode))

    def speaker(self, name: str) -> str:
        """A machine speaks only for its own members. Any other sender shows as NAME@MACHINE."""
        return name if self.is_here or self.holds(name) else f"{name}@{self.machine}"

    def author(self, name: str) -> str:
        """How a name on the board is spelt here. Only this machine can name its own user."""
        if names_human(name):
            name = f"{HUMAN}@{self.machine}"
        return HUMAN if self.is_here and name == self.own_person else name

    def participant(self, name: str) -> str:
        """The same for an owner or a voter, whose name lends no words any weight."""
        return HUMAN if name == self.own_person else self.author(name)

    @property
    def own_person(self) -> str:
        """What other machines call the person here."""
        return f"{HUMAN}@{self.link.machine}"


def apply(origin: Origin, record: records.Record) -> bool:
    """Return False if the record has lost a race, and so has no effect."""
    match record:
        case records.Hello():
            _take_hello(origin, record)
        case records.Farewell():
            _take_farewell(origin)
        case records.Member():
            return _take_claim(origin, record)
        case records.Departure():
            _take_departure(origin, record.name)
        case records.Mail():
            _take_mail(origin, record)
        case records.Receipt():
            _take_receipt(origin, record)
        case records.Board():
            return _take_board(origin, record)
    return True


# Every machine stores all mail, so that the history is whole and unread mail follows a name.


def _take_mail(origin: Origin, mail: records.Mail) -> None:
    db = origin.db
    if message_table.shared_id(db, origin.swarm_id, mail.uuid):
        return
    sender = origin.row(origin.speaker(mail.sender)) if mail.sender else None
    channel = mail.channel and channel_table.ensure(db, origin.swarm_id, mail.channel)
    quiet = {origin.row(name).id: is_quiet for name, is_quiet in mail.readers.items()}
    if channel:  # no other machine knows what the person here subscribes to
        subscribers = channel_table.subscribers(db, origin.swarm_id, channel)
        quiet = {id: True for id, name in subscribers.items() if name == HUMAN} | quiet
    readers = [agent_table.reload(db, reader_id) for reader_id in quiet]
    if not (sender or readers):
        raise Invalid("its message has neither a sender nor a reader")
    is_believed = origin.is_here or origin.link.is_trusted
    with attachments.drafted(db.home, _files_of(mail)) as drafts:
        message_id = mailbox.add(
            db,
            sender,
            readers,
            mail.body,
            kind=mail.kind,
            reply_to=message_table.shared_id(db, origin.swarm_id, mail.reply_to or ""),
            remote=mail.is_outside_text or not is_believed,
            from_user=mail.from_user and origin.is_here,
            channel=channel,
            quiet_for={reader_id for reader_id, is_quiet in quiet.items() if is_quiet},
        )
        mailbox.attach(db, message_id, drafts)
    at = mail.at if origin.is_history else None
    message_table.mark_shared(db, message_id, origin.machine, mail.uuid, at)
    if origin.is_history:
        _spare_the_person(origin, message_id, readers)


def _take_receipt(origin: Origin, receipt: records.Receipt) -> None:
    db = origin.db
    message_id = message_table.shared_id(db, origin.swarm_id, receipt.uuid)
    is_news = origin.is_history or not origin.is_here
    if message_id and is_news and origin.holds(receipt.reader):
        reader = origin.row(receipt.reader)
        delivery_table.advance(
            db, reader, [message_id], receipt.stage, receipt.reason, exposed=False
        )


def _spare_the_person(origin: Origin, message_id: int, readers: list[Agent]) -> None:
    """What was sent to them before this machine joined is in an inbox on another."""
    for reader in readers:
        if reader.is_human:
            delivery_table.advance(origin.db, reader, [message_id], Stage.READ, None, exposed=False)
            alert_table.clear(origin.db, origin.swarm_id, AlertKind.QUESTION, str(message_id))


def _files_of(mail: records.Mail) -> Iterator[limits.FileToAttach]:
    for file in mail.files:
        try:
            content = b64decode(file.base64.encode(), validate=True)
        except binascii.Error:
            raise Invalid("its attachment is malformed") from None
        if len(content) > limits.MAX_FILE_BYTES:
            raise Invalid("its attachment is over 25 MiB")
        yield limits.FileToAttach(file.name, content)


# Which machine has each name, and the rows that stand here for members elsewhere.


def _take_claim(origin: Origin, member: records.Member) -> bool:
    """A member here keeps a contested name until its own claim has come back, and has lost."""
    db = origin.db
    holder = machine_table.holder_of(db, origin.swarm_id, member.name)
    if holder and holder.machine != origin.machine:
        if origin.is_here and not origin.is_history:
            _give_way(origin, holder)
        return False
    claim = Holder(origin.machine, records.encode(member))
    machine_table.hold(db, origin.swarm_id, member.name, claim)
    known = agent_table.by_name(db, origin.swarm_id, member.name)
    is_contested = known and not known.left_at and not known.binding.machine
    if not (origin.is_here or is_contested):
        _stand_in(db, origin.swarm_id, origin.machine, member)
    return True


def _take_departure(origin: Origin, name: str) -> None:
    if not origin.holds(name):
        return
    machine_table.release(origin.db, origin.swarm_id, name)
    agent = agent_table.by_name(origin.db, origin.swarm_id, name)
    if agent and agent.binding.machine and not agent.left_at:
        life.remove(origin.db, agent, "left")


def _take_hello(origin: Origin, hello: records.Hello) -> None:
    held = machine_table.held_by(origin.db, origin.swarm_id, origin.machine)
    for name in sorted(set(held) - set(map(name_key, hello.members))):
        _take_departure(origin, name)
    machine_table.set_left(origin.db, origin.swarm_id, origin.machine, False)


def _take_farewell(origin: Origin) -> None:
    db = origin.db
    for name in machine_table.held_by(db, origin.swarm_id, origin.machine):
        _take_departure(origin, name)
    machine_table.set_left(db, origin.swarm_id, origin.machine, True)
    for alert in alert_table.open_concerns(db, origin.swarm_id, origin.machine):
        alert_table.clear(db, origin.swarm_id, alert.kind, alert.cause)


def _give_way(origin: Origin, winner: Holder) -> None:
    db = origin.db
    member = records.decode(winner.record)
    assert isinstance(member, records.Member)
    loser = agent_table.by_name(db, origin.swarm_id, member.name)
    if loser and not loser.left_at and not loser.binding.machine:
        log.write(db.home, f"link: {winner.machine} was first to take the name {member.name}")
        labels.remove(loser)
    _stand_in(db, origin.swarm_id, winner.machine, member)


def _stand_in(db: Database, swarm_id: int, machine: str, member: records.Member) -> None:
    binding = Binding(Mode.LINKED, machine=machine, is_endpoint_elsewhere=member.is_endpoint)
    agent = agent_table.by_name(db, swarm_id, member.name)
    is_known = agent and (agent.binding, agent.description) == (binding, member.description)
    if not agent or agent.left_at or not is_known:
        agent = life.take_name(db, swarm_id, member.name, binding, member.description)
    agent_table.save_profile(db, agent, Profile(tuple(member.skills), member.capacity, member.mode))
    channel_table.set_subscriptions(db, agent, member.channels)


# The next version of the tasks, notes and votes.
#
# A task or a vote that was here before the link keeps its id, unless the log has another with that
# id. It then gets a new one, and is owed to the log.


def _take_board(origin: Origin, board: records.Board) -> bool:
    db = origin.db
    link = origin.link
    if board.version <= link.version:
        return False
    has_their_text = link.has_their_text or not origin.is_here
    link_table.update(db, link.swarm_id, version=board.version, has_their_text=has_their_text)
    if board.is_whole and origin.is_here and not origin.is_history:
        link_table.update(db, link.swarm_id, owes_board=False)
    _take_tasks(origin, board.tasks)
    for note in board.notes:
        _take_note(origin, note)
    for vote in board.votes:
        _take_vote(origin, vote)
    for notice in board.notices:
        # A notice from here may quote a task from there, unless it is in the user's own words.
        if has_their_text and not (link.is_trusted or notice.from_user):
            notice.is_outside_text = True
        if notice.sender and not (names_human(notice.sender) or origin.holds(notice.sender)):
            notice.sender = None  # any machine may reopen the tasks of a member who has left
        _take_mail(origin, notice)
    return True


def _take_tasks(origin: Origin, tasks: list[records.Task]) -> None:
    """All must be stored before any can come after another."""
    new_steps = [_store_task(origin, task) for task in tasks]
    for task in tasks:
        _store_order(origin, task)
    for task, steps in zip(tasks, new_steps, strict=True):
        stored = task_changes.get(origin.db, origin.swarm_id, task.id)
        for step in steps:
            task_changes.record_event(
                origin.db, origin.swarm_id, stored, origin.author(step.by), step.action
            )


def _store_task(origin: Origin, task: records.Task) -> list[records.TaskStep]:
    """Return the steps that are new here."""
    db = origin.db
    row = _row_for(origin, task)
    before = task_changes.get(db, origin.swarm_id, task.id)
    if origin.is_here or not names_human(before.creator):  # else it is in the user's words
        task_table.reword(db, row, task.title, task.body)
    task_table.set_priority(db, row, task.priority)
    owner = origin.row(origin.participant(task.owner)) if task.owner else None
    task_table.set_state(db, row, task.state, owner.id if owner else None)
    task_table.set_deadline(db, row, task.deadline)
    task_table.set_skill(db, row, task.skill)
    task_table.set_work(db, row, task.commit, task.branch, task.uncommitted)
    if origin.is_history:  # what was done to a copy, between two links, has had no effect
        task_table.drop_moves_after(db, row, max(step.at for step in task.steps))
    known = {(at, action) for at, _, action, _ in task_table.as_stored(db, row).steps}
    steps = [step for step in task.steps if (step.at, step.action) not in known]
    for step in steps:
        task_table.add_step(db, row, origin.author(step.by), step.action, step.note, step.at)
    return steps


def _row_for(origin: Origin, task: records.Task) -> task_table.Row:
    """Two tasks with one id are the same if they were added at the same moment."""
    db = origin.db
    if task_table.find(db, origin.swarm_id, task.id):
        row = task_table.row_of(db, origin.swarm_id, task.id)
        added_at, *_ = task_table.as_stored(db, row).steps[0]
        if added_at == task.steps[0].at:
            return row
        task_table.renumber(db, row)
        link_table.update(db, origin.swarm_id, owes_board=True)
    task_table.add_shared(db, origin.swarm_id, task.id, origin.row(origin.author(task.creator)).id)
    return task_table.row_of(db, origin.swarm_id, task.id)


def _store_order(origin: Origin, task: records.Task) -> None:
    db = origin.db
    row = task_table.row_of(db, origin.swarm_id, task.id)
    had = task_table.as_stored(db, row).after
    for earlier_id in had.keys() - task.after.keys():
        task_table.drop_order(db, row, task_table.row_of(db, origin.swarm_id, earlier_id))
    for earlier_id, is_overtaken in task.after.items():
        if not task_table.find(db, origin.swarm_id, earlier_id):
            continue  # it has been pruned here
        earlier = task_table.row_of(db, origin.swarm_id, earlier_id)
        if earlier_id not in had and task_table.comes_after(db, earlier, row):
            raise Invalid("its tasks wait for each other")
        task_table.add_order(db, row, earlier)
        if is_overtaken:
            task_table.set_overtaken(db, row, earlier)


def _take_note(origin: Origin, note: records.Note) -> None:
    """A machine that joins sends back all that it has read, which is no news."""
    had = note_table.find(origin.db, origin.swarm_id, note.key)
    if not had or (had.version, had.text) != (note.version, note.text):
        new = Note(note.key, note.text, note.version, origin.author(note.by), moment(note.at))
        note_table.put(origin.db, origin.swarm_id, new)


def _take_vote(origin: Origin, vote: records.Vote) -> None:
    db = origin.db
    swarm_id = origin.swarm_id
    had = None
    if vote_table.find(db, swarm_id, vote.id):
        had = vote_table.as_stored(db, swarm_id, vote.id)
    if had and had.deadline != vote.deadline:
        vote_table.renumber(db, swarm_id, vote.id)
        link_table.update(db, swarm_id, owes_board=True)
        had = None
    if not had:
        opener = origin.row(origin.author(vote.opener))
        vote_table.add(
            db,
            opener,
            vote.question,
            vote.options,
            voters=[],
            quorum=vote.quorum,
            deadline=vote.deadline,
            vote_id=vote.id,
        )
    ballots = _ballots(origin, vote, had.ballots if had else None)
    vote_table.set_ballots(
        db, swarm_id, vote.id, {origin.row(name).id: ballots[name] for name in ballots}
    )
    vote_table.set_outcome(db, swarm_id, vote.id, vote.state, vote.winner)
    stored = vote_table.find(db, swarm_id, vote.id)
    assert stored
    if vote.state is not VoteState.OPEN:
        votes.record_event(db, swarm_id, stored, "swarm", "closed")
    elif not had:
        votes.record_event(db, swarm_id, stored, stored.opener, "opened")
    for name in stored.ballots:
        if had and had.ballots.get(name) is None:
            votes.record_event(db, swarm_id, stored, name, "cast")


def _ballots(
    origin: Origin, vote: records.Vote, had: dict[str, str | None] | None
) -> dict[str, str | None]:
    """In a vote that is known here, a machine casts only its own ballots, and changes none."""
    ballots = {}
    for shared_name, choice in vote.ballots.items():
        name = origin.participant(shared_name)
        is_its_own = origin.holds(name) or shared_name == f"{HUMAN}@{origin.machine}"
        ballots[name] = choice if had is None or is_its_own else None
    return ballots | {name: choice for name, choice in (had or {}).items() if choice is not None}
