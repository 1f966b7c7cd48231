"""Gemini CLI's transcripts: a line for each message, and others that take messages back."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from swarm_bus.hosts.base.sessions import newest_first, transcript_tail

Entry = dict[str, Any]


def entries(path: str) -> Iterator[Entry]:
    """The last of its lines, newest first."""
    return newest_first(transcript_tail(path) or b"", b"{")


def last_event(path: str) -> Entry:
    """The newest prompt, result, reply or error. Nothing, if the session was reopened since."""
    for entry in entries(path):
        if "sessionId" in entry.get("$set", {}):
            break
        if entry.get("type") in ("user", "gemini", "error") or is_cancellation(entry):
            return entry
    return {}


def is_cancellation(entry: Entry) -> bool:
    return (entry.get("type"), entry.get("content")) == ("info", "Request cancelled.")


def is_retraction(entry: Entry) -> bool:
    return "$rewindTo" in entry or bool(entry.get("$patch", {}).get("removeIds"))


def has_reply(path: str) -> bool:
    """Whether the conversation holds a reply that has not been taken back."""
    kinds: dict[str, str] = {}
    with suppress(OSError), open(path, "rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):
                _replay(json.loads(line), kinds)
    return "gemini" in kinds.values()


def of_subagents(path: str, session: str) -> list[str]:
    """The transcripts of a session's subagents, given its own."""
    folder = os.path.join(os.path.dirname(path), session)
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return [os.path.join(folder, name) for name in names if name.endswith(".jsonl")]


def _replay(entry: object, kinds: dict[str, str]) -> None:
    """Apply a line to the kinds of the messages so far, which are in order and by id."""
    match entry:
        case {"id": str(message), "type": str(kind)}:
            kinds[message] = kind
        case {"$rewindTo": str(first)}:
            while first in kinds:
                kinds.popitem()
        case {"$patch": {"removeIds": list(removed)}}:
            for message in removed:
                kinds.pop(message, None)
