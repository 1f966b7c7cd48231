"""Making a link, and ending one."""

import asyncio
import os
import re
import socket
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from swarm_bus import plugins
from swarm_bus.cluster import (
    copies,
    decider,
    decoder,
    link_table,
    machine_table,
    nats,
    outbox,
    outbox_table,
    records,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import Access
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.members import life
from swarm_bus.model import AlertKind
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    event_table,
    note_table,
    swarm_table,
    tokens,
)
from swarm_bus.system import background, config
from swarm_bus.util.limits import MAX_NAME, name_key
from swarm_bus.work import tasks

_SURVEY_PATIENCE = 15.0
_PATIENCE = 30.0  # with no progress


# Reading a hub's log before anything is linked, to find what would clash.


class Survey:
    def __init__(self) -> None:
        self.length = 0
        self.keys: dict[str, str] = {}
        """By each machine's name."""
        self.holders: dict[str, str] = {}
        """The machine of each member, by its name's key."""
        self.notes: defaultdict[str, set[int]] = defaultdict(set)
        """By each note's key, the hash of each text that it has had."""
        self._parts: defaultdict[str, list[bytes]] = defaultdict(list)
        self._heard: defaultdict[str, int] = defaultdict(int)

    async def make(self, access: Access, swarm: str) -> None:
        async with nats.connect(access, swarm) as server:
            self.length = await server.length()
            entries = await server.follow(0)
            position = 0
            while position < self.length:
                try:
                    position, sealed = await asyncio.wait_for(entries.get(), _SURVEY_PATIENCE)
                except TimeoutError:
                    raise TransportError("its log has stopped coming") from None
                with suppress(Invalid):  # the link will report it
                    self._take(nats.unseal(server.log, sealed))

    def _release(self, machine: str, but: Sequence[str] = ()) -> None:
        kept = set(map(name_key, but))
        self.holders = {
            key: holder for key, holder in self.holders.items() if holder != machine or key in kept
        }

    def _take(self, frame: nats.Frame) -> None:
        header = frame.header
        machine = header.machine
        is_genuine = self.keys.setdefault(machine, header.key) == header.key
        if not (is_genuine and header.follows(self._heard[machine])):
            return
        self._heard[machine] = header.number
        self._parts[machine][header.part :] = [frame.data]
        if not header.is_last:
            return
        match decoder.decode(b"".join(self._parts.pop(machine))):
            case records.Member(name=name):
                self.holders.setdefault(name_key(name), machine)
            case records.Departure(name=name) if self.holders.get(name_key(name)) == machine:
                del self.holders[name_key(name)]
            case records.Farewell():
                self._release(machine)
            case records.Hello(members=members):
                self._release(machine, but=members)
            case records.Board(notes=notes):
                for note in notes:
                    self.notes[name_key(note.key)].add(hash(note.text))


# Making a link.


def link(db: Database, swarm_name: str, way_in: Access, machine: str | None, *, trust: bool) -> int:
    """Link a swarm, or change how it reaches its hub. Returns its id, once it is up to date."""
    machine = None if machine is None else nats.valid_machine(machine)
    survey = Survey()
    try:
        asyncio.run(survey.make(way_in, swarm_name))
    except TransportError as error:
        raise TransportError(f"Cannot use the hub at {way_in.url}: {error}.") from None
    with db.write():
        swarm_id = swarm_table.ensure(db, swarm_name).id
        old = link_table.find(db, swarm_id)
        if old and machine not in (None, old.machine):
            raise Conflict(f'This machine is linked as "{old.machine}". Run `swarm unlink` first.')
        machine = _own_name(survey, old.machine if old else machine, nats.signer(db.home).key)
        _refuse_clashes(db, swarm_id, survey, machine, with_notes=not old)
        new = LinkRow(
            swarm_id=swarm_id,
            url=way_in.url,
            machine=machine,
            is_trusted=trust,
            token_file=tokens.keep(db.home, way_in.token),
            creds=way_in.creds,
            ca=way_in.ca,
            history_end=survey.length,
            exported=event_table.latest_id(db),
            owes_board=any(outbox_table.every_item(db, swarm_id)),
            trouble=link_table.CONNECTING,
            trouble_since=time.time(),
        )
        if old:
            link_table.redirect(db, new)
        else:
            link_table.add(db, new)
            outbox.introduce(db, new)
    if old:
        tokens.discard(db.home, old.token_file)
    background.replace(db.home, plugins.link_job(swarm_id))
    _await_readiness(db, swarm_id)
    return swarm_id


def existing_file(path: str | None) -> str | None:
    """The path as it will be stored."""
    if path is None:
        return None
    whole = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(whole):
        raise NotFound("--creds and --ca each take the path of a file, and that is none.")
    if os.path.getsize(whole) > config.MAX_FILE:
        raise Invalid(f"{path} is over the 4 MiB limit. Check that it is the right file.")
    return whole


def _own_name(survey: Survey, wanted: str | None, key: str) -> str:
    """By default the name that it had before, or else the host's."""
    if wanted:
        if survey.keys.get(wanted, key) != key:
            raise Conflict(f'Another machine is known as "{wanted}". Choose another --machine.')
        return wanted
    earlier = [name for name, its_key in survey.keys.items() if its_key == key]
    if earlier:
        return earlier[-1]
    label = re.sub(r"[^a-z0-9-]", "", socket.gethostname().partition(".")[0].lower())
    host = label.strip("-")[: MAX_NAME // 2] or "machine"
    return f"{host}-{key[:6]}" if host in (*survey.keys, "remote") else host


def _refuse_clashes(
    db: Database, swarm_id: int, survey: Survey, machine: str, *, with_notes: bool
) -> None:
    for agent in filter(outbox.is_shared, agent_table.members(db, swarm_id)):
        holder = survey.holders.get(name_key(agent.name), machine)
        if holder != machine:
            raise Conflict(
                f'"{agent.name}" is a member both here and on {holder}, so nothing was linked. '
                "Have one of them leave, or join under another name."
            )
    for listed in note_table.every(db, swarm_id) if with_notes else ():
        theirs = survey.notes.get(name_key(listed.key))
        if theirs and hash(note_table.as_stored(db, swarm_id, listed.key).text) not in theirs:
            raise Conflict(
                f'The team has another note "{listed.key}", so nothing was linked. '
                "Copy yours to another key, and delete it."
            )


def _await_readiness(db: Database, swarm_id: int) -> None:
    """Wait until the log has been read, and has all that this machine brings."""
    position = -1
    link = link_table.find(db, swarm_id)
    while link and link.position != position:
        position = link.position
        for _ in db.changes(_PATIENCE):
            link = link_table.find(db, swarm_id)
            if not link:
                break
            _require_own_name(db, link)
            unsent = outbox_table.count_after(db, swarm_id, outbox.logged(db, link))
            if not (link.trouble or link.owes_board or unsent):
                return
    trouble = link.trouble if link else "the swarm was unlinked meanwhile"
    raise TransportError(f"The link is not up yet: {trouble or 'no answer'}. See `swarm links`.")


def _require_own_name(db: Database, link: LinkRow) -> None:
    known = machine_table.find(db, link.swarm_id, link.machine)
    if known and known.key != nats.signer(db.home).key:
        forget(db, link)
        raise Conflict(f'Another machine has just linked as "{link.machine}". Run this again.')


# Ending a link. What has come from other machines stays, as this machine's own.


def unlink(db: Database, swarm_id: int, *, force: bool) -> None:
    """First get all that waits into the log, and then a farewell. `force` does without the hub."""
    decider.await_connection(db, swarm_id)
    link = link_table.find(db, swarm_id)
    if link and not (_say_farewell(db, link) or force):
        raise TransportError(
            f"The hub is away ({link.trouble or 'it does not answer'}), so it cannot be told. "
            "With --force, mail that waits for it is never sent, and the names here stay taken."
        )
    if link:
        forget(db, link)


def forget(db: Database, link: LinkRow) -> None:
    swarm_id = link.swarm_id
    with db.write():
        machines = [peer.name for peer in machine_table.others(db, swarm_id)]
        raised = [
            each
            for name in (None, *machines)
            for each in alert_table.open_concerns(db, swarm_id, name)
        ]
        theirs = [each for each in raised if each.machine or each.kind is AlertKind.LINK]
        alert_table.replace(db, swarm_id, theirs, [])
        link_table.delete(db, swarm_id)
        elsewhere = [each for each in agent_table.members(db, swarm_id) if each.binding.machine]
        life.remove_together(db, elsewhere, "unlinked")
        for owner in tasks.departed_owners(db, swarm_id):
            tasks.reopen_all(db, owner, "unlinked")
    tokens.discard(db.home, link.token_file)


def _say_farewell(db: Database, link: LinkRow) -> bool:
    """Return whether the log has it."""
    if link.trouble:
        return False
    record_id = copies.queue(db, link.swarm_id, records.Farewell())
    for _ in decider.changes_until_verdict(db, link.swarm_id):
        if outbox_table.has_won(db, record_id):
            return True
    with db.write():
        if not outbox_table.withdraw(db, record_id):  # it may yet arrive, and has to be undone
            outbox.introduce(db, link_table.find(db, link.swarm_id) or link)
    return False
