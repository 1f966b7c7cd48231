"""Files that let the hook script tell, without starting Python, that it has nothing to do.

They are hints: losing one may delay mail and cannot lose it. Each is changed under the database's
write lock, together with the rows that it mirrors.
"""

import os
import re
import stat
from contextlib import suppress

from swarm_bus.model.agent import Agent, Binding
from swarm_bus.store import UNREAD, Database
from swarm_bus.system.paths import Home, is_blank

_MAX_BYTES = 64 * 1024
_NOBODY = 0
"""No member has this id. Its mail is never read, so the script starts Python at each tool call."""


def flag_mail(home: Home, agent: Agent) -> None:
    """Have the script start Python at the agent's next hook."""
    name = _name(agent.binding.host, agent.binding.session)
    if name:
        _create(home, name)
        _create(home, f"{name}.mail.{agent.id}")
        drop_answer(home, agent.binding)


def clear_mail(home: Home, agent: Agent) -> None:
    name = _name(agent.binding.host, agent.binding.session)
    if name:
        _remove(home, f"{name}.mail.{agent.id}")


def leave_answer(home: Home, binding: Binding, mark: str, answer: str) -> None:
    """Have the script itself answer a prompt that holds `mark`, until mail or members change."""
    name = _name(binding.host, binding.session)
    if name:
        with suppress(OSError), open(home.file("sessions", f"{name}.answer"), "w") as file:
            file.write(f"{mark}\n{answer}\n")


def drop_answer(home: Home, binding: Binding) -> None:
    _remove(home, f"{_name(binding.host, binding.session)}.answer")


def has_answered(home: Home, binding: Binding) -> bool:
    """Whether the script has given the answer that was left for it, which it then empties."""
    path = home.file("sessions", f"{_name(binding.host, binding.session)}.answer")
    try:
        return os.stat(path).st_size == 0
    except OSError:
        return False


def sync(db: Database) -> None:
    """Make the markers match the members, after any came, went, or changed session or limit."""
    rows = db.rows(
        f"""SELECT id, host, session, process,
               EXISTS (SELECT 1 FROM deliveries WHERE agent_id = agents.id AND {UNREAD}),
               swarm_id IN (SELECT swarm_id FROM team_settings
                            WHERE key IN ('max_tokens', 'max_cost') AND value != 'null'
                            UNION SELECT swarm_id FROM shared_limits
                            WHERE json_extract(limits, '$[0]') OR json_extract(limits, '$[1]')),
               swarm_id IN (SELECT swarm_id FROM runs
                            WHERE ended_at IS NULL AND json_extract(job, '$.place') = 'tabs')
            FROM agents WHERE left_at IS NULL AND session IS NOT NULL"""
    )
    wanted = _awaiting_session(db)
    kept = set()  # the script makes these itself
    for agent_id, host, session, process, has_mail, has_limit, has_run in rows:
        name = _name(host, session)
        if name:
            wanted.add(name)
            if has_mail:
                wanted.add(f"{name}.mail.{agent_id}")
            if has_limit:
                wanted.add(f"{name}.mail.{_NOBODY}")
            if has_run:
                wanted.add(f"{name}.edits")
            kept |= {f"{_waiter(process)}.bell", f"{_waiter(process)}.pid"}
    with suppress(OSError):
        found = set(os.listdir(db.home.folder("sessions")))
        for name in wanted - found:
            _create(db.home, name)
        for name in found - wanted - kept:
            with suppress(OSError):
                _discard(db.home.file("sessions", name))


def _awaiting_session(db: Database) -> set[str]:
    """The markers that send all of a host's hooks to Python, for one to tell a member's session."""
    from swarm_bus.hosts import HOSTS

    rows = db.rows(
        "SELECT host FROM agents WHERE left_at IS NULL AND session IS NULL AND process IS NOT NULL"
    )
    return {
        f"{host}.unknown" for (host,) in rows if host in HOSTS and not HOSTS[host].tells_session
    }


def _discard(path: str) -> None:
    """Remove a file that is no longer wanted, unless it is the user's."""
    if _is_marker(path):
        if path.endswith(".bell"):
            _tell_waiter(path, b"stop\n")
        os.unlink(path)


def _is_marker(path: str) -> bool:
    """Whether a file has both the name and the contents that swarm or its hook script gives."""
    from swarm_bus.hosts import HOSTS

    name = os.path.basename(path)
    file = os.lstat(path)
    session = rf"({'|'.join(HOSTS)})\.[\w-]+"
    if re.fullmatch(r"waiter\.\d+\.bell", name):
        return stat.S_ISFIFO(file.st_mode)
    if not stat.S_ISREG(file.st_mode):
        return False
    if re.fullmatch(r"waiter\.\d+\.pid", name):
        return _is_empty_or_matches(path, rb"\d+\n")
    if re.fullmatch(rf"{session}\.answer", name):
        return _is_empty_or_matches(path, rb"\[#\d+\]\n.+\n")
    is_private_and_empty = stat.S_IMODE(file.st_mode) == 0o600 and not file.st_size
    return is_private_and_empty and bool(re.fullmatch(rf"{session}(\.mail\.\d+|\.edits)?", name))


def _is_empty_or_matches(path: str, pattern: bytes) -> bool:
    with open(path, "rb") as file:
        contents = file.read(_MAX_BYTES)
    return not contents or bool(re.fullmatch(pattern, contents))


def flag_leases(db: Database) -> None:
    """Date a file to when the last lease ends: a shell can compare times, if not read a clock.

    Where the user has a file of that name, the script asks Python about every edit instead.
    """
    path = db.home.file("leases")
    if not is_blank(path):
        return
    from swarm_bus.store import lease_table

    until = lease_table.last_expiry(db)
    with suppress(OSError), open(path, "ab") as file:
        os.utime(file.fileno(), (until, until))


def last_work(home: Home, binding: Binding) -> float:
    """When the script last saw a tool call end, or answered a prompt."""
    path = home.file("sessions", _name(binding.host, binding.session) or "none")
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0


def has_waiter(home: Home, binding: Binding) -> bool:
    """Whether a hook has been left sleeping in the session, able to wake it."""
    return os.path.exists(_waiter_pipe(home, binding))


def wake_waiter(home: Home, binding: Binding) -> bool:
    """Have the sleeping hook wake its session, and return whether it was listening."""
    return _tell_waiter(_waiter_pipe(home, binding), b"\n")


def _tell_waiter(path: str, signal: bytes) -> bool:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
            pipe.write(signal)
    except OSError:  # nobody is reading
        return False
    return True


def _name(host: str | None, session: str | None) -> str | None:
    """What a session's markers are named after. None if its id is unfit for a file name."""
    plain = session and session.replace("-", "").replace("_", "").isalnum()
    return f"{host}.{session}" if plain else None


def _waiter(process: str | None) -> str:
    return f"waiter.{(process or '').partition('@')[0]}"


def _waiter_pipe(home: Home, binding: Binding) -> str:
    return home.file("sessions", f"{_waiter(binding.process)}.bell")


def _create(home: Home, name: str) -> None:
    with suppress(OSError):
        os.close(os.open(os.path.join(home.folder("sessions"), name), os.O_CREAT, 0o600))


def _remove(home: Home, name: str) -> None:
    with suppress(OSError):
        os.unlink(home.file("sessions", name))
