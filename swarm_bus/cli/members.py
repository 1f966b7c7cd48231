"""Commands about who is in a swarm."""

import click

from swarm_bus.cli.output import report, table
from swarm_bus.cli.parser import command, complete_member, open_bus
from swarm_bus.model import Availability, Member, State
from swarm_bus.util.text import marked, plural


@command()
@click.argument("name", required=False)
@click.option("--description", metavar="TEXT", help="What you are here to do.")
@click.option("--headless", is_flag=True, help="Never be woken: get mail from the inbox and hooks.")
@click.option("--push", is_flag=True, help="Have mail typed into the program that runs this.")
@click.option("--root", metavar="PATH", help="Make this swarm the default in that folder.")
@click.option("--force", is_flag=True, help="Take the name even if its holder may be alive.")
def join(
    name: str | None,
    description: str | None,
    headless: bool,
    push: bool,
    root: str | None,
    force: bool,
) -> None:
    """Join a swarm, creating it if need be."""
    bus = open_bus()
    me = bus.join(
        name, description=description, headless=headless, push=push, root=root, force=force
    )
    lines = [f'Joined swarm "{me.swarm}" as "{me.name}"', _roster(bus.members())]
    if me.unread:
        lines.append(f"{plural(me.unread, 'unread message')}: run `swarm inbox`.")
    report(me, "\n".join(lines))


@command()
def leave() -> None:
    """Leave the swarm. Unread mail is kept under your name."""
    me = open_bus().leave()
    report(me, f'"{me.name}" left swarm "{me.swarm}"')


@command()
def whoami() -> None:
    """Print your name and swarm."""
    me = open_bus().whoami()
    report(me, f'You are "{me.name}" in swarm "{me.swarm}" [{me.transport}]')


@command()
@click.option("--skill", metavar="S", help="Only those who have this skill.")
def members(skill: str | None) -> None:
    """List the members, and what each is doing."""
    bus = open_bus()
    found = bus.members(skill=skill)
    nobody = "Nobody with that skill" if skill else "Nobody"
    report(found, _roster(found) or f'{nobody} is in swarm "{bus.swarm().name}".')


@command()
@click.option("--skills", metavar="A,B", help="What you can do. These replace the earlier ones.")
@click.option("--capacity", type=int, metavar="N", help="The most tasks at once, or 0 for any.")
@click.option("--mode", metavar="MODE", help="available, or paused to get no new task.")
def profile(skills: str | None, capacity: int | None, mode: str | None) -> None:
    """Show or set what work you take."""
    me = open_bus().set_profile(skills=skills, capacity=capacity, mode=mode)
    rows = [
        ("Skills", ", ".join(me.skills) or "none"),
        ("Capacity", plural(me.capacity, "task") if me.capacity else "no limit"),
        ("Mode", me.mode),
    ]
    report(me, table(rows))


@command()
@click.option("--set", "text", metavar="TEXT", help="Say what you are working on.")
@click.option("--agent", metavar="NAME", shell_complete=complete_member, help="Whose to show.")
def status(text: str | None, agent: str | None) -> None:
    """Show a member's status, or set yours."""
    if text is not None and agent:
        raise click.UsageError("--set changes your own status. To set another's, use --as NAME.")
    bus = open_bus()
    if text is not None:
        member = bus.set_status(text)
    else:
        member = bus.member(agent) if agent else bus.whoami()
    report(member, _roster([member]))


@command()
@click.argument("agent", shell_complete=complete_member)
@click.option("--lines", default=50, show_default=True, help="How many lines.")
@click.option("--previous", is_flag=True, help="The screen with which its program last ended.")
def read(agent: str, lines: int, previous: bool) -> None:
    """Print the end of a member's screen."""
    text = open_bus().read(agent, lines=lines, previous=previous)
    report({"name": agent, "text": text}, text)


def _roster(members: list[Member]) -> str:
    return table([_row(member) for member in members])


def _row(member: Member) -> tuple[str, ...]:
    skills = f"skills: {', '.join(member.skills)}" if member.skills else ""
    words = " · ".join(filter(None, (member.status, member.description, skills)))
    return (
        f"{member.name} (you)" if member.you else member.name,
        f"[{member.transport}] {member.url or member.host or ''}",
        f"on {member.machine}" if member.machine else "",
        "blocked on a dialog" if member.state is State.BLOCKED else member.state,
        member.mode if member.mode is Availability.PAUSED else "",
        f"task {', '.join(map(str, member.tasks))}" if member.tasks else "",
        f"{member.unread} unread" if member.unread else "",
        marked(words, member.remote) if words else "",
    )
