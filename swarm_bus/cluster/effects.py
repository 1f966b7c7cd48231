"""What each record does to this machine's rows. The caller holds the write lock.

Every machine applies the same records in the same order, its own among them, and so comes to the
same verdicts. No record names a path or a program, or is taken for the user's word.
"""

import binascii
import json
import time
from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swarm_bus.cluster import copies, machine_table, marks, records
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.machine_table import Holder
from swarm_bus.cluster.team import LinkedTeam, row_for
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.members import life
from swarm_bus.model import AlertKind, Kind, Stage, changes
from swarm_bus.model.agent import HUMAN, Agent, Binding, Mode, Profile, names_human
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    attachments,
    channel_table,
    delivery_table,
    message_table,
    team_table,
)
from swarm_bus.store.message_table import PassingMail
from swarm_bus.system import log
from swarm_bus.terminals import labels
from swarm_bus.util import limits
from swarm_bus.util.limits import name_key
from swarm_bus.work import rule


class Known:
    """What has been looked up for mail, and the mail that is yet to be stored."""

    def __init__(self) -> None:
        self.rows: dict[str, Agent] = {}
        self.holds: dict[tuple[str, str], bool] = {}
        self.passing: dict[str, PassingMail] = {}
        """By uuid. Most mail is between other machines, and is stored many at a time."""

    def forget(self) -> None:
        self.rows.clear()
        self.holds.clear()

    def forget_members_here(self) -> None:
        """Between transactions any command may change those, and only the log changes the rest."""
        self.rows = {name: row for name, row in self.rows.items() if _is_elsewhere(row)}

    def store(self, db: Database) -> None:
        if self.passing:
            mailbox.add_passing(db, list(self.passing.values()))
            self.passing.clear()


class Origin(NamedTuple):
    """Where a record is from, and whom its names mean here."""

    db: Database
    link: LinkRow
    machine: str
    is_history: bool
    """The record was in the log before this machine joined."""
    is_unseen: bool
    """What it says of members is not to be shown, since a snapshot will have the last word."""
    known: Known

    @property
    def swarm_id(self) -> int:
        return self.link.swarm_id

    @property
    def is_here(self) -> bool:
        return self.machine == self.link.machine

    def holds(self, name: str) -> bool:
        key = self.machine, name
        if key not in self.known.holds:
            self.known.holds[key] = machine_table.holds(self.db, self.swarm_id, *key)
        return self.known.holds[key]

    def row(self, name: str) -> Agent:
        """The row for a name as this machine spells it. One that has to be made is no member's."""
        if name not in self.known.rows:
            self.known.rows[name] = row_for(self.db, self.swarm_id, name)
        return self.known.rows[name]

    def speaker(self, name: str) -> str:
        """A machine speaks only for its own members. Any other sender shows as NAME@MACHINE."""
        return name if self.is_here or self.holds(name) else f"{name}@{self.machine}"


def apply(origin: Origin, record: object) -> None:
    """For the records that are about members or mail. One that fails leaves nothing."""
    if isinstance(record, records.Mail) and _put_aside(origin, record):
        return
    origin.known.store(origin.db)
    is_reusable = False
    try:
        with origin.db.attempt():
            match record:
                case records.Mail():
                    _take_mail(origin, record)
                case records.Receipt():
                    _take_receipt(origin, record)
                case records.Hello():
                    _take_hello(origin, record)
                case records.Farewell():
                    _take_farewell(origin)
                case records.Member():
                    _take_claim(origin, record)
                case records.Departure():
                    _take_departure(origin, record.name)
        is_reusable = isinstance(record, records.Mail | records.Receipt)
    finally:
        if not is_reusable:
            origin.known.forget()


def judge(origin: Origin, record: records.Change, *, is_own: bool) -> str:
    """Apply a change or refuse it, and return the verdict as JSON. Only its own outbox tells."""
    db = origin.db
    change = changes.decode(record.text)
    assert change
    is_news = is_own if origin.is_here else not origin.is_history
    team = LinkedTeam(
        db, origin.swarm_id, here=origin.link.machine, sender=origin.machine, is_news=is_news
    )
    try:
        with db.attempt():
            verdict = rule.apply(team, change)
    except (Conflict, NotFound, Invalid) as refusal:
        return json.dumps({"refusal": type(refusal).__name__, "text": str(refusal)})
    if not origin.is_here:
        marks.note_change(db, origin.link, change.what, verdict.number)
    return json.dumps(verdict._asdict())


# Every machine stores all mail, so that the history is whole and unread mail follows a name.


def _put_aside(origin: Origin, mail: records.Mail) -> bool:
    """Keep plain mail between members elsewhere for `Known.store`, and say whether it is that."""
    is_plain = not (mail.files or mail.channel or mail.reply_to)
    if not (is_plain and mail.sender and origin.holds(mail.sender)):
        return False
    sender = origin.row(mail.sender)
    readers = {origin.row(name).id: is_quiet for name, is_quiet in mail.readers.items()}
    rows = [sender, *map(origin.row, mail.readers)]
    if not all(map(_is_elsewhere, rows)):
        return False
    passing = origin.known.passing
    if not (mail.uuid in passing or message_table.has_had(origin.db, origin.swarm_id, mail.uuid)):
        passing[mail.uuid] = PassingMail(
            mail.uuid,
            origin.machine,
            sender,
            {row.id: (readers[row.id], f"going to {row.binding.machine}") for row in rows[1:]},
            mail.body,
            mail.kind,
            mail.is_outside_text or not origin.link.is_trusted,
            mail.at if origin.is_history else time.time(),
        )
    return True


def _is_elsewhere(row: Agent) -> bool:
    return bool(row.binding.machine) and not row.left_at


def _take_mail(origin: Origin, mail: records.Mail) -> None:
    db = origin.db
    if message_table.has_had(db, origin.swarm_id, mail.uuid):
        return
    sender = origin.row(origin.speaker(mail.sender)) if mail.sender else None
    channel = mail.channel and channel_table.ensure(db, origin.swarm_id, mail.channel)
    readers = list(map(origin.row, mail.readers))
    quiet = {origin.row(name).id for name, is_quiet in mail.readers.items() if is_quiet}
    if channel:  # no other machine knows what the person here subscribes to
        subscribers = channel_table.subscribers(db, origin.swarm_id, channel)
        if HUMAN in subscribers.values() and origin.row(HUMAN) not in readers:
            readers.insert(0, origin.row(HUMAN))
            quiet.add(readers[0].id)
    if not (sender or readers):
        raise Invalid("its message has neither a sender nor a reader")
    reply_to = (
        message_table.shared_id(db, origin.swarm_id, mail.reply_to) if mail.reply_to else None
    )
    may_quote_others = mail.kind is Kind.NOTICE and not mail.from_user
    is_believed = origin.link.is_trusted or (origin.is_here and not may_quote_others)
    with attachments.drafted(db.home, _files_of(mail)) as drafts:
        message_id = mailbox.add(
            db,
            sender,
            readers,
            mail.body,
            kind=mail.kind,
            reply_to=reply_to,
            remote=mail.is_outside_text or not is_believed,
            from_user=mail.from_user and origin.is_here,
            channel=channel,
            quiet_for=quiet,
        )
        mailbox.attach(db, message_id, drafts)
    at = mail.at if origin.is_history else None
    message_table.mark_shared(db, message_id, origin.machine, mail.uuid, at)
    if origin.is_history:
        _spare_the_person(origin, message_id, readers)


def _take_receipt(origin: Origin, receipt: records.Receipt) -> None:
    db = origin.db
    message_id = message_table.shared_id(db, origin.swarm_id, receipt.uuid)
    if message_id and (origin.holds(receipt.reader) or _is_of_leaver(origin, receipt)):
        reader = origin.row(receipt.reader)
        delivery_table.advance(
            db, reader, [message_id], receipt.stage, receipt.reason, exposed=False
        )


def _is_of_leaver(origin: Origin, receipt: records.Receipt) -> bool:
    """Any machine may say that a free name has read, since it could take that name and read."""
    name = receipt.reader
    if receipt.stage is not Stage.READ or names_human(name) or "@" in name:
        return False
    return not machine_table.holder_of(origin.db, origin.swarm_id, name)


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


def _take_claim(origin: Origin, member: records.Member) -> None:
    """A member here keeps a contested name until its own claim has come back, and has lost."""
    db = origin.db
    holder = machine_table.holder_of(db, origin.swarm_id, member.name)
    if not holder or holder.machine == origin.machine or _is_hearsay(origin, holder.machine):
        claim = Holder(origin.machine, records.encode(member))
        machine_table.hold(db, origin.swarm_id, member.name, claim)
    if not origin.is_unseen:
        _show(db, origin.link, member.name, gives_way=origin.is_here and not origin.is_history)


def _take_departure(origin: Origin, name: str) -> None:
    if machine_table.holds(origin.db, origin.swarm_id, origin.machine, name):
        machine_table.release(origin.db, origin.swarm_id, name)
        if not origin.is_unseen:
            _show(origin.db, origin.link, name, gives_way=False)


def _take_hello(origin: Origin, hello: records.Hello) -> None:
    held = machine_table.held_by(origin.db, origin.swarm_id, origin.machine)
    for name in sorted(set(held) - set(map(name_key, hello.members))):
        _take_departure(origin, name)
    machine_table.set_left(origin.db, origin.swarm_id, origin.machine, False)


def _take_farewell(origin: Origin) -> None:
    db = origin.db
    _take_hello(origin, records.Hello())
    machine_table.set_left(db, origin.swarm_id, origin.machine, True)
    team_table.drop_limits(db, origin.swarm_id, origin.machine)
    for alert in alert_table.open_concerns(db, origin.swarm_id, origin.machine):
        alert_table.clear(db, origin.swarm_id, alert.kind, alert.cause)


def take_hearsay(origin: Origin, machines: Iterable[records.Machine]) -> None:
    """What one machine says of others that the log has yet to hear from."""
    db = origin.db
    for machine in machines:
        peer = machine_table.pin(db, origin.swarm_id, machine.name, machine.key)
        if peer.heard or peer.has_left or peer.key != machine.key:
            continue
        absent = origin._replace(machine=machine.name)
        if machine.has_left:
            _take_farewell(absent)
        for member in machine.members:
            if not machine_table.holder_of(db, origin.swarm_id, member.name):
                _take_claim(absent, member)


def _is_hearsay(origin: Origin, machine: str) -> bool:
    peer = machine_table.find(origin.db, origin.swarm_id, machine)
    return not (peer and peer.heard)


def take_machines(db: Database, link: LinkRow, machines: Iterable[records.Machine]) -> None:
    """Replace what is known of who holds which name. A key that is pinned stays."""
    swarm_id = link.swarm_id
    names = [each.name for each in agent_table.members(db, swarm_id) if each.binding.machine]
    machine_table.release_all(db, swarm_id)
    for machine in machines:
        machine_table.pin(db, swarm_id, machine.name, machine.key)
        machine_table.note_batch(db, swarm_id, machine.name, heard=machine.heard, stamp=0)
        machine_table.set_left(db, swarm_id, machine.name, machine.has_left)
        for member in machine.members:
            claim = Holder(machine.name, records.encode(member))
            machine_table.hold(db, swarm_id, member.name, claim)
            names.append(member.name)
    for name in dict.fromkeys(names):
        _show(db, link, name, gives_way=True)


def _show(db: Database, link: LinkRow, name: str, *, gives_way: bool) -> None:
    """Make the row for a name say where the log has it. A member here may have to give way."""
    holder = machine_table.holder_of(db, link.swarm_id, name)
    agent = agent_table.by_name(db, link.swarm_id, name)
    member = agent if agent and not agent.left_at else None
    if not holder or holder.machine == link.machine:
        if member and member.binding.machine:
            life.remove(db, member, "left")
        return
    if member and not member.binding.machine:
        if not gives_way:
            return
        log.write(db.home, f"link: {holder.machine} was first to take the name {name}")
        labels.remove(member)
    _stand_in(db, link.swarm_id, holder.machine, copies.member_in(holder.record))


def _stand_in(db: Database, swarm_id: int, machine: str, member: records.Member) -> None:
    binding = Binding(Mode.LINKED, machine=machine, is_endpoint_elsewhere=member.is_endpoint)
    agent = agent_table.by_name(db, swarm_id, member.name)
    is_known = agent and (agent.binding, agent.description) == (binding, member.description)
    if not agent or agent.left_at or not is_known:
        agent = life.take_name(db, swarm_id, member.name, binding, member.description)
        reason = "not shared: kept until this name is on this machine again"
        delivery_table.set_aside_unshared(db, agent, reason)
    agent_table.save_profile(db, agent, Profile(tuple(member.skills), member.capacity, member.mode))
    channel_table.set_subscriptions(db, agent, member.channels)
