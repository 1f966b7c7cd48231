"""What a command waits for the hub to decide: a change to the board, or who has a name.

The board is a swarm's tasks, notes and votes. A change to it goes into the log, where every machine
judges it by one rule, and the command waits for this machine's verdict.

A member joins at once, and the log then says whether it keeps its name.
"""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from swarm_bus import plugins
from swarm_bus.cluster import link_table, machine_table, outbox_table
from swarm_bus.cluster.link_table import CATCHING_UP, CONNECTING, LinkRow
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError, WaitTimeout, how_to_add
from swarm_bus.model.agent import Agent, names_human
from swarm_bus.plugins import Decider
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.system import background
from swarm_bus.util.limits import MAX_LINKED_BYTES

if TYPE_CHECKING:
    from swarm_bus.model import Check
    from swarm_bus.model.changes import Change, Verdict

_VERDICT_WAIT = 20.0  # a cluster takes about 8 s to replace its leader
_CONNECTION_WAIT = 10.0
_BETWEEN_REVIVALS = 1.0
_POLL = 0.003
_REFUSALS = {each.__name__: each for each in (Conflict, Invalid, NotFound)}


class HubDecider(Decider):
    """The swarm may be unlinked at any moment, so each step looks its link up afresh."""

    def decide(self, make: "Callable[[], Change]") -> "Verdict":
        db = self.db
        await_connection(db, self.swarm_id)
        with db.write():
            link = self._link()
            if not link:
                return self._apply(make())
            if link.trouble:
                raise _hub_is_away(link.trouble)
            record_id = self._queue(make())
        return _await_verdict(db, self.swarm_id, record_id)

    def propose(self, change: "Change") -> "Verdict | None":
        link = self._link()
        if not link:
            return super().propose(change)
        if not link.trouble:
            self._queue(change)
        return None

    def _queue(self, change: "Change") -> int:
        from swarm_bus.cluster import copies, records
        from swarm_bus.model import changes

        return copies.queue(self.db, self.swarm_id, records.Change(changes.encode(change)))

    def before_name(self, name: str | None) -> None:
        if not name or self._lacks(name):
            await_connection(self.db, self.swarm_id)

    def require_name(self, name: str) -> None:
        """With the hub away, only a name that this machine has already can be taken."""
        link = self._link()
        if link and link.trouble and not names_human(name) and self._lacks(name):
            raise _hub_is_away(link.trouble)

    def await_name(self, agent: Agent) -> Agent:
        """If no verdict comes, the member stays for now."""
        if names_human(agent.name):
            return agent
        for _ in changes_until_verdict(self.db, self.swarm_id):
            holder = agent_table.reload(self.db, agent.id)
            if holder.binding.machine and not holder.left_at:
                return holder
            if not self._lacks(agent.name):
                break
        return agent

    def require_room(self, file_bytes: int) -> None:
        if file_bytes > MAX_LINKED_BYTES:
            raise Invalid("In a linked swarm, one message's files may total 50 MiB. Send several.")

    def machine(self) -> str | None:
        link = self._link()
        return link.machine if link else None

    def has_untrusted_text(self) -> bool:
        link = self._link()
        return bool(link and link.has_their_text and not link.is_trusted)

    def checks(self) -> "list[Check]":
        from importlib.util import find_spec

        from swarm_bus.model import Check, Health

        link = self._link()
        if not link:
            return []
        where = f'swarm "{swarm_table.name_of(self.db, link.swarm_id)}" at {link.url}'
        if not all(map(find_spec, ("nats", "nacl"))):
            fix = how_to_add("nats")
            return [Check("link", Health.FAIL, f"{where}: the extra `nats` is missing.", fix)]
        if link_table.is_own_fault(link.trouble):
            return [Check("link", Health.FAIL, f"{where}: not connected.", f"{link.trouble}.")]
        if link.trouble == link_table.FULL:
            return [Check("link", Health.FAIL, f"{where}: the hub is full.", link_table.FULL_STEP)]
        if link.trouble:
            fix = "Start the hub. If its address or token has changed, run `swarm link` again."
            return [Check("link", Health.WARN, f"{where}: not connected ({link.trouble}).", fix)]
        return [Check("link", Health.OK, f'{where}, as "{link.machine}"', None)]

    def _link(self) -> LinkRow | None:
        return link_table.find(self.db, self.swarm_id)

    def _lacks(self, name: str) -> bool:
        """Whether there is a log, and it has not given this machine the name."""
        link = self._link()
        return bool(link and not machine_table.holds(self.db, self.swarm_id, link.machine, name))


def await_connection(db: Database, swarm_id: int) -> None:
    """Give a link that is starting the time to connect."""
    _revive(db, swarm_id)
    for _ in db.changes(_CONNECTION_WAIT):
        link = link_table.find(db, swarm_id)
        if not link or link.trouble not in (CONNECTING, CATCHING_UP):
            return


def changes_until_verdict(db: Database, swarm_id: int) -> Iterator[None]:
    """Like `Database.changes`, for as long as a verdict may take. A link that dies is revived."""
    for _ in range(int(_VERDICT_WAIT / _BETWEEN_REVIVALS)):
        yield from db.changes(_BETWEEN_REVIVALS, _POLL)
        _revive(db, swarm_id)


def _revive(db: Database, swarm_id: int) -> None:
    if link_table.find(db, swarm_id):
        background.ensure(db.home, plugins.link_job(swarm_id))


def _await_verdict(db: Database, swarm_id: int, record_id: int) -> "Verdict":
    from swarm_bus.model.changes import Verdict

    for _ in changes_until_verdict(db, swarm_id):
        match json.loads(outbox_table.verdict_on(db, record_id) or "null"):
            case {"refusal": kind, "text": text}:
                raise _REFUSALS.get(kind, Conflict)(text)
            case {"number": number, "told": told}:
                return Verdict(number, tuple(told))
            case {}:
                raise WaitTimeout(
                    "The link began anew before it could confirm that. It may have taken effect, "
                    "so look before you repeat it."
                )
    if outbox_table.withdraw(db, record_id):
        raise _hub_is_away(None)
    raise WaitTimeout(
        "The hub went away before it confirmed that. It may yet take effect when the hub is back, "
        "so look before you repeat it."
    )


def _hub_is_away(trouble: str | None) -> TransportError:
    if link_table.is_own_fault(trouble):
        return TransportError(f"Nothing was changed, because {trouble}.")
    return TransportError(
        f"That needs the hub, which is away ({trouble or 'it does not answer'}). "
        "Nothing was changed. Try again later; `swarm links` shows when it is back."
    )
