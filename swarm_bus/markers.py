"""Files that let the hook script tell, without starting Python, that it has nothing to do.

They are hints: losing one may delay mail and cannot lose it. Each is changed under the database's
write lock, together with the rows that it mirrors.
"""

import os
from contextlib import suppress

from swarm_bus.agent import Agent, Seat
from swarm_bus.paths import Home
from swarm_bus.store import UNREAD, Database


def flag_mail(home: Home, agent: Agent) -> None:
    if name := _name(agent.seat.host, agent.seat.session):
        _create(home, name)
        _create(home, f"{name}.mail.{agent.id}")
        _remove(home, f"{name}.answer")


def clear_mail(home: Home, agent: Agent) -> None:
    if name := _name(agent.seat.host, agent.seat.session):
        _remove(home, f"{name}.mail.{agent.id}")


def leave_answer(home: Home, seat: Seat, mark: str, answer: str) -> None:
    """Have the script itself answer a prompt that holds `mark`, until mail or members change."""
    if name := _name(seat.host, seat.session):
        with suppress(OSError), open(home.file("sessions", f"{name}.answer"), "w") as file:
            file.write(f"{mark}\n{answer}\n")


def sync(db: Database) -> None:
    """Make the markers match the members, after any came, went or changed session."""
    rows = db.rows(
        f"""SELECT id, host, session, process,
               EXISTS (SELECT 1 FROM deliveries WHERE agent_id = agents.id AND {UNREAD})
            FROM agents WHERE left_at IS NULL AND session IS NOT NULL"""
    )
    wanted, kept = set(), set()
    for agent_id, host, session, process, has_mail in rows:
        if name := _name(host, session):
            wanted |= {name, f"{name}.mail.{agent_id}"} if has_mail else {name}
            kept |= {f"{_waiter(process)}.bell", f"{_waiter(process)}.pid"}
    with suppress(OSError):
        found = set(os.listdir(db.home.folder("sessions")))
        for name in wanted - found:
            _create(db.home, name)
        for name in found - wanted - kept:
            path = db.home.file("sessions", name)
            if name.endswith(".bell"):
                _tell_waiter(path, b"stop\n")
            os.unlink(path)


def flag_leases(db: Database) -> None:
    """Date a file to when the last lease ends: a shell can compare times, if not read a clock."""
    until = db.value("SELECT max(expires_at) FROM leases") or 0
    with suppress(OSError), open(db.home.file("leases"), "wb") as file:
        os.utime(file.fileno(), (until, until))


def last_work(home: Home, seat: Seat) -> float:
    """When the script last saw a tool call end, or answered a prompt."""
    try:
        return os.stat(home.file("sessions", _name(seat.host, seat.session) or "none")).st_mtime
    except OSError:
        return 0


def has_waiter(home: Home, seat: Seat) -> bool:
    """Whether a hook has been left sleeping in the session, able to wake it."""
    return os.path.exists(_bell(home, seat))


def rouse_waiter(home: Home, seat: Seat) -> bool:
    return _tell_waiter(_bell(home, seat), b"\n")


def _tell_waiter(path: str, order: bytes) -> bool:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
            pipe.write(order)
    except OSError:  # nobody is reading
        return False
    return True


def _name(host: str | None, session: str | None) -> str | None:
    plain = session and session.replace("-", "").replace("_", "").isalnum()
    return f"{host}.{session}" if plain else None


def _waiter(process: str | None) -> str:
    return f"waiter.{(process or '').partition('@')[0]}"


def _bell(home: Home, seat: Seat) -> str:
    return home.file("sessions", f"{_waiter(seat.process)}.bell")


def _create(home: Home, name: str) -> None:
    with suppress(OSError):
        os.close(os.open(os.path.join(home.folder("sessions"), name), os.O_CREAT, 0o600))


def _remove(home: Home, name: str) -> None:
    with suppress(OSError):
        os.unlink(home.file("sessions", name))
