"""Members' panes: reading them, arranging them, and choosing the terminal for a new one."""

import re
from collections.abc import Mapping

from swarm_bus import terminals
from swarm_bus.errors import Conflict, Invalid, NotFound, suggest
from swarm_bus.hosts import HOSTS
from swarm_bus.identity import permissions
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Workspace
from swarm_bus.model.agent import Agent, Pane
from swarm_bus.store import Database, agent_table, launch_table, secrets
from swarm_bus.system import processes
from swarm_bus.terminals.base import ArrangesTabs, ArrangesWorkspaces, OpensTabs, ReadsAndTypes
from swarm_bus.util import screen
from swarm_bus.util.limits import valid_label

_MAX_LINES = 100_000
_SPARE_ROWS = 200  # for a gap that is closed up, and a wrapped secret that starts above the lines


def read(
    db: Database, agent: Agent, lines: int, *, previous: bool = False, for_agent: bool = False
) -> str:
    """The last lines of a member's screen: as it is, or as it was when its program ended."""
    if not 0 < lines <= _MAX_LINES:
        raise Invalid(f"Ask for 1 to {_MAX_LINES} lines.")
    last = launch_table.find(db, agent)
    is_swarms_tab = last and agent.binding.process in (None, last.process)
    has_ended = is_swarms_tab and last and last.status is not None
    if last and last.last_screen is not None and (has_ended or previous):
        return _last_lines(secrets.mask(db.home)(last.last_screen), lines)
    if previous:
        raise NotFound(f'No earlier screen of "{agent.name}" is kept. Leave out --previous.')
    if agent.left_at:
        raise NotFound(f'"{agent.name}" has left swarm "{agent.swarm}", and no screen is kept.')
    guards_shell = for_agent and not is_swarms_tab
    if guards_shell and agent.binding.pane and not permissions.shows_only_agent(agent):
        raise Conflict(
            f'The pane of "{agent.name}" shows your user\'s own shell, which no agent may read. '
            "Send a message instead."
        )
    return read_live(db, agent, lines, since_start=guards_shell)


def read_live(db: Database, agent: Agent, lines: int, *, since_start: bool = False) -> str:
    """The last lines of a member's pane, with no secret in them."""
    pane = pane_of(agent)
    process = agent.binding.process
    mask = secrets.mask(
        db.home, processes.environment(processes.pid_of(process)) if process else {}
    )
    terminal = terminals.of(pane).require(ReadsAndTypes)
    if since_start:
        shown = terminal.look([pane]).get(pane, screen.Screen(""))
        return _last_lines(mask(_without_shell(agent, shown)), lines)
    return _last_lines(mask(terminal.history(pane, lines + _SPARE_ROWS)), lines)


def rename(agent: Agent, title: str) -> None:
    pane = pane_of(agent)
    terminals.of(pane).require(ArrangesTabs).rename(pane, _valid_title(title))


def move(agent: Agent, workspace: str) -> Workspace:
    pane = pane_of(agent)
    terminal = terminals.of(pane).require(ArrangesWorkspaces)
    target = _find(terminal.workspaces(), workspace)
    terminal.move(pane, target.id)
    return target


def workspaces(scope: Scope) -> list[Workspace]:
    return _nearest(scope).workspaces()


def rename_workspace(scope: Scope, workspace: str, title: str) -> Workspace:
    terminal = _nearest(scope)
    target = _find(terminal.workspaces(), workspace)
    terminal.rename_workspace(target.id, _valid_title(title))
    return _find(terminal.workspaces(), target.id)


def server_for(scope: Scope, tag: str) -> tuple[OpensTabs, Pane | None]:
    """The terminal in which to open a tab, and the caller's own pane if it is in that one."""
    return terminal_for_new_tab(tag, scope.caller.env, scope.caller.binding().pane)


def terminal_for_new_tab(
    tag: str, env: Mapping[str, str], own: Pane | None
) -> tuple[OpensTabs, Pane | None]:
    """The nearest terminal that fits `--terminal`, and the caller's own pane if it is in that."""
    tag = tag.lower()
    if tag not in terminals.CHOICES:
        raise NotFound(f'There is no terminal "{tag}".{suggest(tag, terminals.CHOICES)}')
    names = [name for name, entry in terminals.TERMINALS.items() if tag in ("auto", entry.tag)]
    if own and own.terminal in names:
        return terminals.of(own).require(OpensTabs), own
    for pane in terminals.claimed_by(env):
        if pane.terminal in names:
            return terminals.of(pane).require(OpensTabs), None
    for kind in map(terminals.kind, names):
        if issubclass(kind, OpensTabs):
            server = kind.available(env)
            if server:
                return kind(server), None
    wanted = terminals.those_with(OpensTabs) if tag == "auto" else tag
    raise NotFound(f"Cannot find {wanted}. Install it, or run this inside it.")


def pane_of(agent: Agent) -> Pane:
    if agent.binding.has_runner:
        raise Invalid(
            f'"{agent.name}" has no terminal. To see what it does: swarm transcript {agent.name}. '
            "To write to it, use `swarm send`."
        )
    if not agent.binding.pane:
        raise Invalid(f'"{agent.name}" is not in a pane that swarm knows. Send a message instead.')
    return agent.binding.pane


def _without_shell(agent: Agent, shown: screen.Screen) -> str:
    """What the user did before starting an agent is in the scrollback, or above its banner."""
    rows = [row.text for row in screen.rows(shown)]
    host = HOSTS.get(agent.binding.host or "")
    banner = host and rf"{host.title.removesuffix(' CLI')}( CLI)? \(?v\d"
    starts = [index for index, row in enumerate(rows) if banner and re.search(banner, row)]
    return "\n".join(rows[max(starts, default=0) :])


def _last_lines(text: str, count: int) -> str:
    """A gap, as a full-screen agent leaves above its input box, counts as one blank line."""
    rows = "\n".join(row.rstrip() for row in text.rstrip().split("\n"))
    return "\n".join(re.sub(r"\n{4,}", "\n\n", rows).split("\n")[-count:])


def _nearest(scope: Scope) -> ArrangesWorkspaces:
    """The caller's terminal or, for a caller outside any, that of the swarm's members."""
    theirs = (agent.binding.pane for agent in agent_table.members(scope.db, scope.swarm().id))
    panes = (scope.caller.binding().pane, *terminals.claimed_by(scope.caller.env), *theirs)
    pane = next(filter(None, panes), None)
    terminal = terminals.of(pane) if pane else server_for(scope, "auto")[0]
    return terminal.require(ArrangesWorkspaces)


def _find(listed: list[Workspace], wanted: str) -> Workspace:
    """A workspace by its id or, failing that, by its title."""
    for field in Workspace._fields:
        found = [w for w in listed if getattr(w, field).casefold() == wanted.strip().casefold()]
        if len(found) > 1:
            raise Invalid(f'Several workspaces are titled "{wanted}". Give the id instead.')
        if found:
            return found[0]
    near = suggest(wanted, (workspace.title for workspace in listed))
    raise NotFound(f'There is no workspace "{wanted}".{near} `swarm workspaces` lists them.')


def _valid_title(title: str) -> str:
    valid_label(title, "title")
    has_controls = any(char < " " or "\x7f" <= char < "\xa0" for char in title)
    if has_controls or not title.strip():
        raise Invalid("A title is one line of text, with no control characters.")
    return title
