"""Whether a window of Codex's has ended, also if its daemon reaches it through a proxy."""

import socket

import pytest

from swarm_bus.hosts.codex import server

# As Codex 0.177.3 words them, without the names of its types.
SENDING = "resources/read failed for `codex_tui` (swarm:probe): Transport send error: Client error"
ERRORS = {
    "no proxy, or a dead one": f"{SENDING}: error sending request for url (ORIGIN/mcp)",
    "a proxy that forwards": f"{SENDING}: unexpected server response: HTTP 502: ",
    "a proxy that refuses": "failed to get client: MCP startup failed: handshaking with MCP server",
}


@pytest.fixture
def window():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def has_lost(monkeypatch, error, origin):
    replies = {
        "mcpServer/resource/read": {"error": {"message": error.replace("ORIGIN", origin or "")}},
        "mcpServerStatus/list": {"result": {"data": [{"name": "codex_tui", "httpOrigin": origin}]}},
    }
    monkeypatch.setattr(server, "_call_daemon", lambda _, method, *__: replies[method])
    return server.has_lost_opener("folder", "thread", timeout=30)


@pytest.mark.parametrize("way", ERRORS)
def test_its_own_port_decides(monkeypatch, window, way):
    origin = f"http://127.0.0.1:{window.getsockname()[1]}"
    assert not has_lost(monkeypatch, ERRORS[way], origin)
    window.close()
    assert has_lost(monkeypatch, ERRORS[way], origin)


def test_a_window_that_has_answered_the_daemon_lives(monkeypatch, window):
    origin = f"http://127.0.0.1:{window.getsockname()[1]}"
    window.close()  # as it looks from a sandbox that has a network of its own
    assert not has_lost(monkeypatch, "resources/read", origin)


def test_a_window_whose_address_is_unknown_is_not_given_up(monkeypatch):
    assert not has_lost(monkeypatch, ERRORS["a proxy that refuses"], None)
