"""Making a link."""

import asyncio
import os
import re
import socket
import time

from swarm_bus.core.limits import MAX_NAME, name_key
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.links.nats import frames
from swarm_bus.links.nats.connection import Access
from swarm_bus.machines import access, outgoing, tending, unlinking
from swarm_bus.machines.survey import Survey
from swarm_bus.sharing import hub
from swarm_bus.store import (
    Database,
    agent_table,
    board_changes,
    event_table,
    link_table,
    machine_table,
    note_table,
    outbox_table,
    swarm_table,
    tokens,
)
from swarm_bus.store.link_table import LinkRow
from swarm_bus.system import background, config

_PATIENCE = 30.0  # with no progress


def link(db: Database, swarm_name: str, way_in: Access, machine: str | None, *, trust: bool) -> int:
    """Link a swarm, or change how it reaches its hub. Returns its id, once it is up to date."""
    machine = None if machine is None else frames.valid_machine(machine)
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
        machine = _own_name(survey, old.machine if old else machine, access.signer(db.home).key)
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
            owes_board=any(board_changes.everything(db, swarm_id)),
            trouble=hub.CONNECTING,
            trouble_since=time.time(),
        )
        if old:
            link_table.redirect(db, new)
        else:
            link_table.add(db, new)
            outgoing.introduce(db, new)
    if old:
        tokens.discard(db.home, old.token_file)
    background.replace(db.home, dispatch.link_for(swarm_id))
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
    for agent in filter(outgoing.is_shared, agent_table.members(db, swarm_id)):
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
            unsent = outbox_table.count_after(db, swarm_id, tending.logged(db, link))
            if not (link.trouble or link.owes_board or unsent):
                return
    trouble = link.trouble if link else "the swarm was unlinked meanwhile"
    raise TransportError(f"The link is not up yet: {trouble or 'no answer'}. See `swarm links`.")


def _require_own_name(db: Database, link: LinkRow) -> None:
    known = machine_table.find(db, link.swarm_id, link.machine)
    if known and known.key != access.signer(db.home).key:
        unlinking.forget(db, link)
        raise Conflict(f'Another machine has just linked as "{link.machine}". Run this again.')
