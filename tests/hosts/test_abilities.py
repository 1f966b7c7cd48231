"""The manual's table of abilities, and `doctor`, say what each host says that it lacks."""

import re
from pathlib import Path

import pytest

from swarm_bus.hosts import HOSTS, acp
from tests.support.acp_drivers import COMMANDS

MANUAL = Path(__file__).parents[2] / "docs/reference/support.md"
TABLE, _, ACP_TABLE = MANUAL.read_text().partition("## Agents over ACP")


def row_of(title, table=TABLE):
    lines = [line for line in table.splitlines() if line.startswith("| ")]
    head, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    [row] = [row for row in rows if title in row[0]]
    return dict(zip(head, row, strict=True))


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_the_table_and_doctor_name_what_a_host_lacks(world, host):
    row = row_of(host.title)
    refused = set(filter(None, row["Lacks"].split(", ")))
    assert (refused, row["Oldest"]) == (set(host.lacks), host.oldest_version)
    world.script(host.name, f"echo {host.oldest_version}")
    printed = world.run("swarm", "doctor").stdout
    assert printed.count("not available: ") == len(refused)
    assert all(reason in printed for reason in host.lacks.values())


@pytest.mark.parametrize("agent", acp.ROWS, ids=lambda agent: agent.name)
def test_the_table_names_what_an_acp_agent_lacks_and_whether_it_is_tested(agent):
    row = row_of(agent.title, ACP_TABLE)
    has = {"`model`": agent.model_flag, "usage": agent.tokens}
    assert row["Lacks"] == ", ".join(ability for ability, given in has.items() if not given)
    assert row["`agent`"].startswith(f"`{agent.name}`" if agent.command else "`acp`, with ")
    is_tested = not re.search("Never run|by hand", row["Verified against"])
    assert is_tested == (agent.name in COMMANDS)
