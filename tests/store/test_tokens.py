"""Tokens: what is said of their variables, and what happens to the files beside theirs."""

import json
import os

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.store import tokens
from tests.support.peers import Served
from tests.support.ports import free_port
from tests.support.released import Sample

TOKEN = "s3cret-bearer"


def complaint(variable, **env):
    with pytest.raises(Invalid) as error:
        tokens.from_variable(env, variable)
    return str(error.value)


@pytest.mark.parametrize("name", ["T", "HERMES_TOKEN", "A2A_TOKEN_2", "$B_TOKEN"])
def test_an_unset_variable_is_named(name):
    assert f"variable {name} is not set" in complaint(name)


@pytest.mark.parametrize(
    "token",
    [TOKEN, "ghp_abcDEF", "hunter", "HUNTER2", "QWERTYUIOPASDFGH", "SK_4F9A2C7E", "DEAD-BEEF"],
)
def test_what_may_be_the_token_is_not_echoed(token):
    assert token not in complaint(token)


def test_a_token_that_reads_as_a_name_is_known_by_its_variable():
    assert "OPEN_SESAME" not in complaint("OPEN_SESAME", B_TOKEN="OPEN_SESAME\n")


def test_a_variable_that_exists_is_named():
    assert 'Did you mean "HERMES_TOKEN"' in complaint("hermes_token", HERMES_TOKEN=TOKEN)
    assert "my_token is empty" in complaint("my_token", my_token=" ")
    assert "my_token has characters" in complaint("my_token", my_token="a\nb")


def files(world):
    return {path.name: path.read_text() for path in (world.state / "tokens").iterdir()}


def register(world, url=None, *options):
    url = url or f"http://127.0.0.1:{free_port()}"
    world.swarm("register-a2a", "Far", "--endpoint", url, *options, env={"T": TOKEN})


@pytest.fixture
def theirs(world):
    (world.state / "tokens").mkdir(parents=True)
    for name in ("1", "2", "2024", "notes"):
        (world.state / "tokens" / name).write_text(f"the user's {name}")
    return files(world)


ENDINGS = {
    "unregister": lambda world: world.swarm("unregister-a2a", "Far"),
    "reap": lambda world: world.swarm("reap"),
    "reset": lambda world: world.swarm("reset"),
    "takeover": lambda world: world.member("Far"),
    "another origin": register,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_token_goes_with_its_member_and_the_users_files_stay(world, theirs, ending):
    register(world, None, "--token-env", "T")
    assert sorted(files(world).values()) == sorted([f"{TOKEN}\n", *theirs.values()])
    ENDINGS[ending](world)
    assert files(world) == theirs
    assert world.log().count("deleted the token of default/Far") == 1


def test_unregistering_says_whether_a_token_went(world):
    register(world, None, "--token-env", "T")
    assert "Deleted swarm's copy of its token" in world.swarm("unregister-a2a", "Far")
    register(world)
    assert world.swarm("unregister-a2a", "Far") == 'Unregistered "Far"\n'


@pytest.fixture
def agent_url(httpserver):
    httpserver.expect_request("/.well-known/agent-card.json").respond_with_json({"url": "/"})
    return httpserver.url_for("/")


def test_a_users_file_is_never_sent_as_a_token(world, theirs, httpserver, agent_url):
    register(world, agent_url)
    assert world.json("members")[0]["state"] == "idle"
    assert {request.headers.get("Authorization") for request, _ in httpserver.log} == {None}
    assert files(world) == theirs


@pytest.mark.parametrize("age", [0, 3600])
def test_a_token_of_the_first_release_works_and_goes_if_it_is_ours(
    world, httpserver, agent_url, age
):
    sample = Sample(world, "1-full")
    sql = "UPDATE agents SET details = ? WHERE name = 'Echo' RETURNING id, joined_at"
    [(number, joined_at)] = sample.rows(sql, json.dumps({"url": agent_url}))
    sample.rows("DELETE FROM deliveries WHERE agent_id = ?", number)
    sample.rows("DELETE FROM calls")
    path = world.state / f"tokens/{number}"
    path.parent.mkdir()
    path.touch(0o600)
    path.write_text(f"{TOKEN}\n")
    os.utime(path, (0, joined_at - age))
    world.swarm("members", "-s", "wide")
    assert httpserver.log[-1][0].headers["Authorization"] == f"Bearer {TOKEN}"
    world.swarm("unregister-a2a", "Echo", "-s", "wide")
    assert list(path.parent.iterdir()) == [path] * bool(age)


def test_the_servers_token_file_is_never_replaced(world, theirs):
    path, linked = world.state / "tokens/serve", world.home / "token"
    path.symlink_to(linked)
    for text, cause in (("", "is empty"), ("a list\nof things\n", "cannot carry")):
        linked.write_text(text)
        assert cause in world.swarm("serve", "--port", "0", code=1, timeout=20)
    linked.write_text(TOKEN)
    Served(world).start()
    assert (path.is_symlink(), linked.read_text()) == (True, TOKEN)
