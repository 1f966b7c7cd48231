"""The manual says what the product does."""

import re
import sys

import pytest

from scripts import reference
from swarm_bus import Bus
from swarm_bus.operations import UNASKED
from tests.support import ROOT
from tests.support.manual import blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m scripts.reference"


def test_the_readmes_commands(world):
    set_up, *_, quick_start = blocks("README.md", "sh")
    # test_packaging runs the first, and the three jobs. The second is what runs this test.
    assert re.findall(r"^(.*?) +#", set_up, re.M) == ["./install.sh --demo", "scripts/test"]
    done = world.run("sh", "-ec", quick_start)
    assert (done.returncode, done.stderr) == (0, "")
    assert "[SWARM from Alice]: please review the auth PR [#1]" in done.stdout


def test_the_help_gives_each_command_one_whole_line(world):
    _, _, listing = world.swarm("--help", env={"COLUMNS": "80"}).partition("Talk:")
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
    script = "swarm up\n" + "".join(blocks("docs/guides/teams.md", "sh")[1:])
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
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
