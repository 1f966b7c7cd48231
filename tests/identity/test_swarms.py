import pytest

from swarm_bus.errors import Conflict, Invalid, NotFound, NotJoined


def test_swarms_are_isolated(world):
    leads = {name: world.member("Lead", name) for name in ("red", "blue")}
    receipt = world.member("Dev", "red").broadcast("red only")
    assert [len(lead.inbox()) for lead in leads.values()] == [1, 0]
    with pytest.raises(NotFound):
        leads["blue"].show(receipt.id)
    with pytest.raises(NotFound):
        leads["blue"].send("Dev", "hello")
    assert "several swarms (red, blue)" in world.swarm("--as", "Lead", "whoami", code=1)


def test_how_the_swarm_is_chosen(world):
    inner = world.project / "a b" / "inner"
    sibling = world.project / "a bc"
    inner.mkdir(parents=True)
    sibling.mkdir()
    world.swarm("create", "outer", "--root", world.project)
    world.swarm("create", "near", "--root", inner.parent)
    named = world.json("create", "named")

    def chosen(*args, **options):
        return world.swarm(*args, "members", **options).split('"')[1]

    assert chosen(cwd=world.home) == "default"
    assert chosen(cwd=inner) == "near"
    assert chosen(cwd=sibling) == "outer"
    assert chosen(env={"SWARM_NAME": "NAMED"}) == "named"
    assert chosen(env={"SWARM_NAME": "near", "SWARM_ID": str(named["id"])}) == "named"
    assert chosen("-s", "near", env={"SWARM_NAME": "named"}) == "near"
    world.member("Solo", "named")
    assert world.json("--as", "Solo", "whoami")["swarm"] == "named"


def test_only_joining_creates_a_swarm(world):
    assert world.swarm("join", "Alice", "-s", "ridge", "--headless").startswith(
        'Joined swarm "ridge" as "Alice"\n'
    )
    assert 'Did you mean "ridge"?' in world.swarm("members", "-s", "rigde", code=1)
    assert [swarm["name"] for swarm in world.json("swarms")] == ["ridge"]


def test_the_first_nameless_member_leads(world):
    alone = {"start_new_session": True}  # or the second would be the first one's shell again
    names = [world.json("join", "--headless", **alone)["name"] for _ in range(2)]
    assert names == ["Lead", "Ash"]


def test_a_taken_name_needs_force(world, alice):
    assert "--force" in world.swarm("join", "ALICE", "--headless", code=1)
    assert world.json("join", "ALICE", "--headless", "--force")["name"] == "ALICE"
    with pytest.raises(Conflict):
        world.bus().join("Bob", headless=True, push=True)


@pytest.mark.parametrize("name", ["李雷", "हिन्दी", "dev_2.b-c", "x" * 64])
def test_good_names(world, name):
    assert world.member(name).whoami().name == name


@pytest.mark.parametrize("name", ["", "-x", ".x", "a b", "a,b", "a/b", "a\x1b", "x" * 65, "🐝"])
def test_bad_names(world, name):
    assert "name" in world.swarm("join", "--headless", "--", name, code=1)
    assert world.json("members") == []


def test_members_show_status_and_unread(world, alice, bob):
    world.swarm("status", "--set", "fixing\x1b[2J\nauth", "--as", "Bob")
    alice.send("Bob", "hi")
    rows = world.swarm("--as", "Alice", "members").splitlines()
    assert rows[0].split() == ["Alice", "(you)", "[headless]", "unknown"]
    assert rows[1].endswith("1 unread  fixing\\x1b[2J auth")
    assert world.json("status", "--agent", "bob")["status"] == "fixing\x1b[2J\nauth"
    with pytest.raises(Invalid, match="500"):
        bob.set_status("x" * 501)


def test_reset_and_delete_touch_one_swarm(world, alice):
    other = world.member("Alice", "other")
    old = other.send("Alice", "gone soon").id
    world.swarm("reset", "-s", "other")
    with pytest.raises(NotJoined):
        other.whoami()
    other.join(headless=True)
    assert other.inbox() == []
    assert other.send("Alice", "new").id > old
    world.swarm("delete", "OTHER")
    assert [(swarm.name, swarm.members) for swarm in alice.swarms()] == [("default", 1)]
    world.swarm("reset", "--all")
    assert alice.members() == []


def test_completion_offers_commands_and_members(world, alice, bob):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return world.swarm(env={"_SWARM_COMPLETE": "bash_complete", **words}).split()

    assert complete("swarm bro") == ["plain,broadcast"]
    assert complete("swarm send b") == ["plain,Bob"]
    assert "_swarm_completion" in world.swarm("completion", "zsh")


def test_help_and_usage_errors(world):
    assert "--peek" in world.swarm("help", "inbox")
    assert 'Did you mean "send"?' in world.swarm("sned", code=2)
    assert "swarm join" in world.swarm("lease", "src", code=1)
