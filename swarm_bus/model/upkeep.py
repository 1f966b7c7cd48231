"""Setting up, checking and cleaning up."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from swarm_bus.model.mail import Swarm


class PairedPhone(NamedTuple):
    server: str
    topic: str
    """Whoever knows it can read alerts and answer them."""
    is_new: bool
    """False if the topic is that of an earlier pairing."""


class Removal(NamedTuple):
    """What a reset or delete took from a swarm."""

    swarm: Swarm
    counts: dict[str, int]
    """Each kind of thing that it held, such as `members` and `messages`."""
    tokens: tuple[str, ...] = ()
    """The A2A members whose tokens went. No backup holds those."""
    backup: str | None = None
    """None in a dry run, and if there was nothing to keep."""
    expired: tuple[str, ...] = ()
    """Older backups that were deleted to make room."""
    open_tabs: tuple[str, ...] = ()
    """The members whose tabs swarm opened, and whose agents run on."""


class Backup(NamedTuple):
    name: str
    swarm: str
    saved_at: datetime
    counts: dict[str, int]
    error: str | None = None
    """Why it cannot be read, if so."""


class Restored(NamedTuple):
    backup: Backup
    replaced: Removal | None
    """What the swarm held until now, if anything."""
    tokenless: tuple[str, ...] = ()
    """A2A members that have to be registered again, with their tokens."""


class Imported(NamedTuple):
    """How much an import added."""

    swarms: int
    members: int
    messages: int
    unread: int


class SetUp(NamedTuple):
    """What installing or uninstalling did for one host."""

    host: str
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    error: str | None


class Health(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"


class Check(NamedTuple):
    """One finding of `doctor`."""

    name: str
    health: Health
    detail: str
    fix: str | None = None


class WebLink(NamedTuple):
    """What `swarm web` gives."""

    url: str
    """The link that pairs one browser or script."""
    port: int
    is_new: bool
    """False if the page was on already."""
