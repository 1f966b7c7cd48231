"""Batches that are too large for the log, on a cluster."""

import asyncio

from swarm_bus.cluster import connection, nats
from tests.support.hubs import TOKEN, Machine, cluster


def test_an_object_that_a_cluster_denies_for_a_moment_is_still_read(world, monkeypatch):
    server, *_ = cluster(world)
    Machine(world, "laptop").link_once_ready(server).kill_link()
    large, get = b"x" * (nats.MESSAGE_BYTES + 1), nats.HubConnection.get

    async def denied_once(*_):
        monkeypatch.setattr(nats.HubConnection, "get", get)
        return b""

    async def read_back():
        async with connection.connect(connection.HubAccess(server.url, TOKEN)) as client:
            hub = nats.HubConnection(client, "default")
            await hub.open()
            end = await hub.length()
            await hub.append(hub.subjects.mail, large)
            monkeypatch.setattr(nats.HubConnection, "get", denied_once)
            return [len(entry.sealed) for entry in await anext(hub.follow(end))]

    assert len(large) in asyncio.run(read_back())
