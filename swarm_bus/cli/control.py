"""Commands that deal with one member's program."""

import click

from swarm_bus.cli.options import command, complete_member, open_bus
from swarm_bus.cli.output import report
from swarm_bus.cli.spawn import report_start

agent_argument = click.argument("agent", shell_complete=complete_member)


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
    report_start(open_bus().control.restart(agent, fresh=fresh))


@command()
@agent_argument
def stop(agent: str) -> None:
    """End a member's program. Its mail is kept, and its tasks reopen."""
    stopped = open_bus().control.stop(agent)
    lines = [f'Stopped "{stopped.name}" in swarm "{stopped.swarm}"']
    lines += [f"Task {task} is open again" for task in stopped.tasks]
    report(stopped, "\n".join(lines))
