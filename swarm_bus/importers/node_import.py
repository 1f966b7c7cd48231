"""Bringing over the Node tool's swarms. Running it again adds only what is new."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator

from swarm_bus.importers import import_log, node_tool
from swarm_bus.importers.node_tool import OldMember, OldMessage, OldSwarm, key
from swarm_bus.members import life
from swarm_bus.model import Imported, Kind
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import (
    Database,
    agent_table,
    backup_files,
    delivery_table,
    event_table,
    markers,
    message_table,
    swarm_table,
)
from swarm_bus.util.limits import name_key


def run(db: Database, path: str | None) -> Imported:
    """Import the database at `path`, by default the Node tool's usual one."""
    old_swarms = node_tool.read(path)
    tally: Counter[str] = Counter()
    with backup_files.history_lock(db.home):
        present = swarm_table.every(db)
        given = {
            key(progress.origin): swarm.name
            for swarm in present
            for progress in import_log.earlier(db, swarm.id)
            if progress.origin is not None
        }
        taken = {name_key(swarm.name) for swarm in present}
        names = node_tool.assign_names((old.name for old in old_swarms), given, taken)
        for old in old_swarms:
            db.write_in_turns(_Import(db, old, names[key(old.name)], tally).steps())
    return Imported(*(tally[field] for field in Imported._fields))


class _Import:
    """One swarm's import. All that it has to look up, it looks up without the write lock."""

    def __init__(self, db: Database, old: OldSwarm, name: str, tally: Counter[str]) -> None:
        self._db = db
        self._old = old
        self._tally = tally
        self._swarm_id = self._find_or_add_swarm(name)
        self._earlier = import_log.earlier(db, self._swarm_id)
        self._names = self._member_names()
        self._uuids = [self._uuid(message) for message in old.messages]
        self._done = self._count_done()
        # An old release kept no record of its import, and its `prune` may have taken every trace.
        pruned = event_table.has_gap(db, self._swarm_id)
        self._may_repeat = pruned and not self._earlier and not self._done
        self._agents: dict[str, Agent] = {}

    def steps(self) -> Iterator[None]:
        """Do the import. Each step needs the write lock."""
        self._record(import_log.ImportProgress(origin=self._old.name, names=self._names))
        for member in self._old.members:
            self._enrol(member)
            yield
        for index in range(self._done, len(self._uuids)):
            self._add(self._old.messages[index], self._uuids[index])
            yield
        if self._uuids:
            self._record(import_log.ImportProgress(last=self._uuids[-1]))
        markers.sync(self._db)

    def _record(self, progress: import_log.ImportProgress) -> None:
        if progress not in self._earlier:
            import_log.record(self._db, self._swarm_id, progress)

    def _find_or_add_swarm(self, name: str) -> int:
        with self._db.write():
            known = swarm_table.find(self._db, name)
            if known:
                return known.id
            made = swarm_table.add_imported(self._db, name, self._old.root, self._old.description)
        self._tally["swarms"] += 1
        return made.id

    def _member_names(self) -> dict[str, str]:
        """The name here for each one that occurs there, by its old key."""
        used = [member.name for member in self._old.members]
        for message in self._old.messages:
            used.append(message.sender)
            if message.to is not None:
                used.append(message.to)
        given: dict[str, str] = {}
        for progress in self._earlier:
            given |= progress.names or {}
        return node_tool.assign_names(
            used, given, taken=agent_table.name_keys(self._db, self._swarm_id)
        )

    def _uuid(self, message: OldMessage) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self._swarm_id} {message.fingerprint}"))

    def _count_done(self) -> int:
        """How many of the messages, from the first on, have come over before."""
        recorded = {progress.last for progress in self._earlier}
        seen = recorded | message_table.uuids(self._db, self._swarm_id)
        return max((n for n, each in enumerate(self._uuids, 1) if each in seen), default=0)

    def _enrol(self, member: OldMember) -> None:
        name = self._names[key(member.name)]
        if agent_table.by_name(self._db, self._swarm_id, name):
            return
        # The old pane says nothing of what runs there now, so the member waits to be rejoined.
        binding = Binding(Mode.HEADLESS, is_imported=True)
        if member.url:
            binding = Binding(Mode.A2A, url=member.url)
        description = member.description
        if name != node_tool.legal_name(member.name):
            description = f"(was {member.name}) {description or ''}".rstrip()
        life.take_name(self._db, self._swarm_id, name, binding, description)
        self._tally["members"] += 1

    def _agent(self, old_name: str) -> Agent:
        """The row for a name in the history, which keeps any mail for its next holder."""
        name = self._names[key(old_name)]
        if name not in self._agents:
            self._agents[name] = agent_table.remember(
                self._db, self._swarm_id, name, Binding(Mode.HEADLESS)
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
        kind = Kind.BROADCAST if message.to is None else Kind.MESSAGE
        message_id = message_table.add_imported(
            self._db, sender, message.body, kind=kind, uuid=identity, created_at=message.created_at
        )
        self._tally["messages"] += 1
        exposed = message.pushed or self._may_repeat
        for name in self._recipients(message):
            agent = self._agent(name)
            # An endpoint has no inbox, and sending old mail to it now would be a surprise.
            unread = agent.binding.is_local and message.id > self._old.read_up_to.get(name, 0)
            if unread:
                self._tally["unread"] += 1
            delivery_table.add_imported(
                self._db, message_id, agent, read=not unread, exposed=exposed
            )
