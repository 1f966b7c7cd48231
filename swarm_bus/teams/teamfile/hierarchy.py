"""Reading `topology`, and each member's `reports_to`."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from swarm_bus.core.limits import name_key
from swarm_bus.core.topology import HIERARCHICAL, MESH, STAR, Topology
from swarm_bus.errors import suggest
from swarm_bus.teams.teamfile.problems import Problems


def read(
    kind: str, tables: Sequence[Mapping[str, Any]], entry: str, problems: Problems
) -> Topology:
    """The head is the entry member, or the top of the line in which that reports."""
    kind = kind.strip().lower()
    if kind not in (MESH, STAR, HIERARCHICAL):
        problems.add(0, "topology", f'"topology" is "{MESH}", "{STAR}" or "{HIERARCHICAL}".')
        return Topology()
    if kind != MESH and not entry:
        problems.add(0, "topology", f'A "{kind}" team needs a local member at its head.')
    leads = _leads(kind, tables, problems)
    try:
        TopologicalSorter({key: [name_key(lead)] for key, lead in leads.items()}).prepare()
    except CycleError as error:
        circle = ", ".join(leads[key] for key in error.args[1][1:])
        problems.add(0, "topology", f'"reports_to" goes round in a circle: {circle}.')
        return Topology()
    head = entry
    while name_key(head) in leads:
        head = leads[name_key(head)]
    return Topology(kind, head, leads)


def _leads(kind: str, tables: Sequence[Mapping[str, Any]], problems: Problems) -> dict[str, str]:
    names = {name_key(table["name"]): table["name"].strip() for table in tables if "name" in table}
    leads = {}
    for number, table in enumerate(tables, 1):
        wanted = table.get("reports_to")
        if wanted is None or "name" not in table:
            continue
        if kind != HIERARCHICAL:
            text = f'"reports_to" needs topology = "{HIERARCHICAL}" at the top of the file.'
            problems.add(number, "reports_to", text)
        elif name_key(wanted) in names:
            leads[name_key(table["name"])] = names[name_key(wanted)]
        else:
            near = suggest(wanted, list(names.values()))
            text = f'"reports_to" is "{wanted[:80]}", which is no member.{near}'
            problems.add(number, "reports_to", text)
    return leads
