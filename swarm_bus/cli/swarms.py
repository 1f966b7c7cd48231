"""Commands about whole swarms."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from swarm_bus.cli import output
from swarm_bus.cli.output import clock, report, table
from swarm_bus.cli.parser import command, open_bus
from swarm_bus.errors import SwarmError
from swarm_bus.model import Backup, Removal, to_json
from swarm_bus.util.text import plural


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
@output.yes_option
def delete(name: str, yes: bool) -> None:
    """Delete a swarm with its members and history. To close its tabs, run `down` first.

    `restore` brings it back.
    """
    cleanup = open_bus().cleanup
    output.ask(lambda: _preview("deletes", [cleanup.delete(name, dry_run=True)]), yes=yes)
    with _naming_the_way_back():
        removal = cleanup.delete(name)
    report(_document(removal), _account("Deleted", removal, whole=True))


@command()
@click.option("--all", "every_swarm", is_flag=True, help="Reset every swarm.")
@output.yes_option
def reset(every_swarm: bool, yes: bool) -> None:
    """Remove a swarm's members and history.

    `restore` brings them back.
    """
    cleanup = open_bus().cleanup
    output.ask(
        lambda: _preview("empties", cleanup.reset(every_swarm=every_swarm, dry_run=True)), yes=yes
    )
    with _naming_the_way_back():
        removals = cleanup.reset(every_swarm=every_swarm)
    text = "\n".join(_account("Reset", removal) for removal in removals)
    report([_document(removal) for removal in removals], text or "There are no swarms.")


@command()
@click.argument("name", required=False)
@output.yes_option
def restore(name: str | None, yes: bool) -> None:
    """Undo a reset or delete, or list what can be undone.

    NAME is a backup, or a swarm for its newest backup. Whatever the swarm holds now becomes a
    backup in turn.
    """
    cleanup = open_bus().cleanup
    if name is None:
        found = cleanup.backups()
        rows = [(each.name, clock(each.saved_at), _contents(each)) for each in found]
        report(found, table(rows) or "No backups. `reset` and `delete` make them.")
        return

    def preview() -> str:
        replaced = cleanup.restore(name, dry_run=True).replaced
        return _preview("replaces", [replaced]) if replaced else ""

    output.ask(preview, yes=yes)
    with _naming_the_way_back():
        restored = cleanup.restore(name)
    backup = restored.backup
    lines = [f'Restored swarm "{backup.swarm}": {output.amounts(backup.counts)}']
    if restored.replaced:
        lines.append(_account("Replaced", restored.replaced))
    lines += [
        f"{member} needs its token again, and its mail waits: swarm register-a2a {member} "
        f"--endpoint URL --token-env VAR --swarm {backup.swarm}"
        for member in restored.tokenless
    ]
    report(restored, "\n".join(lines))


@command("import")
@click.argument("path", required=False)
def import_(path: str | None) -> None:
    """Bring over the Node tool's data.

    By default it is read from ~/.swarm/swarm.db.
    """
    added = open_bus().import_from(path)
    counts = plural(added.swarms, "swarm"), plural(added.members, "member")
    mail = f"{plural(added.messages, 'message')} ({added.unread} unread)"
    rejoin = "\nAgents get their names and mail back by joining again." if added.members else ""
    report(added, f"Added {', '.join(counts)} and {mail}.{rejoin}")


@contextmanager
def _naming_the_way_back() -> Iterator[None]:
    """Tell a person whose command stops halfway where the swarm's rows are."""
    try:
        yield
    except (KeyboardInterrupt, SwarmError, OSError) as error:
        notes = getattr(error, "__notes__", None)
        if not notes:
            raise
        raise SwarmError(" ".join([str(error) or "Interrupted.", "; ".join(notes)])) from error


def _contents(backup: Backup) -> str:
    return backup.error or output.amounts(backup.counts)


def _open_tabs(removal: Removal) -> str:
    verb = "stays" if len(removal.open_tabs) == 1 else "stay"
    return f"{plural(len(removal.open_tabs), 'tab')} {verb} open ({', '.join(removal.open_tabs)})"


def _preview(verb: str, removals: list[Removal]) -> str:
    """What would go, for the question. Empty if nothing would."""
    lines = []
    for removal in removals:
        lines.append(f'This {verb} swarm "{removal.swarm.name}": {output.amounts(removal.counts)}')
        lines += [f"{name}'s token goes for good" for name in removal.tokens]
        if removal.open_tabs:
            lines.append(_open_tabs(removal))
    return "\n".join([*lines, "`swarm restore` can undo it."]) if lines else ""


def _account(verb: str, removal: Removal, *, whole: bool = False) -> str:
    """What went, and how to get it back."""
    lines = [f'{verb} swarm "{removal.swarm.name}": removed {output.amounts(removal.counts)}']
    lines += [f"Deleted {name}'s token" for name in removal.tokens]
    lines += [f"Deleted the old backup {name}, to make room" for name in removal.expired]
    if removal.open_tabs:
        first = "undo this, then " if whole else ""
        down = f"swarm down --swarm {removal.swarm.name}"
        lines.append(f"{_open_tabs(removal)}. To close: {first}{down}")
    if removal.backup:
        lines.append(f"To undo: swarm restore {removal.backup}")
    return "\n".join(lines)


def _document(removal: Removal) -> dict[str, object]:
    """The swarm's own keys, and what went beside them."""
    fields: dict[str, object] = to_json(removal)
    del fields["swarm"]
    return {**to_json(removal.swarm), **fields}
