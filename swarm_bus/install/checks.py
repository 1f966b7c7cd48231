"""`swarm doctor`: what is checked, and the fix for each failure."""

import os
import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from shutil import which

from swarm_bus import plugins, terminals
from swarm_bus.delivery import gate, router
from swarm_bus.delivery.gate import Facts, Route
from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.install import Installed
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.install import disk
from swarm_bus.install.installation import Installation, hosts_present
from swarm_bus.members import alerts
from swarm_bus.model import Check, Health
from swarm_bus.model.agent import Mode, Pane
from swarm_bus.operations import UNASKED
from swarm_bus.store import START_AFRESH, Database, swarm_table
from swarm_bus.system import config, programs
from swarm_bus.system.paths import Home
from swarm_bus.terminals.base import ReadsAndTypes

_REINSTALL = "Run `swarm install`."
_ROUTES = {
    Route.TYPE: "typed into its pane",
    Route.WAKE: "a native wake, with no keystrokes",
    Route.PRINT: "a notice on this terminal, then `swarm inbox`",
}


def run(home: Home, caller: Caller, swarm: str | None) -> list[Check]:
    """Every check, in the order in which they are shown."""
    hosts = hosts_present(caller.env)
    found = [*_state(home, caller, swarm), _sqlite()]
    found += _terminals(caller.env, caller.binding().pane)
    found += _desktop()
    found += plugins.web_checks(home)
    if not hosts:
        found.append(Check("hosts", Health.WARN, "No agent host was found.", "Install one."))
    for host in hosts:
        found += _host(host, home, caller.env)
    return found


def access(host: Host, env: Mapping[str, str]) -> list[Check]:
    """Whether the host's shell tool can run swarm. Only the user can mend what fails here."""
    found = [_on_path(host, env)]
    sandbox = host.install.check_sandbox(_sandbox_layers(host, env), UNASKED)
    if sandbox:
        found.append(sandbox)
    return found


def _state(home: Home, caller: Caller, swarm: str | None) -> Iterator[Check]:
    """Check the settings and the database, and then how mail reaches the caller."""
    try:
        notify = config.load(home).notify
        if notify:
            yield _notify(notify[0], caller.env)
        with Database(home, patience=5) as db:
            with db.write():
                pass  # shows that the lock can be had; the check takes too long to hold it
            fault = db.first_fault()
            fix = START_AFRESH if fault else None
            yield _check("database", f"{home.database}: {fault or 'ok'}", fix)
            yield _route(Scope(db, caller, swarm))
            yield plugins.phone_check(db)
            for swarm_id in swarm_table.linked(db):
                yield from plugins.decider(db, swarm_id).checks()
    except SwarmError as error:
        cause, _, fix = str(error).partition(". ")
        yield Check("database", Health.FAIL, cause, fix or "Correct that, and run this again.")


def _notify(program: str, env: Mapping[str, str]) -> Check:
    path = which(os.path.expanduser(program), path=env.get("PATH"))
    if path and os.path.isabs(path):
        return _check("notify", path)
    return _check("notify", f"{program} cannot be run.", "Give its full path in config.toml.")


def _route(scope: Scope) -> Check:
    """How mail reaches the caller: now and, for an agent, in and between turns."""
    me = scope.me_if_joined()
    if not me:
        return Check("this session", Health.OK, "has not joined, so no mail comes here")
    binding, facts = router.survey(scope.db, me)
    verdict = gate.decide(facts)
    now = _ROUTES.get(verdict.route, verdict.reason)
    detail = f'"{me.name}" in swarm "{me.swarm}". Mail now: {now}.'
    if binding.mode is Mode.AGENT:
        busy = "through hooks" if me.hooked else "waits, as no hook has run yet"
        detail += f" Mid-turn: {busy}. Idle: {_route_when_idle(facts)}."
    return Check("this session", Health.OK, detail)


def _route_when_idle(facts: Facts) -> str:
    if facts.in_pane:
        return _ROUTES[Route.TYPE]
    if facts.wakers:
        return _ROUTES[Route.WAKE]
    return "waits for the next turn"


def _sqlite() -> Check:
    if sqlite3.sqlite_version_info < (3, 35):
        return _check("sqlite", f"{sqlite3.sqlite_version} is too old.", "Use a newer Python.")
    return _check("sqlite", sqlite3.sqlite_version)


def _terminals(env: Mapping[str, str], own: Pane | None) -> list[Check]:
    """The version of each terminal that is installed, and whether the caller's own answers."""
    installed = [terminals.kind(name).check_version(env) for name in terminals.TERMINALS]
    return [*filter(None, installed), _own_terminal(env, own)]


def _own_terminal(env: Mapping[str, str], own: Pane | None) -> Check:
    advice = (terminals.kind(name).check_access(env) for name in terminals.TERMINALS)
    closed = None if own else next(filter(None, advice), None)
    if closed:
        return closed
    pane = own or next(terminals.claimed_by(env), None)
    if not pane:
        detail = f"not in {terminals.those_with(ReadsAndTypes)}: agents need a native wake"
        return Check("terminal", Health.OK, detail)
    terminal, tag = terminals.of(pane), terminals.tag_of(pane)
    if not isinstance(terminal, ReadsAndTypes):
        detail = f"{tag}, which swarm does not read or type into: agents need a native wake"
        return Check("terminal", Health.OK, detail)
    try:
        terminal.look([pane])
    except SwarmError as error:
        fix = "Restart it, or unset its leftover variables."
        return Check("terminal", Health.FAIL, str(error), fix)
    return Check("terminal", Health.OK, f"{tag} is reachable")


def _desktop() -> Iterator[Check]:
    """Send a notification where the desktop may drop it in silence. Only the user can tell."""
    if sys.platform != "darwin":
        return
    allow = (
        'open Script Editor, run `display notification "hello"` in it, and allow Script Editor '
        "in System Settings > Notifications."
    )
    try:
        alerts.notify_desktop("swarm doctor", "Alerts will look like this.")
    except SwarmError as error:
        yield Check("desktop", Health.WARN, str(error), f"To get alerts there, {allow}")
    else:
        yield _check("desktop", f"sent a test notification. If you saw none, {allow}")


def _host(host: Host, home: Home, env: Mapping[str, str]) -> Iterator[Check]:
    yield host.check_version(env)
    yield from access(host, env)
    try:
        yield from _installed(Installation(host, home, env))
    except (SwarmError, OSError) as error:
        yield _check(f"{host.name} settings", str(error), "Repair the file.")
    for ability, reason in host.lacks.items():
        yield _check(f"{host.name} {ability}", f"not available: {reason}")


def runs_hooks(host: Host, home: Home, env: Mapping[str, str]) -> bool:
    """Whether a host has swarm's hooks as they are now, and is not known to pass them over."""
    try:
        found = {each.name: each.health for each in _installed(Installation(host, home, env))}
    except (SwarmError, OSError):
        return False
    is_trusted = found.get(f"{host.name} hook trust") is not Health.FAIL
    return found[f"{host.name} hooks"] is Health.OK and is_trusted


def _installed(installation: Installation) -> Iterator[Check]:
    """Check what `swarm install` writes, and that the host will run the hooks."""
    settings = installation.settings()
    hooks = [hook.trigger for hook in settings.missing_hooks()] if settings else []
    rules = [str(rule.value) for rule in settings.missing_rules()] if settings else []
    host = installation.host
    has_plugin = host.install.has_plugin(_sandbox_layers(host, installation.env))
    if has_plugin and not installation.script.exists():
        yield from _plugin_alone(host, rules)
    else:
        yield _part(installation, "skills", [], installation.skills)
        yield _part(installation, "hooks", hooks, installation.hook_files)
        yield _part(installation, "allow rules", rules, installation.rule_files)
        if has_plugin:
            yield _check(f"{host.name} plugin", "on, and its hooks give way to the installed ones")
        if hooks:
            return
    values = settings.get() if settings else {}
    trust = host.install.check_trust(
        Installed(installation.env, values, installation.calls.calls_script)
    )
    if trust:
        yield trust


def _plugin_alone(host: Host, missing_rules: list[str]) -> Iterator[Check]:
    """A plugin has the skills and hooks, but cannot allow commands."""
    yield _check(f"{host.name} skills", "from the plugin")
    yield _check(f"{host.name} hooks", "from the plugin")
    name = f"{host.name} allow rules"
    if missing_rules:
        detail = f"The plugin has none, so {host.title} may ask before each swarm command."
        yield Check(name, Health.WARN, detail, _REINSTALL)
    else:
        yield _check(name, "installed")


def _part(
    installation: Installation, part: str, missing_entries: list[str], paths: Iterable[Path]
) -> Check:
    """Check one part of an installation: its entries in the settings, and its whole files."""
    name = f"{installation.host.name} {part}"
    missing = list(missing_entries)
    kept = []
    for path in paths:
        if installation.is_users(path):
            kept.append(str(path))
        elif disk.read(path) != os.fsencode(installation.files[path]):
            missing.append(str(path))
    if missing:
        more = f" and {len(missing) - 4} more" if missing[4:] else ""
        return _check(name, f"missing or outdated: {', '.join(missing[:4])}{more}", _REINSTALL)
    if kept:
        fix = "To use swarm's, move yours away and run `swarm install`."
        return Check(name, Health.WARN, f"your own, and not updated: {', '.join(kept)}", fix)
    return _check(name, "installed")


def _sandbox_layers(host: Host, env: Mapping[str, str]) -> list[object]:
    """The settings that may set up the host's sandbox here, the strongest last."""
    layers = []
    for path in host.install.sandbox_settings(env, _projects()):
        with suppress(Invalid, OSError):  # the host cannot use such a file either
            layers.append(disk.load_json(Path(path)))
    return layers


def _projects() -> list[str]:
    """The current repository, and then the current folder if that is another."""
    here = Path()
    with suppress(FileNotFoundError):  # the current folder has been deleted
        here = Path.cwd()
    for folder in (here, *here.parents):
        if os.path.exists(folder / ".git"):
            return list(dict.fromkeys([str(folder), str(here)]))
    return [str(here)]


def _on_path(host: Host, env: Mapping[str, str]) -> Check:
    """Whether the host's shell tool will find `swarm`."""
    name = f"{host.name} PATH"
    uses_login_shell = host.install.uses_login_shell
    program = which("swarm", path=env.get("PATH"))
    try:
        if program and (not uses_login_shell or _login_shell_finds_swarm(env)):
            return Check(name, Health.OK, program)
    except SwarmError as error:
        return Check(name, Health.WARN, str(error))
    where = "a login shell's PATH" if uses_login_shell else "the PATH"
    folder = os.path.dirname(os.path.abspath(program)) if program else _install_folder(env)
    quoted = re.sub(r'["$`\\]', r"\\\g<0>", folder)
    fix = f'Add export PATH="{quoted}:$PATH" to ~/.zprofile or ~/.bash_profile.'
    return Check(name, Health.FAIL, f"swarm is not on {where}, which {host.title} uses.", fix)


def _install_folder(env: Mapping[str, str]) -> str:
    """The folder that has the `swarm` command: where install.sh links it, or else beside Python."""
    linked = env.get("XDG_BIN_HOME") or os.path.expanduser("~/.local/bin")
    own = os.path.dirname(sys.executable)
    return own if which("swarm", path=own) and not which("swarm", path=linked) else linked


def _login_shell_finds_swarm(env: Mapping[str, str]) -> bool:
    argv = [env.get("SHELL", "/bin/sh"), "-lc", "command -v swarm"]
    return programs.run(argv, env=env, timeout=10).returncode == 0


def _check(name: str, detail: str, fix: str | None = None) -> Check:
    """A check that has failed if there is something to fix."""
    return Check(name, Health.FAIL if fix else Health.OK, detail, fix)
