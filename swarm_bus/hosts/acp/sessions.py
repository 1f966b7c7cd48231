"""An ACP agent's conversations, in transcripts that swarm writes itself.

Agents choose their sessions' ids, and two may choose the same. So swarm knows a session as
`KEY:ID`, where the key is its own, and names the transcript.
"""

import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from swarm_bus.hosts.acp import NAMED
from swarm_bus.hosts.base.sessions import (
    BaseSessions,
    BaseTokens,
    Called,
    Event,
    Reply,
    Returned,
    Said,
    newest_first,
    transcript_tail,
)
from swarm_bus.model.agent import Binding
from swarm_bus.system.paths import Home

TRANSCRIPTS = "transcripts"  # in the state folder
_EVENTS: dict[str, type[Event]] = {each.__name__: each for each in (Said, Called, Returned)}
_REPLIED = "replied_at"


def session_for(agents_id: str) -> str:
    return f"{os.urandom(8).hex()}:{agents_id}"


def agents_id(session: str) -> str:
    return session.partition(":")[2]


def delete_transcript(home: Home, binding: Binding) -> None:
    """If swarm has written the conversation's. A host's own stays."""
    if binding.host in NAMED and binding.session:
        with suppress(FileNotFoundError):
            os.unlink(_path(home.file(TRANSCRIPTS), binding.session))


class Transcript:
    """The file of one session, for its runner to add to."""

    def __init__(self, home: Home, session: str) -> None:
        self._path = _path(home.folder(TRANSCRIPTS), session)
        self.replied_at: float | None = _replied_at(self._path)
        """When the model was last known to have answered, rather than an error in its place."""

    def add(self, record: Event | Reply) -> None:
        self._write({type(record).__name__: record._asdict()})

    def note_reply(self) -> None:
        self.replied_at = time.time()
        self._write({})

    def _write(self, entry: Mapping[str, object]) -> None:
        with open(self._path, "a", encoding="utf-8") as file:
            file.write(json.dumps({**entry, _REPLIED: self.replied_at}) + "\n")
        # A long entry may fill the part that is read back.
        if len(str(entry)) > 50_000:
            self._write({})


class Sessions(BaseSessions):
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"folder": Home.find(env).file(TRANSCRIPTS)} if session else {}

    def transcript(self, binding: Binding) -> str:
        folder = binding.details.get("folder")
        path = _path(folder, binding.session) if folder and binding.session else ""
        return path if os.path.exists(path) else ""

    def traces(self, binding: Binding) -> list[str]:
        return list(filter(None, [self.transcript(binding)]))

    def replied_at(self, binding: Binding) -> float | None:
        return _replied_at(self.transcript(binding))

    def events_in(self, entry: dict[str, Any]) -> Iterable[Event]:
        return [kind(**entry[name]) for name, kind in _EVENTS.items() if name in entry]

    def can_resume(self, binding: Binding) -> bool:
        """Only the agent can tell. If it cannot, its runner begins anew."""
        return bool(binding.session)


class Tokens(BaseTokens):
    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        return Reply(**json.loads(line)["Reply"]) if line.startswith(b'{"Reply"') else None


def _path(folder: str, session: str) -> str:
    return os.path.join(folder, f"{session.partition(':')[0]}.jsonl")


def _replied_at(path: str) -> float | None:
    entries = newest_first(transcript_tail(path) or b"", _REPLIED.encode())
    return next((entry[_REPLIED] for entry in entries), None)
