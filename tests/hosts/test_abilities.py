"""The manual's table of abilities, and `doctor`, say what each host says that it lacks."""

from pathlib import Path

import pytest

from swarm_bus.hosts import HOSTS

MANUAL = Path(__file__).parents[2] / "docs/reference/support.md"


def row_of(title):
    lines = [line for line in MANUAL.read_text().splitlines() if line.startswith("| ")]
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
