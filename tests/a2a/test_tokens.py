"""What a token opens, and where it may travel. Nothing here leaves loopback."""

import json
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from swarm_bus.a2a import endpoints, server
from swarm_bus.cli import a2a
from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.model import Card
from tests.a2a.test_serve import send
from tests.support.peers import Served

ELSEWHERE = "http://agent.invalid:9900"


def token_of(served):
    said = json.loads(served.process.stdout.readline())
    return {"Authorization": f"Bearer {Path(said['token_in']).read_text().strip()}"}


def test_one_swarm_is_served_with_a_token_of_its_own(world):
    bob, eve = world.member("Bob", "shared"), world.member("Eve", "private")
    one = Served(world, "--swarm", "Shared", "--json").start()
    every = Served(world, "--json").start()
    narrow, wide = token_of(one), token_of(every)
    assert send(f"{one.url}/agents/shared/Bob/", headers=narrow).status_code == 200
    assert send(f"{one.url}/agents/private/Eve/", headers=narrow).status_code == 404
    card = httpx.get(f"{one.url}/agents/private/Eve/.well-known/agent-card.json")
    assert card.status_code == 404
    assert send(f"{every.url}/agents/private/Eve/", headers=narrow).status_code == 401
    assert send(f"{one.url}/agents/shared/Bob/", headers=wide).status_code == 401
    assert (bob.unread(), eve.unread()) == (1, 0)


@pytest.fixture
def serving(world, monkeypatch):
    """Runs `swarm serve` up to where it would listen, and returns its error."""

    def stop(*_):
        raise SwarmError("would listen")

    monkeypatch.setattr(server, "listen", stop)
    return lambda *flags: str(CliRunner().invoke(a2a.serve, flags).exception)


@pytest.mark.parametrize(
    "flags",
    [
        ["--host", "0.0.0.0"],
        ["--host", "::"],
        ["--host", ""],
        ["--host", "box.invalid"],
        ["--host", "0.0.0.0", "--public-url", "http://localhost:1"],
        ["--public-url", ELSEWHERE],
    ],
)
def test_serving_in_the_clear_needs_the_users_word(serving, flags):
    assert "--insecure" in serving(*flags)
    assert serving(*flags, "--insecure") == "would listen"


@pytest.mark.parametrize(
    "flags",
    [[], ["--host", "::1"], ["--host", "0.0.0.0", "--public-url", "https://team.invalid"]],
)
def test_loopback_and_tls_need_none(serving, flags):
    assert serving(*flags) == "would listen"


def test_an_empty_swarm_name_does_not_serve_them_all(serving):
    assert "--swarm is empty" in serving("--swarm", "")


@pytest.fixture
def calls(world, monkeypatch):
    """The addresses and tokens with which cards would have been fetched."""
    made = []

    def fetch_all(endpoints, *_):
        made.extend(endpoints)
        return [Card("Far", "", "1.0", url, (), False) for url, _ in endpoints]

    monkeypatch.setattr(endpoints, "fetch_cards", fetch_all)
    world.env["FAR_TOKEN"] = "s3cret-bearer"
    return made


def test_a_token_is_not_sent_in_the_clear(world, calls):
    bus = world.bus()
    with pytest.raises(Invalid, match="--insecure"):
        bus.discover(ELSEWHERE, token_env="FAR_TOKEN")
    with pytest.raises(Invalid, match="--insecure"):
        bus.register_a2a("Far", ELSEWHERE, token_env="FAR_TOKEN")
    assert calls == []
    assert not list(world.state.glob("tokens/*"))
    bus.register_a2a("Far", ELSEWHERE, token_env="FAR_TOKEN", insecure=True)
    assert calls[0] == (ELSEWHERE, "s3cret-bearer")


@pytest.mark.parametrize(
    ("url", "variable"),
    [(ELSEWHERE, None), ("https://agent.invalid", "FAR_TOKEN"), ("http://127.0.0.2", "FAR_TOKEN")],
)
def test_other_calls_are_made(world, calls, url, variable):
    assert world.bus().discover(url, token_env=variable).name == "Far"


def test_nor_does_a_team_file_send_one(world, calls):
    path = world.project / "swarm.toml"
    path.write_text(
        f'[[agents]]\nname = "Far"\nendpoint = "{ELSEWHERE}"\ntoken_env = "FAR_TOKEN"\n'
    )
    with pytest.raises(Invalid, match="insecure = true"):
        world.bus().plan(str(path))
    path.write_text(path.read_text() + "insecure = true\n")
    world.bus().up(str(path))
    assert calls[0] == (ELSEWHERE, "s3cret-bearer")
