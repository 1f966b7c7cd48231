"""Commands for runs and reports."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import click
from click.core import ParameterSource

from swarm_bus.cli import output
from swarm_bus.cli.parser import (
    command,
    complete_member,
    duration,
    interrupt_on_termination,
    long_duration,
    number,
    open_bus,
)
from swarm_bus.cli.teams import prompt_from, prompt_options, team_options
from swarm_bus.errors import SwarmError, WaitTimeout
from swarm_bus.model import Role, Run, RunState, TranscriptEntry, to_json
from swarm_bus.runs import texts
from swarm_bus.util.page import Page, as_markdown, lines_of
from swarm_bus.util.text import PREVIEW, excerpt, one_line, plural, printable

_TOOL_LINES = 20
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    help="By default, text.",
)


@command()
@click.argument("file", required=False)
@team_options
@prompt_options
@click.option(
    "--issue", type=number, metavar="NUMBER", help="Take the job from this issue, and --open-pr."
)
@click.option("--open-pr", is_flag=True, help="Push the work, and open a pull request for it.")
@click.option("--detach", is_flag=True, help="Return at once, and let it go on in the background.")
@click.option(
    "--timeout",
    type=duration,
    metavar="DURATION",
    help="Then end it, with status 3. With --wait, end only the wait.",
)
@click.option("--read-only", is_flag=True, help="Let no member change a file.")
@click.option("--merge", is_flag=True, help="Gather the members' branches at the end.")
@click.option(
    "--max-iterations",
    type=click.IntRange(1),
    metavar="N",
    help="Run the team's check up to N times, handing each failure back. By default, as the "
    "team file says, or else once, or 3 times with --detach.",
)
@click.option(
    "--output",
    "whose",
    type=click.Choice(["entry", "all", "raw"], case_sensitive=False),
    default="entry",
    help="The entry member's last answer (the default), everyone's, or their programs' own lines.",
)
@format_option
@click.option("--output-file", metavar="PATH", help="Write to this file, and not to stdout.")
@click.option("--resume", "run_id", type=number, metavar="ID", help="Go on with this run.")
@click.option("--wait", "awaited", type=number, metavar="ID", help="Wait for this run's result.")
@click.option("--cancel", "cancelled", type=number, metavar="ID", help="End this run.")
def run(
    file: str | None,
    template: str | None,
    values: dict[str, str],
    prompt: str | None,
    prompt_file: str | None,
    issue: int | None,
    open_pr: bool,
    detach: bool,
    timeout: float | None,
    read_only: bool,
    merge: bool,
    max_iterations: int | None,
    whose: str,
    form: str | None,
    output_file: str | None,
    run_id: int | None,
    awaited: int | None,
    cancelled: int | None,
) -> None:
    """Have a team do one job with no terminal, and print the result.

    The team is in FILE, by default swarm.toml. Progress goes to stderr.
    """
    _choose_format(form)
    refuse_beside("awaited", "timeout", "whose", "form", "output_file")
    refuse_beside("cancelled", "form")
    if detach and (output_file or whose != "entry" or form == "markdown"):
        raise click.UsageError("--detach prints no result. Give these options to --wait.")
    if awaited is not None and whose == "raw":
        raise click.UsageError("--output raw is only for a run in the foreground.")
    if run_id is not None and (file or template or values):
        raise click.UsageError("--resume takes the team and its values from that run.")
    if run_id is not None and (issue is not None or open_pr):
        raise click.UsageError("--resume takes the issue and the pull request from that run.")
    if whose == "raw" and (output.wants_json() or form == "markdown"):
        raise click.UsageError("--output raw has a format of its own.")
    if cancelled is not None:
        ended = open_bus().runs.cancel(cancelled)
        output.report(ended, f"{texts.headline(ended)}.")
        return
    prompt = prompt_from(prompt, prompt_file)
    interrupt_on_termination()
    with _Destination(output_file) as destination:

        def raw(name: str, line: str) -> None:
            if whose == "raw":
                destination.write(json.dumps({"agent": name, "line": line}))

        runs = open_bus().runs
        if awaited is not None:
            ended = runs.wait(awaited, timeout=timeout)
        elif run_id is None:
            ended = runs.start(
                file,
                template=template,
                prompt=prompt,
                values=values,
                issue=issue,
                open_pr=open_pr,
                timeout=timeout,
                read_only=read_only,
                merge=merge,
                max_iterations=max_iterations,
                detach=detach,
                progress=show_progress,
                raw=raw,
            )
        else:
            ended = runs.resume(
                run_id,
                prompt=prompt,
                timeout=timeout,
                read_only=read_only,
                merge=merge,
                max_iterations=max_iterations,
                detach=detach,
                progress=show_progress,
                raw=raw,
            )
        if detach:
            output.report(ended, f"To wait for it: swarm run --wait {ended.id}")
            return
        if whose != "raw":
            destination.write(_result(ended, whose, form))
    _conclude(ended)


@command()
def runs() -> None:
    """List the runs so far."""
    bus = open_bus()
    found = bus.runs.list()
    for_agent = bus.runs.is_for_agent
    rows = [
        (
            str(each.id),
            each.state,
            each.swarm,
            output.clock(each.started_at),
            _in_short(each, for_agent),
            excerpt(each.error or each.forge_error or "", PREVIEW),
        )
        for each in found
    ]
    output.report(found, output.table(rows) or "No runs yet. `swarm run` starts one.")


@command()
@click.option(
    "--since", type=long_duration, metavar="DURATION", help="Leave out what was over by then."
)
@click.option("--run", "run_id", type=number, metavar="ID", help="Report on this run instead.")
@click.option("--all", "every_swarm", is_flag=True, help="Report on every swarm.")
@format_option
@click.option("--pr", type=number, metavar="NUMBER", help="Post it on this pull request.")
def report(
    since: float | None, run_id: int | None, every_swarm: bool, form: str | None, pr: int | None
) -> None:
    """Say how each run went, what needs you and what is stuck."""
    _choose_format(form)
    if since is not None and run_id is not None:
        raise click.UsageError("Give --since or --run, not both.")
    if every_swarm and (run_id is not None or pr is not None):
        raise click.UsageError("--all goes with neither --run nor --pr.")
    bus = open_bus()
    render = as_markdown if form == "markdown" else as_text
    brief = not output.wants_json()
    for_agent = bus.runs.is_for_agent
    if every_swarm:
        reports = bus.reports(since=since, brief=brief)
        pages = [render(texts.page_of(each, for_agent=for_agent)) for each in reports]
        output.report(reports, "\n\n".join(pages) or "There is no swarm yet.")
    elif pr is not None:
        posted = bus.post_report(pr, since=since) if run_id is None else bus.runs.post(run_id, pr)
        output.report(posted, f"{'Updated' if posted.updated else 'Posted'} {posted.url}")
    elif run_id is None:
        found = bus.report(since=since, brief=brief)
        output.report(found, render(texts.page_of(found, for_agent=for_agent)))
    else:
        run = bus.runs.get(run_id)
        output.report(run, render(texts.page_of_run(run, for_agent=for_agent)))


@command()
@click.argument("agent", shell_complete=complete_member)
@click.option("--run", "run_id", type=number, metavar="ID", help="Only what it did in this run.")
@click.option("--lines", type=click.IntRange(1), metavar="N", help="Only the last N entries.")
def transcript(agent: str, run_id: int | None, lines: int | None) -> None:
    """Show what a member was told, said and did."""
    entries = open_bus().transcript(agent, run=run_id, lines=lines)
    text = "\n".join(line for entry in entries for line in _entry_as_text(entry))
    output.report(entries, text or "It has had no turn in that time.")


def _entry_as_text(entry: TranscriptEntry) -> list[str]:
    """A bar before each line keeps the text from passing for another entry."""
    who = f"{entry.role} {entry.tool or ''}".strip()
    lines = lines_of(entry.text.strip("\n"))
    shown = lines[:_TOOL_LINES] if entry.role is Role.TOOL else lines
    rest = len(lines) - len(shown)
    return [
        one_line(f"{output.clock(entry.at)}  {who}{' returned' if entry.is_result else ''}"),
        *(f"  | {line}" for line in shown),
        *([f"  And {plural(rest, 'more line')}: --json has them all."] if rest else []),
    ]


def as_text(page: Page) -> str:
    """The page for a terminal, with a bar before each line of someone's words."""
    lines = [one_line(page.title), one_line(page.summary)]
    for section in page.sections:
        lines += ["", one_line(section.title.upper())]
        lines += [f"  | {line}" for line in lines_of(section.text)]
        for item in section.items:
            lines.append(f"  {one_line(item.line)}")
            lines += [f"      | {line}" for line in lines_of(item.quote)]
            lines += [f"      {one_line(line)}" for line in item.below]
        lines += [f"  {row}" for row in lines_of(output.table(section.rows))]
        if section.footer:
            lines.append(f"  {one_line(section.footer)}")
    return "\n".join(lines)


def refuse_beside(name: str, *allowed: str) -> None:
    """If the option with this name is given, refuse any other that is not `allowed`."""
    context = click.get_current_context()
    given = {
        each.name: each.opts[0]
        for each in context.command.params
        if each.name in context.params
        and context.get_parameter_source(each.name) is ParameterSource.COMMANDLINE
    }
    others = [flag for other, flag in given.items() if other not in (name, *allowed)]
    if name in given and others:
        raise click.UsageError(f"{given[name]} cannot be combined with {others[0]}.")


def _choose_format(form: str | None) -> None:
    """--format json is --json."""
    if output.wants_json() and form not in (None, "json"):
        raise click.UsageError(f"Give --json or --format {form}, not both.")
    if form == "json":
        click.get_current_context().meta["json"] = True


class _Destination(ExitStack):
    """Stdout, or a file. That is tried at once, but made or emptied only when there is a result.

    Until then a member might commit it, or clear it away.
    """

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._path = None if path is None else Path(os.path.expanduser(path))
        self._file: IO[str] | None = None
        if self._path and not self._path.is_fifo():  # whose reader would take that for the end
            is_new = not os.path.lexists(self._path)
            self._path.open("x" if is_new else "a").close()
            if is_new:
                self._path.unlink()

    def write(self, text: str) -> None:
        if self._path and not self._file:
            self._file = self.enter_context(self._path.open("w", encoding="utf-8"))
        if text:
            click.echo(printable(text), self._file)


def show_progress(line: str) -> None:
    """The work goes on when nobody reads this any more."""
    try:
        click.echo(one_line(line), err=True)
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def _result(ended: Run, whose: str, form: str | None) -> str:
    if output.wants_json():
        return json.dumps(to_json(ended))
    if form == "markdown":
        return as_markdown(texts.page_of_run(ended, for_agent=open_bus().runs.is_for_agent))
    if whose == "entry":
        return ended.result or ""
    return "\n\n".join(f"{each.name}:\n{each.result or '(no answer)'}" for each in ended.agents)


def _conclude(ended: Run) -> None:
    """Say how it has ended, as the error that sets the exit status unless it is done."""
    line = f"{texts.headline(ended)}. {texts.outcome(ended)}".rstrip()
    if ended.state is RunState.DONE and ended.forge_error:
        raise SwarmError(line)
    if ended.state is RunState.DONE:
        show_progress(line)
        return
    error = WaitTimeout if ended.state is RunState.TIMEOUT else SwarmError
    raise error(f"{line} To go on: swarm run --resume {ended.id}")


def _in_short(each: Run, for_agent: bool) -> str:
    links = {"issue": each.issue, "pull request": each.pr}
    named = ", ".join(
        f"{kind} {item.number} ({item.state})" for kind, item in links.items() if item
    )
    job = texts.job_of(each)
    if each.issue:  # whose number is named already
        job = "" if for_agent else job.removeprefix(f"Issue {each.issue.number}: ")
    return ": ".join(filter(None, [named, excerpt(job, PREVIEW)]))
