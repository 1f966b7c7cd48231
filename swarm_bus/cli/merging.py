"""Commands that review and gather the members' work."""

from textwrap import indent

import click

from swarm_bus.cli import consent
from swarm_bus.cli.options import command, complete_member, open_bus
from swarm_bus.cli.output import report, wants_json
from swarm_bus.core.text import inert, one_line, unforged
from swarm_bus.errors import Conflict
from swarm_bus.model import Clash, FailedCheck, Merged


@command()
@click.argument("agent", shell_complete=complete_member)
@click.option("--stat", is_flag=True, help="Only count the changes in each file.")
def diff(agent: str, stat: bool) -> None:
    """Show what a member has changed in its worktree."""
    changes = open_bus().diff(agent, stat=stat)
    text = changes.patch or f"{changes.name} has committed nothing that the base lacks.\n"
    if changes.uncommitted or changes.untracked:
        text += f"\nNot committed, and so not for merging:\n{changes.uncommitted}"
        text += "".join(f"Untracked: {one_line(path)}\n" for path in changes.untracked)
    report(changes, unforged(text).removesuffix("\n"))


@command()
@click.argument("agents", nargs=-1, metavar="[AGENT]...", shell_complete=complete_member)
@consent.yes_option
def merge(agents: tuple[str, ...], yes: bool) -> None:
    """Gather the members' branches on one branch for review.

    Only what merges cleanly and passes the team file's check is kept. The others are told why.
    Naming members adds their work to what is there. No checkout of yours is touched.
    """

    def progress(line: str) -> None:
        if not wants_json():
            click.echo(one_line(line))

    def confirm(lines: str) -> None:
        consent.ask(lambda: lines, yes=yes)

    merged = open_bus().merge(agents, progress=progress, confirm=confirm)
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
