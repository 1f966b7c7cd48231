"""Reading a hub's log before anything is linked, to find what would clash."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from swarm_bus.core.limits import name_key
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.links.nats import connection, frames
from swarm_bus.links.nats.connection import Access
from swarm_bus.machines import decoding
from swarm_bus.sharing import records

_PATIENCE = 15.0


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
        async with connection.connect(access, swarm) as server:
            self.length = await server.length()
            entries = await server.follow(0)
            position = 0
            while position < self.length:
                try:
                    position, sealed = await asyncio.wait_for(entries.get(), _PATIENCE)
                except TimeoutError:
                    raise TransportError("its log has stopped coming") from None
                with suppress(Invalid):  # the link will report it
                    self._take(frames.unseal(server.log, sealed))

    def _release(self, machine: str, but: Sequence[str] = ()) -> None:
        kept = set(map(name_key, but))
        self.holders = {
            key: holder for key, holder in self.holders.items() if holder != machine or key in kept
        }

    def _take(self, frame: frames.Frame) -> None:
        header = frame.header
        machine = header.machine
        is_genuine = self.keys.setdefault(machine, header.key) == header.key
        if not (is_genuine and header.follows(self._heard[machine])):
            return
        self._heard[machine] = header.number
        self._parts[machine][header.part :] = [frame.data]
        if not header.is_last:
            return
        match decoding.decode(b"".join(self._parts.pop(machine))):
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
