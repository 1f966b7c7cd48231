"""`swarm doctor`: what is checked, and the fix for each failure."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from shutil import which

from swarm_bus import config, programs, transports
from swarm_bus.agent import Mode
from swarm_bus.delivery import gate, router
from swarm_bus.delivery.gate import Route
from swarm_bus.errors import SwarmError
from swarm_bus.hosts import Host
from swarm_bus.identity import Caller
from swarm_bus.model import Check, Health
from swarm_bus.paths import Home
from swarm_bus.scope import Scope
from swarm_bus.setup import plan
from swarm_bus.setup.settings import SCRIPT, Settings
from swarm_bus.store import START_AFRESH, Database

_REINSTALL = "Run `swarm install`."
_ROUTES = {
    Route.TYPE: "typed into its pane",
    Route.RING: "a native wake, with no keystrokes",
    Route.NOTICE: "a notice on this terminal, then `swarm inbox`",
}


def run(home: Home, caller: Caller, swarm: str | None) -> list[Check]:
    hosts = plan.present(caller.env)
    found = [*_state(home, caller, swarm), _sqlite(), *_terminals(caller.env)]
    if not hosts:
        found.append(Check("hosts", Health.WARN, "No agent host was found.", "Install one."))
    return found + [check for host in hosts for check in _host(host, home, caller.env)]


def on_path(host: Host, env: Mapping[str, str]) -> Check:
    """Whether the host's shell tool will find `swarm`."""
    found = which("swarm", path=env.get("PATH"))
    name, folder = f"{host.name} PATH", os.path.dirname(found or "") or "~/.local/bin"
    if found and host.uses_login_shell:
        try:
            login = [env.get("SHELL", "/bin/sh"), "-lc", "command -v swarm"]
            found = None if programs.run(login, env=env, timeout=10).returncode else found
        except SwarmError as error:
            return Check(name, Health.WARN, str(error))
    if found:
        return Check(name, Health.OK, found)
    where = "a login shell's PATH" if host.uses_login_shell else "the PATH"
    fix = f'Add export PATH="{folder}:$PATH" to ~/.zprofile or ~/.bash_profile.'
    return Check(name, Health.FAIL, f"swarm is not on {where}, which {host.title} uses.", fix)


def _state(home: Home, caller: Caller, swarm: str | None) -> Iterator[Check]:
    try:
        config.load(home)
        with Database(home, patience=5) as db:
            with db.write():
                verdict = db.value("PRAGMA quick_check(1)")
            fix = None if verdict == "ok" else START_AFRESH
            yield _check("database", f"{home.database}: {verdict}", fix)
            yield _route(Scope(db, caller, swarm))
    except SwarmError as error:
        cause, _, fix = str(error).partition(". ")
        yield Check("database", Health.FAIL, cause, fix or "Correct that, and run this again.")


def _route(scope: Scope) -> Check:
    if not (me := scope.me_if_joined()):
        return Check("this session", Health.OK, "has not joined, so no mail comes here")
    seat, facts = router.survey(scope.db, me)
    verdict = gate.decide(facts)
    now = _ROUTES.get(verdict.route, verdict.reason)
    detail = f'"{me.name}" in swarm "{me.swarm}". Mail now: {now}.'
    if seat.mode is Mode.AGENT:
        busy = "through hooks" if me.hooked else "waits, as no hook has run yet"
        idle = _ROUTES[Route.TYPE] if facts.in_pane else _ROUTES[Route.RING] * bool(facts.bells)
        detail += f" Mid-turn: {busy}. Idle: {idle or 'waits for the next turn'}."
    return Check("this session", Health.OK, detail)


def _sqlite() -> Check:
    version = sqlite3.sqlite_version_info
    if version < (3, 35):
        return _check("sqlite", f"{sqlite3.sqlite_version} is too old.", "Use a newer Python.")
    backported = (3, 44, 6) <= version < (3, 45) or (3, 50, 7) <= version < (3, 51)
    if version >= (3, 51, 3) or backported:
        return _check("sqlite", sqlite3.sqlite_version)
    detail = f"{sqlite3.sqlite_version} may have SQLite's rare WAL-reset bug."
    return Check("sqlite", Health.WARN, detail, "Prefer a Python built with 3.51.3 or later.")


def _terminals(env: Mapping[str, str]) -> Iterator[Check]:
    if not (pane := next(transports.claimed_by(env), None)):
        yield _check("terminal", "not in Cmux or tmux: agents here are woken natively")
        return
    try:
        transports.of(pane).look([pane])
        yield _check("terminal", f"{transports.TERMINALS[pane.terminal].tag} is reachable")
    except SwarmError as error:
        yield _check("terminal", str(error), "Restart it, or unset its leftover variables.")


def _host(host: Host, home: Home, env: Mapping[str, str]) -> Iterator[Check]:
    try:
        yield _check(host.name, programs.run([host.name, "--version"], env=env).stdout.strip())
    except SwarmError as error:
        yield Check(host.name, Health.WARN, str(error), f"Put {host.name} on the PATH.")
    yield on_path(host, env)
    folder = Path(host.folder(env))
    files, skills = plan.files(host, home), plan.skills()
    stale = [name for name, text in files.items() if not _holds(folder / name, text)]
    try:
        settings = Settings(folder / host.settings_file, [])
    except SwarmError as error:
        yield _check(f"{host.name} settings", str(error), "Repair the file.")
        return
    hooks = settings.missing(plan.hooks(host, folder))
    parts = {
        "skills": [name for name in stale if name in skills],
        "hooks": [entry.path[-1] for entry in hooks] + [SCRIPT] * (SCRIPT in stale),
        "allow rules": [str(entry.value) for entry in settings.missing(plan.rules(host))]
        + [name for name in stale if name != SCRIPT and name not in skills],
    }
    for part, missing in parts.items():
        detail = f"missing or outdated: {', '.join(missing[:4])}" if missing else "installed"
        yield _check(f"{host.name} {part}", detail, _REINSTALL if missing else None)
    if not hooks:
        yield host.check_trust(env, settings.get(), SCRIPT)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == os.fsencode(text)


def _check(name: str, detail: str, fix: str | None = None) -> Check:
    return Check(name, Health.FAIL if fix else Health.OK, detail, fix)
