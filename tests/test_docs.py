"""The manual says what the product does."""

import re
import sys

import pytest

from scripts import reference
from swarm_bus import Bus
from swarm_bus.operations import OPERATIONS, UNASKED
from tests.support import ROOT, wait_for
from tests.support.jobs import alice_and_bob, as_the_person
from tests.support.manual import blocks
from tests.support.terminals import TmuxServer

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WALK = "docs/start/two-agents.md"
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m scripts.reference"


def test_the_readmes_commands(world):
    set_up, *_, quick_start = blocks("README.md", "sh")
    # test_packaging runs the first, and the three jobs. The second is what runs this test.
    assert re.findall(r"^(.*?) +#", set_up, re.M) == ["./install.sh --demo", "scripts/test"]
    done = world.run("sh", "-ec", quick_start)
    assert (done.returncode, done.stderr) == (0, "")
    assert "[SWARM from Alice]: please review the auth PR [#1]" in done.stdout


@pytest.mark.thorough
def test_the_walk_through_with_real_agents(world, hosts):
    start, *steps, _ = blocks(WALK, "sh")
    members, receipt, prompt, inbox, log, shown, _ = blocks(WALK, "text")
    world.swarm("install", "--host", "claude", "--host", "codex")
    cues = {
        "Have Bob review": "swarm send Bob 'Please review the auth change.'",
        "from Alice]: Please review": "swarm reply 2 'One test is missing.'",
        "One test is missing": "swarm send Human 'Bob wants one more test.'",
        "If a member is waiting on you": "swarm leave",
    }
    alice, bob = alice_and_bob(TmuxServer(world), hosts, start.splitlines(), cues)
    alice.await_rest(), bob.await_rest()
    wait_for(lambda: as_the_person(world, steps[0]) == members)
    printed = "".join(as_the_person(world, step) for step in steps[1:])
    assert TIME.sub("", printed) == TIME.sub("", receipt + inbox + log + shown)
    alice.hears(prompt.strip())
    for agent, line in ((alice, "/leave-swarm"), (bob, "$leave-swarm")):
        agent.await_rest()
        agent.submit(line)
    wait_for(lambda: world.json("members") == [], 45)


def test_the_walk_through_with_no_agent(world):
    printed = as_the_person(world, "set -e\n" + blocks(WALK, "sh")[-1])
    assert printed.endswith(blocks(WALK, "text")[-1])


def test_the_concepts_page(world, stub):
    world.commit({"a.py": ""})
    printed = as_the_person(world, "set -e\n" + "".join(blocks("docs/start/concepts.md", "sh")))
    assert re.search(r"(?s)would have 3 members.*FINISHED.*Add users\.locale", printed)


def test_the_help_shows_a_dozen_commands_and_the_way_to_the_rest(world):
    def listed(text):
        return re.findall(r"^  (\w\S*)  ", text, re.M)

    short = world.swarm("--help")
    assert short == world.swarm("help") == world.swarm()
    assert len(listed(short)) == 12
    assert "`swarm help --all`" in short
    assert listed(world.swarm("help", "--all")) == list(OPERATIONS)


def test_the_help_gives_each_command_one_whole_line(world):
    _, _, listing = world.swarm("help", "--all", env={"COLUMNS": "80"}).partition("Talk:")
    lines = [line for line in listing.splitlines() if line.startswith(" ")]
    assert [line for line in lines if line.startswith("   ") or line.endswith("...")] == []


def test_the_python_page(world):
    assert (
        world.run(sys.executable, "-c", *blocks("docs/reference/python.md", "python")).stdout
        == "looks good\n"
    )
    page = (ROOT / "docs/reference/python.md").read_text()
    assert [name for name in vars(Bus) if name[0] != "_" and f"`{name}`" not in page] == []


def test_the_team_page(world, stub):
    world.commit(
        {
            "swarm.toml": blocks("docs/guides/teams.md", "toml")[0].partition(
                '[[agents]]\nname = "R'
            )[0]
        }
    )
    world.member("Alice", "ridge"), world.member("Bob", "ridge")
    script = "swarm up\n" + "".join(blocks("docs/guides/leases.md", "sh"))
    assert world.run("sh", "-ec", script, env={"SWARM_AGENT_NAME": "Alice"}).stderr == ""


def test_the_trust_page_lists_the_allowed_commands():
    listed = re.search(r"`join` .*?\n\n", (ROOT / "docs/reference/trust.md").read_text(), re.S)[0]
    assert sorted(listed.replace("`", "").split()) == sorted(UNASKED)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            words = [re.sub(r"[^\w -]", "", heading.lower()) for heading in headings]
            assert anchor in [each.replace(" ", "-") for each in words]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#]*)", index.read_text())}
    assert set(PAGES) - linked == {ROOT / "README.md", index}


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    paths = [f"/{path.relative_to(ROOT)}" for path in ROOT.glob("[!.]*/**/*.py")]
    named = re.findall(r"`([\w/]+\.py)`", page)
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
