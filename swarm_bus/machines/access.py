"""This machine's key, and what it shows a hub."""

from swarm_bus.links.nats.connection import Access
from swarm_bus.links.nats.frames import Signer
from swarm_bus.store import tokens
from swarm_bus.store.link_table import LinkRow
from swarm_bus.system.paths import Home


def signer(home: Home) -> Signer:
    secret, _ = tokens.own(home, "machine")
    return Signer(secret)


def to_hub(home: Home, link: LinkRow) -> Access:
    return Access(link.url, tokens.kept(home, link.token_file), link.creds, link.ca)
