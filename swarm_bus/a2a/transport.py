"""How the bus reaches A2A agents: the endpoints that are members, and callers of `swarm serve`.

A `send` to one of them loads this, so what talks to the network is imported only where it is used.
"""

from collections.abc import Sequence

from swarm_bus.a2a import call_table, request_table
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict
from swarm_bus.model import Kind, Message, State
from swarm_bus.model.agent import Agent
from swarm_bus.plugins import Forwarder, Transport
from swarm_bus.store import Database
from swarm_bus.util.limits import name_key


class EndpointTransport(Transport):
    """A courier calls the endpoint with each message, and follows the task that this becomes."""

    name = "a2a"

    def why_waiting(self, db: Database, agent: Agent) -> str:
        return "going to its endpoint"

    def states(self, db: Database, agents: Sequence[Agent]) -> list[State]:
        from swarm_bus.a2a import endpoints

        return endpoints.states(db, agents)

    def forwarder(self, db: Database, agent: Agent) -> Forwarder:
        from swarm_bus.a2a.outbound import EndpointForwarder

        return EndpointForwarder(db, agent)

    def awaits_answers(self, db: Database, agent: Agent) -> bool:
        return call_table.any_followed(db, agent)

    def on_leave(self, db: Database, agent: Agent, why: str) -> None:
        """Tell those who still await an answer that none will come."""
        text = f"{agent.name} is no longer a member ({why}), so no answer will come."
        for message_id in call_table.abandon_all(db, agent):
            sender = mailbox.sender_of(db, message_id)
            if sender:
                mailbox.add(db, None, [sender], text, kind=Kind.NOTICE, reply_to=message_id)


class CallerTransport(Transport):
    """A caller is never called back. It collects the one reply that ends its task."""

    name = "a2a"

    def why_waiting(self, db: Database, agent: Agent) -> str:
        return "kept for the caller to collect"

    def on_reply(self, db: Database, author: Agent, original: Message, reply_id: int) -> None:
        addressee = original.deliveries[0].to
        if name_key(addressee) != name_key(author.name):
            raise Conflict(f"#{original.id} is {addressee}'s to answer. Tell them.")
        was_open = request_table.complete(db, original.id, reply_id)
        if not was_open:
            raise Conflict(
                f"The caller's task for #{original.id} has ended, and takes no more replies. "
                "To write to it unasked, make it a member with `swarm register-a2a`."
            )
