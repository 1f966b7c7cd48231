"""Bringing over the Node tool's swarms. Running it again adds only what is new."""

import re
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import count

from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.core.limits import MAX_NAME, name_key, valid_name
from swarm_bus.errors import Invalid
from swarm_bus.model import Imported, Kind, Stage
from swarm_bus.store import Database, agent_table, markers, swarm_table
from swarm_bus.upkeep import history_lock, import_progress, node_tool
from swarm_bus.upkeep.node_tool import OldMember, OldMessage, OldSwarm, key


def run(db: Database, path: str | None) -> Imported:
    old_swarms = node_tool.read(path)
    tally: Counter[str] = Counter()
    with history_lock.holding(db.home):
        present = swarm_table.every(db)
        given = {
            key(progress.origin): swarm.name
            for swarm in present
            for progress in import_progress.earlier(db, swarm.id)
            if progress.origin is not None
        }
        taken = {name_key(swarm.name) for swarm in present}
        names = _new_names((old.name for old in old_swarms), given, taken)
        for old in old_swarms:
            db.write_in_turns(_Import(db, old, names[key(old.name)], tally).steps())
    return Imported(*(tally[field] for field in Imported._fields))


class _Import:
    """One swarm's import. All that it has to look up, it looks up without the write lock."""

    def __init__(self, db: Database, old: OldSwarm, name: str, tally: Counter[str]) -> None:
        self._db, self._old, self._tally = db, old, tally
        self._id = self._swarm_id(name)
        self._earlier = import_progress.earlier(db, self._id)
        self._names = self._member_names()
        self._uuids = [self._uuid(message) for message in old.messages]
        self._done = self._count_done()
        # An old release kept no note of its import, and its `prune` may have taken every trace.
        pruned = db.value("SELECT 1 FROM events WHERE swarm_id = ? AND type = 'gap'", self._id)
        self._may_repeat = bool(pruned and not self._earlier and not self._done)
        self._agents: dict[str, Agent] = {}

    def steps(self) -> Iterator[None]:
        self._note(import_progress.Progress(origin=self._old.name, names=self._names))
        for member in self._old.members:
            self._enrol(member)
            yield
        for index in range(self._done, len(self._uuids)):
            self._add(self._old.messages[index], self._uuids[index])
            yield
        if self._uuids:
            self._note(import_progress.Progress(last=self._uuids[-1]))
        markers.sync(self._db)

    def _note(self, progress: import_progress.Progress) -> None:
        if progress not in self._earlier:
            import_progress.note(self._db, self._id, progress)

    def _swarm_id(self, name: str) -> int:
        with self._db.write():
            known = swarm_table.find(self._db, name)
            if known:
                return known.id
            made = swarm_table.ensure(self._db, name)
            old = self._old
            self._db.update("swarms", made.id, root=old.root, description=old.description)
        self._tally["swarms"] += 1
        return made.id

    def _member_names(self) -> dict[str, str]:
        used = [member.name for member in self._old.members]
        for message in self._old.messages:
            used += [message.sender] if message.to is None else [message.sender, message.to]
        given: dict[str, str] = {}
        for progress in self._earlier:
            given |= progress.names or {}
        rows = self._db.rows("SELECT key FROM agents WHERE swarm_id = ?", self._id)
        return _new_names(used, given, taken={name for (name,) in rows})

    def _uuid(self, message: OldMessage) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self._id} {message.fingerprint}"))

    def _count_done(self) -> int:
        """How many of the messages, from the first on, have come over before."""
        rows = self._db.rows("SELECT uuid FROM messages WHERE swarm_id = ?", self._id)
        seen = {each for (each,) in rows} | {progress.last for progress in self._earlier}
        return max((n for n, each in enumerate(self._uuids, 1) if each in seen), default=0)

    def _enrol(self, member: OldMember) -> None:
        name = self._names[key(member.name)]
        if agent_table.by_name(self._db, self._id, name):
            return
        # The old pane says nothing of what runs there now, so the member waits to be rejoined.
        binding = Binding(Mode.HEADLESS, details={"imported": "yes"})
        if member.url:
            binding = Binding(Mode.A2A, details={"url": member.url, "token_file": ""})
        description = member.description
        if name != _legal(member.name):
            description = f"(was {member.name}) {description or ''}".rstrip()
        agent_table.enrol(self._db, self._id, name, binding, description)
        self._tally["members"] += 1

    def _agent(self, old_name: str) -> Agent:
        """The row for a name in the history, which keeps any mail for its next holder."""
        name = self._names[key(old_name)]
        if name not in self._agents:
            self._agents[name] = agent_table.remember(
                self._db, self._id, name, Binding(Mode.HEADLESS)
            )
        return self._agents[name]

    def _recipients(self, message: OldMessage) -> Iterable[str]:
        """The keys of their old names."""
        if message.to is not None:
            return [key(message.to)]
        there = (
            key(member.name)
            for member in self._old.members
            if member.joined_at <= message.created_at or key(member.name) in self._old.read_up_to
        )
        return [name for name in dict.fromkeys(there) if name != key(message.sender)]

    def _add(self, message: OldMessage, identity: str) -> None:
        sender = self._agent(message.sender)
        message_id = self._db.insert(
            "messages",
            uuid=identity,
            swarm_id=self._id,
            sender=sender.name,
            sender_id=sender.id,
            kind=Kind.BROADCAST if message.to is None else Kind.MESSAGE,
            created_at=message.created_at,
            body=message.body,
        )
        self._tally["messages"] += 1
        for name in self._recipients(message):
            agent = self._agent(name)
            # An endpoint has no inbox, and sending old mail to it now would be a surprise.
            unread = agent.binding.is_local and message.id > self._old.read_up_to.get(name, 0)
            self._tally["unread"] += unread
            self._db.insert(
                "deliveries",
                message_id=message_id,
                agent_id=agent.id,
                state=Stage.QUEUED if unread else Stage.READ,
                reason="imported: waits in the inbox" if unread else None,
                quiet=True,
                exposed=message.pushed or self._may_repeat,
            )


def _new_names(old: Iterable[str], given: dict[str, str], taken: Collection[str]) -> dict[str, str]:
    """A name for each old one's key, such that no two share one. Those `given` before stand.

    A name that is valid as it is has the first claim. A later claimant gets a number, and that
    name must not be `taken` by anything here either.
    """
    names = dict(given)
    used = set(map(name_key, names.values()))
    for name in sorted(dict.fromkeys(old), key=lambda name: _legal(name) != name):
        if key(name) in names:
            continue
        new = _legal(name)
        if name_key(new) in used:
            avoided = used.union(taken)
            new = next(each for each in _numbered(new) if name_key(each) not in avoided)
        names[key(name)] = new
        used.add(name_key(new))
    return names


def _numbered(name: str) -> Iterator[str]:
    for number in count(2):
        suffix = f"-{number}"
        yield name[: MAX_NAME - len(suffix)] + suffix


def _legal(name: str) -> str:
    """The old tool allowed any name. What this one does not allow becomes a dash."""
    with suppress(Invalid):
        return valid_name(name)
    return re.sub(r"[^\w.-]+", "-", name.strip()).lstrip("-.")[:MAX_NAME] or "unnamed"
