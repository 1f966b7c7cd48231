"""The manual's table of abilities, and `doctor`, say what each host says that it lacks."""

from pathlib import Path

import pytest

from swarm_bus.hosts import HOSTS

MANUAL = Path(__file__).parents[2] / "docs/hosts.md"


def column_of(title):
    section = MANUAL.read_text().partition("## Abilities")[2].partition("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    head, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    [index] = [index for index, cell in enumerate(head) if title in cell]
    return {row[0].lower(): row[index] for row in rows}


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_the_table_and_doctor_name_what_a_host_lacks(world, host):
    refused = {ability for ability, cell in column_of(host.title).items() if cell.startswith("no")}
    assert refused == set(host.lacks)
    world.script(host.name, f"echo {host.oldest_version}")
    printed = world.run("swarm", "doctor").stdout
    assert printed.count("not available: ") == len(refused)
    assert all(reason in printed for reason in host.lacks.values())
