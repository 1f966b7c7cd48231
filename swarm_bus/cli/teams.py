"""Commands for a whole team and its branches."""

import json
import os
import shlex
import sys
from textwrap import indent

import click

from swarm_bus.cli import output
from swarm_bus.cli.output import report, wants_json
from swarm_bus.cli.parser import (
    F,
    body_from,
    command,
    complete_member,
    needing_extra,
    number,
    open_bus,
)
from swarm_bus.cli.tabs import outcome, terminal_option
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.model import Clash, FailedCheck, Merged, Plan, Spawned, to_json
from swarm_bus.util.text import excerpt, inert, one_line, plural, unforged


def team_options(function: F) -> F:
    """--team and --set, which reach the command as `template` and as the dict `values`."""
    function = click.option(
        "--set",
        "values",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_values,
        help="Fill ${KEY} in the team. Repeat it for each value.",
    )(function)
    template_help = "Use a built-in team in place of a file: review or dev."
    return click.option("--team", "template", metavar="TEMPLATE", help=template_help)(function)


def prompt_options(function: F) -> F:
    """--prompt and --prompt-file, for `prompt_from`."""
    file_help = "Read the job from a file, or with - stdin."
    function = click.option("--prompt-file", metavar="PATH", help=file_help)(function)
    prompt_help = "The job, for the team's entry member."
    return click.option("--prompt", metavar="TEXT", help=prompt_help)(function)


def prompt_from(prompt: str | None, prompt_file: str | None) -> str | None:
    if prompt is not None and prompt_file is not None:
        raise click.UsageError("Give --prompt or --prompt-file, not both.")
    return prompt if prompt_file is None else body_from((), prompt_file, "prompt")


def _values(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """No refusal shows what was typed, which may be a secret."""
    values = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter("Write it as KEY=VALUE.")
        values[key.strip()] = value
    return values


@command()
@click.argument("origin", metavar="[TEMPLATE | FILE]", default="dev")
def init(origin: str) -> None:
    """Write a swarm.toml to edit.

    It is the template dev (the default) or review, or is converted from a skwad-cli JSON file.
    """
    written = open_bus().init(origin)
    for text in written.notes:
        _warn(text)
    chosen = {"setup": written.setup, "check": written.check}
    lines = [f"  {key}: {one_line(line)}" for key, line in chosen.items() if line]
    if lines:
        lines.insert(0, f"Chosen from {' and '.join(written.sources)}, and not yet run:")
    lines.append(f"Wrote {written.path}. Edit it, and check it with `swarm up --dry-run`.")
    report(written, "\n".join(lines))


@command()
@click.argument("file", required=False)
@team_options
@prompt_options
@terminal_option
@click.option("--fresh", is_flag=True, help="Resume no conversation, and give back no task.")
@click.option("--dry-run", is_flag=True, help="Check the team and show it, but start nothing.")
def up(
    file: str | None,
    template: str | None,
    values: dict[str, str],
    prompt: str | None,
    prompt_file: str | None,
    terminal: str,
    fresh: bool,
    dry_run: bool,
) -> None:
    """Start whoever is missing from a team.

    By default that is the one in swarm.toml. A prompt starts a run, or queues one if the team is
    busy.
    """
    if file is not None and template is not None:
        raise click.UsageError("Give a file or --team, not both.")
    prompt = prompt_from(prompt, prompt_file)
    if prompt is not None:
        values = {**values, "prompt": prompt}
    if dry_run:
        _show_plan(open_bus().plan(file, template=template, values=values))
        return

    def progress(spawned: Spawned) -> None:
        _say(outcome(spawned))
        if spawned.output and not wants_json():
            click.echo(indent(spawned.output, "    "))

    team = open_bus().up(
        file,
        terminal=terminal,
        progress=progress,
        fresh=fresh,
        news=_say,
        template=template,
        values=values,
        note=_warn,
    )
    attach_commands = {each.attach for each in team if each.attach}
    hints = [f"To see them: {attach}" for attach in attach_commands]
    report(team, "\n".join([*hints, f"To watch: swarm watch --swarm {team[0].swarm}"]))
    failed = [each.name for each in team if each.error]
    if failed:
        raise SwarmError(f"{', '.join(failed)} did not start. Fix the cause, and run this again.")


@command()
@click.option("--clean", is_flag=True, help="Also remove worktrees whose work is all merged.")
def down(clean: bool) -> None:
    """Stop the members that swarm started, and close their tabs. History and work are kept."""
    closed = open_bus().down(clean=clean)
    tabs = f'Closed {plural(len(closed.tabs), "tab")} of swarm "{closed.swarm}"'
    lines = [f"{tabs}: {', '.join(closed.tabs)}" if closed.tabs else tabs]
    if closed.stopped:
        stopped = f'Stopped in swarm "{closed.swarm}": {", ".join(closed.stopped)}'
        lines = [*lines, stopped] if closed.tabs else [stopped]
    if closed.run_ended:
        lines.append(f"Ended run {closed.run_ended}. To go on with it: swarm up")
    lines += [f"Cancelled run {run_id}, which was queued" for run_id in closed.runs_cancelled]
    lines += [f"Left {name}'s tab open: {why}" for name, why in closed.tabs_kept]
    lines += [f"Removed {name}'s worktree" for name in closed.worktrees_removed]
    lines += [f"Deleted the cache {one_line(folder)}" for folder in closed.caches_removed]
    lines += [f"Deleted {branch}, whose work has landed" for branch in closed.branches_deleted]
    lines += [f"Kept {name}'s worktree: {one_line(why)}" for name, why in closed.worktrees_kept]
    lines += [f'Swarm "{name}" is still up: swarm down --swarm {name}' for name in closed.still_up]
    report(closed, "\n".join(lines))


@command()
@click.option(
    "--after", metavar="ID", type=number, help="Stream from after this event, not from now."
)
@click.pass_context
def watch(ctx: click.Context, after: int | None) -> None:
    """Show a live dashboard. With --json or in a pipe, stream events, one a line."""
    bus = open_bus()
    if sys.stdout.isatty() and not wants_json() and after is None:
        with needing_extra("watch"):
            from swarm_bus.dashboard.app import Dashboard
        Dashboard(bus.swarm().name, ctx.meta.get("acting"), os.getppid()).run()
        return
    for event in bus.events(after):
        line = {"id": event.id, "type": event.type, "at": to_json(event.at), **event.data}
        click.echo(json.dumps(line))


@command()
@click.argument("agent", required=False, shell_complete=complete_member)
@click.option("--run", "run_id", type=number, metavar="ID", help="Show what this run has merged.")
@click.option("--stat", is_flag=True, help="Only count the changes in each file.")
def diff(agent: str | None, run_id: int | None, stat: bool) -> None:
    """Show what a member or a run has changed."""
    if run_id is not None:
        changes = open_bus().runs.diff(run_id, agent, stat=stat)
    elif agent is not None:
        changes = open_bus().diff(agent, stat=stat)
    else:
        raise click.UsageError("Name a member, or give a run's id with --run.")
    text = changes.patch or f"{changes.name} has committed nothing that the base lacks.\n"
    if changes.uncommitted or changes.untracked:
        text += f"\nNot committed, and so not for merging:\n{changes.uncommitted}"
        text += "".join(f"Untracked: {one_line(path)}\n" for path in changes.untracked)
    report(changes, unforged(text).removesuffix("\n"))


@command()
@click.argument("agents", nargs=-1, metavar="[AGENT]...", shell_complete=complete_member)
@output.yes_option
def merge(agents: tuple[str, ...], yes: bool) -> None:
    """Gather the members' branches on one branch for review.

    Only what merges cleanly and passes the team file's check is kept. The others are told why.
    Naming members adds their work to what is there. No checkout of yours is touched.
    """

    def confirm(lines: str) -> None:
        output.ask(lambda: lines, yes=yes)

    merged = open_bus().merge(agents, progress=_say, confirm=confirm)
    report(merged, "\n".join([*_left_out(merged), *_outcome(merged)]))
    problems = [*map(_clash, merged.conflicts), *map(_failure, merged.failed)]
    if problems:
        way_out = f"Have them run `git merge {merged.branch}` and mend it, then merge again."
        advice = " ".join(dict.fromkeys(each.advice for each in merged.failed if each.advice))
        if advice:
            way_out += f" Tell them: {advice}"
        if len(merged.told) == len(problems):
            way_out = "They have been told by mail. Merge again once they have committed a fix."
        raise Conflict(" ".join([*problems, way_out]))


def _say(line: str) -> None:
    """A line of progress, for which --json has no room."""
    if not wants_json():
        click.echo(one_line(line))


def _warn(text: str) -> None:
    """Say what in a team has no effect. This goes to stderr, with --json too."""
    click.echo(f"Note: {one_line(text)}", err=True)


def _show_plan(plan: Plan) -> None:
    for text in plan.notes:
        _warn(text)
    lines = [f'Swarm "{plan.name}" would have {plural(len(plan.agents), "member")}:']
    for member in plan.agents:
        traits = {
            "gets the job": member.name == plan.entry,
            "read-only": member.read_only,
            "own worktree": member.worktree,
            "no approvals or sandbox": member.autonomous,
        }
        summary = ", ".join([member.agent, *(word for word, holds in traits.items() if holds)])
        details = {
            "in": f"a worktree of {member.cwd}" if member.worktree and member.cwd else member.cwd,
            "at": member.endpoint,
            "token": member.token_env and f"from ${member.token_env}",
            "env": ", ".join(member.env),
            "model": member.model,
            "command": shlex.join(member.command),
            "args": shlex.join(member.args),
            "allowed": ", ".join(member.allowed_tools),
            "persona": excerpt(member.persona or "", 80),
            "prompt": excerpt(member.prompt or "", 80),
        }
        lines += ["", f"{member.name}: {summary}"]
        lines += [_labelled(f"  {label:<7}  ", text) for label, text in details.items() if text]
    scripts = {"setup": plan.setup, "check": plan.check}
    lines += ["\n" + _labelled(f"{label}: ", line) for label, line in scripts.items() if line]
    report(plan, "\n".join(lines))


def _labelled(label: str, text: str) -> str:
    """Lines stay apart, since a command that is joined to a comment would look like one."""
    margin = "\n" + " " * len(label)
    return label + margin.join(map(one_line, text.strip().split("\n")))


def _left_out(merged: Merged) -> list[str]:
    lines = [
        f"The check of {failed.name}'s work ends:\n{indent(inert(failed.output), '    ')}"
        for failed in merged.failed
        if failed.output
    ]
    lines += [f"{name} has uncommitted changes, which are left out" for name in merged.uncommitted]
    lines += [f"{name} has commits on another branch, which are left out" for name in merged.astray]
    lines += [
        f"{branch} is no member's branch, and is left out" for branch in merged.other_branches
    ]
    if merged.saved:
        lines.append(f"{merged.branch} had commits that no branch has now. See {merged.saved}")
    return lines


def _outcome(merged: Merged) -> list[str]:
    names = [*merged.merged, *(f"{name} (not the latest)" for name in merged.earlier_only)]
    if not names and (merged.conflicts or merged.failed):
        return [f"{merged.branch} has nobody's work"]
    if not names:
        return [f"Nobody has committed anything that {merged.base or 'your branch'} lacks."]
    lines = [f"{merged.branch} has the work of: {', '.join(names)}"]
    if merged.check:
        lines.append(f"It has passed: {one_line(merged.check)}")
    else:
        lines.append("It is unchecked, as the team has no check.")
    return [*lines, f"To review: git diff {merged.base or ''}...{merged.branch}"]


def _clash(clash: Clash) -> str:
    others = " and ".join(clash.against) or "the base"
    return f"{clash.name} is left out, in conflict with {others} over {', '.join(clash.files)}."


def _failure(failed: FailedCheck) -> str:
    also = " The check fails without their work too." if failed.base_fails else ""
    return f"{failed.name} is left out: {failed.reason}.{also}"
