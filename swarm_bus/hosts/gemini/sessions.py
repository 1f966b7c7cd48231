"""Gemini CLI's running sessions, of which only their transcripts tell."""

import glob
import os
import re
from collections.abc import Mapping

from swarm_bus.core.agent import Binding
from swarm_bus.core.failure import Failure
from swarm_bus.hosts.base.sessions import (
    BaseSessions,
    Waker,
    entries_with,
    time_of,
    time_of_last,
    transcript_tail,
)
from swarm_bus.hosts.gemini import HOST, transcript
from swarm_bus.model import State
from swarm_bus.system import processes

_FINAL = (
    r'"code":\s*4(?!08|29|99)\d\d\b|INVALID_ARGUMENT|UNAUTHENTICATED|PERMISSION_DENIED'
    r"|API key not valid"
)


class Sessions(BaseSessions):
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        # A runner's home is temporary, and only links to the user's transcripts.
        return {"projects": os.path.realpath(os.path.join(HOST.folder(env), "tmp"))}

    def wakers(self, binding: Binding) -> list[Waker]:
        return []

    def transcript(self, binding: Binding) -> str:
        """A resume may leave a second, empty one."""
        if not binding.session:
            return ""
        name = f"session-*-{glob.escape(binding.session[:8])}.jsonl"
        paths = glob.glob(f"{glob.escape(binding.details['projects'])}/*/chats/{name}")
        try:
            return max(paths, key=os.path.getsize, default="")
        except OSError:
            return ""

    def report(self, binding: Binding) -> State | None:
        """No hook runs when the user ends a turn.

        An earlier process's last turn does not count: while it resumes, a prompt is lost.
        """
        last = transcript.last_event(self.transcript(binding))
        if not transcript.is_cancellation(last):
            return None
        return State.IDLE if time_of(last) > processes.started_at(binding.process) else None

    def failure(self, binding: Binding) -> Failure | None:
        match transcript.last_event(self.transcript(binding)):
            case {"type": "error", "content": str(text)} as entry if "[API Error" in text:
                return Failure(time_of(entry), text, bool(re.search(_FINAL, text)))
        return None

    def has_dropped_prompt(self, binding: Binding) -> bool:
        """It keeps a failed request only if that held the result of a tool call."""
        for entry in transcript.entries(self.transcript(binding)):
            if transcript.is_retraction(entry):
                return True
            if entry.get("type") in ("user", "gemini"):
                break
        return False

    def replied_at(self, binding: Binding) -> float | None:
        tail = transcript_tail(self.transcript(binding)) or b""
        return time_of_last(tail, lambda entry: entry.get("type") == "gemini")

    def traces(self, binding: Binding) -> list[str]:
        path = self.transcript(binding)
        return [path, *transcript.of_subagents(path, binding.session or "")] if path else []

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        tail = transcript_tail(self.transcript(binding))
        if tail is None:
            return None
        return any(
            b'"type":"user"' in entry and b'"functionResponse"' not in entry
            for entry in entries_with(tail, line)
        )

    def can_resume(self, binding: Binding) -> bool:
        return transcript.has_reply(self.transcript(binding))
