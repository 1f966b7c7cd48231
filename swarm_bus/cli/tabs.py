"""Commands that start, arrange, steer and clear away members' programs."""

import click

from swarm_bus.cli.output import report, table
from swarm_bus.cli.parser import TextCommand, command, complete_member, joined, open_bus
from swarm_bus.hosts import AGENTS, DEFAULT_HOST
from swarm_bus.model import Launch, Spawned
from swarm_bus.terminals import CHOICES

terminal_option = click.option(
    "--terminal",
    type=click.Choice(CHOICES, case_sensitive=False),
    default="auto",
    help="Where to open tabs. By default, in the terminal that you are in. "
    "With none, members run in the background.",
)
agent_argument = click.argument("agent", shell_complete=complete_member)


@command()
@click.option("--cwd", metavar="PATH", help="The folder to start in. By default, this one.")
@click.option("--name", metavar="NAME", help="The new member's name. By default, one is made up.")
@click.option(
    "--agent",
    type=click.Choice(AGENTS, case_sensitive=False),
    default=DEFAULT_HOST,
    help="The program to start.",
    show_default=True,
)
@terminal_option
@click.option("--autonomous", is_flag=True, help="Switch off the agent's approvals and sandbox.")
@click.option("--prompt", metavar="TEXT", help="The agent's first instructions.")
@click.option("--worktree", is_flag=True, help="Give it a git worktree and branch of its own.")
@click.option("--restart", is_flag=True, help="Start it again if it crashes.")
@click.option("--persona", metavar="TEXT", help="Who it is to be. It is told again if it forgets.")
@click.option("--model", metavar="MODEL", help="In the program's own terms.")
@click.option("--read-only", is_flag=True, help="Have the program refuse it any change to a file.")
@click.argument("args", metavar="[-- AGENT_ARGS]", nargs=-1)
def spawn(
    cwd: str | None,
    name: str | None,
    agent: str,
    terminal: str,
    autonomous: bool,
    prompt: str | None,
    worktree: bool,
    restart: bool,
    persona: str | None,
    model: str | None,
    read_only: bool,
    args: tuple[str, ...],
) -> None:
    """Start an agent as a member, by default in a new tab."""
    spawned = open_bus().spawn(
        name,
        agent=agent,
        cwd=cwd,
        prompt=prompt,
        terminal=terminal,
        autonomous=autonomous,
        worktree=worktree,
        args=args,
        restart=restart,
        persona=persona,
        model=model,
        read_only=read_only,
    )
    _report_start(spawned)


@command()
@click.option("--name", metavar="NAME", shell_complete=complete_member, help="Only this member.")
@click.option("--force", is_flag=True, help="Remove the named member even if it may be alive.")
@click.option("--all", "every_swarm", is_flag=True, help="Cover every swarm.")
def reap(name: str | None, force: bool, every_swarm: bool) -> None:
    """Remove members that are dead."""
    reaped = open_bus().reap(name, force=force, every_swarm=every_swarm)
    lines = [f'Removed "{member.name}" from swarm "{member.swarm}"' for member in reaped]
    report(reaped, "\n".join(lines) or "No member is known to be dead.")


@command(cls=TextCommand)
@agent_argument
@click.argument("title", nargs=-1, required=True)
def rename(agent: str, title: tuple[str, ...]) -> None:
    """Title a member's tab."""
    text = joined(title)
    open_bus().rename(agent, text)
    report({"name": agent, "title": text}, f'{agent}\'s tab is now "{text}"')


@command()
@agent_argument
@click.option("--workspace", metavar="ID", required=True, help="A workspace's id or title.")
def move(agent: str, workspace: str) -> None:
    """Move a member's tab to another workspace."""
    target = open_bus().move(agent, workspace)
    report(target, f'Moved {agent} to workspace "{target.title}"')


@command()
def workspaces() -> None:
    """List the terminal's workspaces. In tmux, those are sessions."""
    listed = open_bus().workspaces()
    report(listed, table(listed) or "There are no workspaces.")


@command("rename-workspace", cls=TextCommand)
@click.argument("workspace", metavar="ID")
@click.argument("title", nargs=-1, required=True)
def rename_workspace(workspace: str, title: tuple[str, ...]) -> None:
    """Title a workspace."""
    renamed = open_bus().rename_workspace(workspace, joined(title))
    report(renamed, f'Workspace {renamed.id} is now "{renamed.title}"')


@command()
@agent_argument
def focus(agent: str) -> None:
    """Bring a member's tab to the front."""
    attach = open_bus().control.focus(agent)
    text = f"To see {agent}: {attach}" if attach else f"{agent}'s tab is in front"
    report({"name": agent, "attach": attach}, text)


@command()
@agent_argument
def interrupt(agent: str) -> None:
    """End a member's turn, as Escape does."""
    interrupted = open_bus().control.interrupt(agent)
    text = f"Interrupted {agent}" if interrupted else f"{agent} is in no turn"
    report({"name": agent, "interrupted": interrupted}, text)


@command()
@agent_argument
@click.option("--fresh", is_flag=True, help="Begin a new conversation. Its tasks stay.")
def restart(agent: str, fresh: bool) -> None:
    """Start a member again, with its conversation and tasks."""
    _report_start(open_bus().control.restart(agent, fresh=fresh))


@command()
@agent_argument
def stop(agent: str) -> None:
    """End a member's program. Its mail is kept, and its tasks reopen."""
    stopped = open_bus().control.stop(agent)
    lines = [f'Stopped "{stopped.name}" in swarm "{stopped.swarm}"']
    lines += [f"Task {task} is open again" for task in stopped.tasks]
    report(stopped, "\n".join(lines))


def _report_start(spawned: Spawned) -> None:
    attach = f"\nTo see it: {spawned.attach}" if spawned.attach else ""
    report(spawned, outcome(spawned) + attach)


def outcome(spawned: Spawned) -> str:
    """A line that says how a member's start has turned out."""
    tab = f'tab "{spawned.swarm}/{spawned.name}"'
    if not spawned.has_tab:
        tab = "no terminal"
    if spawned.place:
        tab += f" in {spawned.place}"
    if spawned.resumed:
        tab += ", with its conversation"
    if spawned.note:
        tab += f", afresh, since {spawned.note}"
    return {
        Launch.JOINED: f'"{spawned.name}" joined swarm "{spawned.swarm}": {tab}',
        Launch.DIALOG: f'"{spawned.name}" is waiting on a dialog, for the user to answer: {tab}. '
        "Its mail is kept meanwhile.",
        Launch.STARTING: f'"{spawned.name}" is running but has not checked in, and may be waiting '
        f"on a dialog: {tab}. Its mail is kept meanwhile.",
        Launch.PRESENT: f'"{spawned.name}" is already there',
        Launch.REGISTERED: f'"{spawned.name}" is registered at {spawned.place}',
        Launch.FAILED: f'"{spawned.name}" failed: {spawned.error}',
    }[spawned.state]
