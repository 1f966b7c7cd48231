"""`Bus.links`: making a link, ending one, and saying how each stands."""

import os
import re
import socket
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from swarm_bus import plugins
from swarm_bus.cluster import (
    copies,
    decider,
    link_table,
    machine_table,
    outbox,
    outbox_table,
    records,
    transport,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life
from swarm_bus.model import AlertKind, Link, Machine, moment
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    event_table,
    mark_table,
    message_table,
    note_table,
    swarm_table,
    team_table,
    tokens,
)
from swarm_bus.system import background, config, locks
from swarm_bus.util.limits import MAX_NAME, name_key, valid_name
from swarm_bus.work import tasks

if TYPE_CHECKING:
    from swarm_bus.cluster.connection import HubAccess
    from swarm_bus.cluster.snapshots import Survey

_HUB = "hub"
_PATIENCE = 30.0  # with no progress


class Links:
    """`link` needs the extra `nats`, and `run_hub` the program `nats-server`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def link(
        self,
        url: str,
        *,
        token_env: str | None = None,
        creds: str | None = None,
        ca: str | None = None,
        pin: str | None = None,
        insecure: bool = False,
        machine: str | None = None,
        trust: bool = False,
    ) -> Link:
        """Make this swarm one with those of the same name at a hub, until `unlink`.

        `pin` is the fingerprint of the one certificate to trust. A token or credentials go to
        another machine without TLS only with `insecure`.
        With `trust`, text from other machines is shown to agents as local text is.
        """
        from swarm_bus.cluster.connection import HubAccess, valid_pin, valid_url

        self._scope.refuse_empty_names()
        url = valid_url(url)
        token = None if token_env is None else self._from(token_env)
        if pin is not None and ca is not None:
            raise Invalid("--pin and --ca each say which certificate to trust. Give only one.")
        pin = None if pin is None else valid_pin(pin)
        access = HubAccess(url, token, _existing_file(creds), _existing_file(ca), pin, insecure)
        name = valid_name(self._scope.swarm_name())
        swarm_id = _link(self._db, name, access, machine, trust=trust)
        return self._describe(self._row(swarm_id))

    def unlink(self, *, force: bool = False) -> Link:
        """Leave the other machines, and return the link as it was. `force` needs no hub."""
        self._scope.refuse_empty_names()
        link = self._row(self._scope.swarm().id)
        last = self._describe(link)
        _unlink(self._db, link.swarm_id, force=force)
        return last

    def list(self) -> Sequence[Link]:
        """The links of all swarms on this machine."""
        return [self._describe(self._row(each)) for each in swarm_table.linked(self._db)]

    def run_hub(
        self, host: str, port: int, token_env: str | None, ready: Callable[[int, str], None]
    ) -> None:
        """Serve until interrupted. `ready` is told the port, and where the token is.

        Unless `host` is a loopback address, it speaks only TLS: see `hub_pin`.
        """
        from swarm_bus.cluster import hub

        home = self._db.home
        if token_env is None:
            token, source = tokens.own(home, _HUB)
        else:
            token, source = self._from(token_env), f"${token_env}"
        with locks.holding(home.lock(_HUB)) as is_alone:
            if not is_alone:
                raise Conflict("A hub is running on this state folder already.")
            hub.run(home, host, port, token, lambda port: ready(port, source))

    def hub_pin(self) -> str:
        """The fingerprint of the certificate that `run_hub` shows to other machines."""
        from swarm_bus.cluster import hub

        return hub.fingerprint(self._db.home)

    def _from(self, variable: str) -> str:
        return tokens.from_variable(self._scope.caller.env, variable)

    def _row(self, swarm_id: int) -> LinkRow:
        link = link_table.find(self._db, swarm_id)
        if not link:
            name = swarm_table.name_of(self._db, swarm_id)
            raise NotFound(f'Swarm "{name}" is not linked. `swarm links` lists those that are.')
        return link

    def _describe(self, link: LinkRow) -> Link:
        db = self._db
        is_running = locks.is_held(plugins.link_job(link.swarm_id).lock(db.home))
        trouble = link.trouble if is_running else link_table.CONNECTING
        own = machine_table.find(db, link.swarm_id, link.machine)
        members = agent_table.members(db, link.swarm_id)
        machines = [
            Machine(
                name=peer.name,
                key=peer.key,
                present=not trouble and transport.is_present(peer),
                last_seen=moment(peer.seen_at),
                members=tuple(each.name for each in members if each.binding.machine == peer.name),
                behind=bool(peer.is_behind),
            )
            for peer in machine_table.others(db, link.swarm_id)
        ]
        unexported = event_table.count_messages_after(db, link.swarm_id, link.exported)
        return Link(
            swarm=swarm_table.name_of(db, link.swarm_id) or "",
            url=link.url,
            machine=link.machine,
            key=own.key if own else "",
            trust=bool(link.is_trusted),
            connected=not trouble,
            trouble=trouble,
            unsent=unexported
            + outbox_table.count_after(db, link.swarm_id, outbox.logged(db, link)),
            unconfirmed=outbox_table.count_after(db, link.swarm_id, outbox.confirmed(db, link)),
            dropped=link.dropped,
            machines=tuple(machines),
        )


# Making a link. Only this needs the extra `nats`, which is why that is imported late.


def _link(
    db: Database, swarm_name: str, access: "HubAccess", machine: str | None, *, trust: bool
) -> int:
    """Link a swarm, or change how it reaches its hub. Returns its id, once it is up to date."""
    from swarm_bus.cluster import nats, snapshots

    machine = None if machine is None else nats.valid_machine(machine)
    try:
        survey = snapshots.survey(access, swarm_name, {})
    except TransportError as error:
        raise TransportError(f"Cannot use the hub at {access.url}: {error}.") from None
    key = nats.signer(db.home).key
    known = {each.name: each for each in survey.snapshot.machines}
    is_new = all(each.key != key for each in known.values())
    notes = _notes_in(survey) if is_new else {}
    with db.write():
        swarm_id = swarm_table.ensure(db, swarm_name).id
        old = link_table.find(db, swarm_id)
        if old and machine not in (None, old.machine):
            raise Conflict(f'This machine is linked as "{old.machine}". Run `swarm unlink` first.')
        last_url, last_name = link_table.past(db, swarm_id)
        keys = {name: each.key for name, each in known.items()}
        machine = _own_name(keys, old.machine if old else machine, last_name, key)
        _refuse_clashes(db, swarm_id, survey, machine, {} if old else notes)
        new = LinkRow(
            swarm_id=swarm_id,
            url=access.url,
            machine=machine,
            is_trusted=trust,
            token_file=tokens.keep(db.home, access.token),
            creds=access.creds,
            ca=access.ca,
            pin=access.pin,
            is_insecure=access.is_insecure,
            history_end=survey.snapshot.position,
            exported=event_table.latest_id(db),
            owes_board=True,
            has_their_text=bool(mark_table.every(db, swarm_id)),
            log=survey.log,
            numbered=known[machine].heard if machine in known else 0,
            made_at=time.time(),
            placed_at=time.time(),
            trouble=link_table.CONNECTING,
            trouble_since=time.time(),
        )
        if old:
            link_table.redirect(db, new)
        else:
            link_table.add(db, new)
            if is_new and last_url != access.url:  # another team, which gets no earlier mail
                message_table.take_owed(db, swarm_id)
            outbox.pay_debts(db, new)
    if old:
        tokens.discard(db.home, old.token_file)
    background.replace(db.home, plugins.link_job(swarm_id))
    _await_readiness(db, swarm_id, key)
    return swarm_id


def _existing_file(path: str | None) -> str | None:
    """The path as it will be stored."""
    if path is None:
        return None
    whole = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(whole):
        raise NotFound("--creds and --ca each take the path of a file, and that is none.")
    if os.path.getsize(whole) > config.MAX_FILE:
        raise Invalid(f"{path} is over the 4 MiB limit. Check that it is the right file.")
    return whole


def _own_name(keys: dict[str, str], wanted: str | None, last: str | None, key: str) -> str:
    """By default the name that it had before, or else the host's. A copy has the same key."""
    if wanted:
        if keys.get(wanted, key) != key:
            raise Conflict(f'Another machine is known as "{wanted}". Choose another --machine.')
        return wanted
    earlier = [name for name, its_key in keys.items() if its_key == key]
    if last and last in earlier:
        return last
    if len(earlier) > 1:
        names = " and ".join(f'"{name}"' for name in earlier)
        raise Conflict(f"This machine, or a copy, has linked as {names}. Choose with --machine.")
    if earlier:
        return earlier[0]
    label = re.sub(r"[^a-z0-9-]", "", socket.gethostname().partition(".")[0].lower())
    host = label.strip("-")[: MAX_NAME // 2] or "machine"
    return f"{host}-{key[:6]}" if host in (*keys, "remote") else host


def _notes_in(survey: "Survey") -> dict[str, set[str | None]]:
    """By each note's key, the texts that it has had."""
    from swarm_bus.cluster import board

    notes = board.decode(survey.snapshot.board.encode()).notes
    return {name_key(key): {each.text for each in versions} for key, versions in notes.items()}


def _refuse_clashes(
    db: Database, swarm_id: int, survey: "Survey", machine: str, notes: dict[str, set[str | None]]
) -> None:
    machines = survey.snapshot.machines
    holders = {name_key(each.name): peer.name for peer in machines for each in peer.members}
    for agent in filter(outbox.is_shared, agent_table.members(db, swarm_id)):
        holder = holders.get(name_key(agent.name), machine)
        if holder != machine:
            raise Conflict(
                f'"{agent.name}" is a member both here and on {holder}, so nothing was linked. '
                "Have one of them leave, or join under another name."
            )
    for listed in note_table.every(db, swarm_id) if notes else ():
        theirs = notes.get(name_key(listed.key))
        if theirs and note_table.as_stored(db, swarm_id, listed.key).text not in theirs:
            raise Conflict(
                f'The team has another note "{listed.key}", so nothing was linked. '
                "Copy yours to another key, and delete it."
            )


def _await_readiness(db: Database, swarm_id: int, key: str) -> None:
    """Wait until the log has been read, and has all that this machine brings."""
    position = -1
    link = link_table.find(db, swarm_id)
    while link and link.position != position:
        position = link.position
        for _ in db.changes(_PATIENCE):
            link = link_table.find(db, swarm_id)
            if not link:
                break
            _require_own_name(db, link, key)
            if link_table.is_own_fault(link.trouble):
                raise TransportError(f"Nothing is shared, because {link.trouble}.")
            unsent = outbox_table.count_after(db, swarm_id, outbox.logged(db, link))
            if not (link.trouble or link.owes_board or unsent):
                return
    trouble = link.trouble if link else "the swarm was unlinked meanwhile"
    raise TransportError(f"The link is not up yet: {trouble or 'no answer'}. See `swarm links`.")


def _require_own_name(db: Database, link: LinkRow, key: str) -> None:
    known = machine_table.find(db, link.swarm_id, link.machine)
    if known and known.key != key:
        _forget(db, link)
        raise Conflict(f'Another machine has just linked as "{link.machine}". Run this again.')


# Ending a link. What has come from other machines stays, as this machine's own.


def _unlink(db: Database, swarm_id: int, *, force: bool) -> None:
    """First get all that waits into the log, and then a farewell. `force` does without the hub."""
    decider.await_connection(db, swarm_id)
    link = link_table.find(db, swarm_id)
    if link and not (_say_farewell(db, link) or force):
        raise TransportError(
            f"The hub is away ({link.trouble or 'it does not answer'}), so it cannot be told. "
            "With --force, mail waits and the names here stay taken, until you link again."
        )
    if link:
        _forget(db, link)


def _forget(db: Database, link: LinkRow) -> None:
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
        outbox.keep_debts(db, swarm_id)
        link_table.delete(db, swarm_id)
        team_table.drop_limits(db, swarm_id, None)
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
        if outbox_table.verdict_on(db, record_id):
            return True
    with db.write():
        if not outbox_table.withdraw(db, record_id):  # it may yet arrive, and has to be undone
            outbox.introduce(db, link_table.find(db, link.swarm_id) or link)
    return False
