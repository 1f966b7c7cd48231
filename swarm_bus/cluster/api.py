"""`Bus.links`: one swarm on several machines."""

from collections.abc import Callable, Sequence

from swarm_bus import plugins
from swarm_bus.cluster import (
    link_table,
    links,
    machine_table,
    outbox,
    outbox_table,
    transport,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Link, Machine, moment
from swarm_bus.store import agent_table, event_table, swarm_table, tokens
from swarm_bus.system import locks
from swarm_bus.util.limits import valid_name

_HUB = "hub"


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
        machine: str | None = None,
        trust: bool = False,
    ) -> Link:
        """Make this swarm one with those of the same name at a hub, until `unlink`.

        With `trust`, text from other machines is shown to agents as local text is.
        """
        from swarm_bus.cluster import links
        from swarm_bus.cluster.nats import Access, valid_url

        self._scope.refuse_empty_names()
        url = valid_url(url)
        token = None if token_env is None else self._from(token_env)
        way_in = Access(url, token, links.existing_file(creds), links.existing_file(ca))
        name = valid_name(self._scope.swarm_name())
        swarm_id = links.link(self._db, name, way_in, machine, trust=trust)
        return self._describe(self._row(swarm_id))

    def unlink(self, *, force: bool = False) -> Link:
        """Leave the other machines, and return the link as it was. `force` needs no hub."""
        self._scope.refuse_empty_names()
        link = self._row(self._scope.swarm().id)
        last = self._describe(link)
        links.unlink(self._db, link.swarm_id, force=force)
        return last

    def list(self) -> Sequence[Link]:
        """The links of all swarms on this machine."""
        return [self._describe(self._row(each)) for each in swarm_table.linked(self._db)]

    def run_hub(
        self, host: str, port: int, token_env: str | None, ready: Callable[[int, str], None]
    ) -> None:
        """Serve until interrupted. `ready` is told the port, and where the token is."""
        from swarm_bus.cluster import hub

        home = self._db.home
        if token_env is None:
            token, source = tokens.own(home, _HUB)
        else:
            token, source = self._from(token_env), f"${token_env}"
        with locks.holding(home.lock(_HUB)) as is_alone:
            if not is_alone:
                raise Conflict("A hub is running on this state folder already.")
            hub.run(home.folder(_HUB), host, port, token, lambda port: ready(port, source))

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
