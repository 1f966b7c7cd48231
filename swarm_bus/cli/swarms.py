"""Commands about whole swarms."""

import click

from swarm_bus.cli.options import command, open_bus
from swarm_bus.cli.output import plural, report, table


@command()
@click.argument("name")
@click.option("--root", metavar="PATH", help="Make this swarm the default in that folder.")
@click.option("--description", metavar="TEXT", help="What the swarm is for.")
def create(name: str, root: str | None, description: str | None) -> None:
    """Create a swarm, or change its root or description."""
    swarm = open_bus().create(name, root=root, description=description)
    report(swarm, f'Swarm "{swarm.name}" is ready. Join it: swarm join NAME --swarm {swarm.name}')


@command()
def swarms() -> None:
    """List the swarms."""
    found = open_bus().swarms()
    rows = [(s.name, plural(s.members, "member"), s.root or "", s.description) for s in found]
    report(found, table(rows) or "No swarms yet. `swarm join` starts one.")


@command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a swarm with its members and history. To close its tabs, run `down` first."""
    swarm = open_bus().delete(name)
    report(swarm, f'Deleted swarm "{swarm.name}"')


@command()
@click.option("--all", "every_swarm", is_flag=True, help="Reset every swarm.")
def reset(every_swarm: bool) -> None:
    """Remove a swarm's members and history."""
    emptied = open_bus().reset(every_swarm=every_swarm)
    lines = [f'Reset swarm "{s.name}": removed {plural(s.members, "member")}' for s in emptied]
    report(emptied, "\n".join(lines) or "There are no swarms.")


@command("import")
@click.argument("path", required=False)
def import_(path: str | None) -> None:
    """Bring over the Node tool's data, by default from ~/.swarm/swarm.db."""
    added = open_bus().import_from(path)
    counts = plural(added.swarms, "swarm"), plural(added.members, "member")
    mail = f"{plural(added.messages, 'message')} ({added.unread} unread)"
    rejoin = "\nAgents get their names and mail back by joining again." if added.members else ""
    report(added, f"Added {', '.join(counts)} and {mail}.{rejoin}")
