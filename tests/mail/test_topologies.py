import pytest

from swarm_bus.errors import Conflict, Invalid

pytestmark = pytest.mark.usefixtures("stub")

TREE = {"Lead": None, "Back": None, "Front": "lead", "Schema": "Back"}


def write(world, topology, leads):
    lines = [f'topology = "{topology}"']
    for name, lead in leads.items():
        lines += ["[[agents]]", f'name = "{name}"', f'reports_to = "{lead}"' if lead else ""]
    path = world.project / "swarm.toml"
    path.write_text("\n".join(lines))
    return str(path)


def up(world, topology, leads):
    write(world, topology, leads)
    world.swarm("up")
    return [world.bus(name) for name in leads]


def readers(receipt):
    return {delivery.to for delivery in receipt.deliveries}


def test_a_star_goes_through_its_entry_member(world):
    lead, one, two = up(world, "Star", dict.fromkeys(["Lead", "One", "Two"]))
    two.set_profile(skills="sql")
    theirs = two.send("Lead", "hello")
    for attempt in (
        lambda: one.send("Lead,Two", "hello"),
        lambda: one.ask("Two", "hello?"),
        lambda: one.reply(theirs.id, "hello"),
        lambda: one.channels.post("api", "@Two hello"),
        lambda: one.tasks.add("Index", to="Two"),
        lambda: one.tasks.add("Index", skill="sql"),
        lambda: world.member("Late").send("Two", "hello"),
    ):
        with pytest.raises(Conflict, match=r"cannot reach Two directly\. Ask Lead\..*Human"):
            attempt()
    assert (len(lead.log()), lead.tasks.list()) == (1, [])
    assert readers(one.broadcast("hello")) == {"Lead"}
    assert readers(lead.broadcast("hello")) == {"One", "Two", "Late"}
    assert one.tasks.add("Index", skill="go").owner is None
    assert lead.tasks.handoff(1, "Two").owner == "Two"
    assert readers(one.send("Human", "hello")) == {"Human"}
    assert readers(world.person_bus().send("One,Two", "hello")) == {"One", "Two"}

    two.channels.subscribe("api")
    [delivery] = one.channels.post("api", "@all hello").deliveries
    assert "quiet" in delivery.reason
    [delivery] = two.reply(lead.log(limit=1)[0].id, "@One thanks").deliveries
    assert (delivery.to, "quiet" in delivery.reason) == ("One", True)
    two.tasks.comment(1, "Which table?")
    assert readers(one.reply(lead.log(limit=1)[0].id, "users")) == {"Two"}


def test_a_hierarchy_names_the_next_step(world):
    lead, back, front, schema = up(world, "hierarchical", TREE)
    assert readers(back.send("Lead,Schema", "hello")) == {"Lead", "Schema"}
    steps = [(lead, "Schema", "Back"), (schema, "Lead", "Back"), (front, "Schema", "Lead")]
    for sender, reader, go_between in steps:
        with pytest.raises(Conflict, match=f"Ask {go_between}"):
            sender.send(reader, "hello")
    up(world, "mesh", dict.fromkeys(TREE))
    assert readers(front.send("Schema", "hello")) == {"Schema"}


def test_a_broadcast_that_reaches_nobody_says_so(world):
    lead, _, _ = up(world, "star", dict.fromkeys(["Lead", "One", "Two"]))
    lead.leave()
    assert "nobody for it to reach" in world.swarm("broadcast", "hello", "--as", "One")


def test_the_head_is_the_top_of_the_entry_members_line(world):
    _, _, other = up(world, "hierarchical", {"Entry": "Boss", "Boss": None, "Other": None})
    assert readers(other.broadcast("hello")) == {"Boss"}


@pytest.mark.parametrize(
    ("topology", "leads", "why"),
    [
        ("ring", {"A": None}, '"topology" is "mesh"'),
        ("star", {"A": None, "B": "A"}, "needs topology"),
        ("hierarchical", {"Lead": None, "B": "Laed"}, "no member.*Lead"),
        ("hierarchical", {"A": "B", "B": "A"}, "circle: [AB], [AB]"),
        ("hierarchical", {"A": "a"}, "circle: A"),
    ],
)
def test_a_wrong_topology_is_refused(world, topology, leads, why):
    with pytest.raises(Invalid, match=why):
        world.bus().plan(write(world, topology, leads))
