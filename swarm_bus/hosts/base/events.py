"""Decoding what a host tells its hooks, and encoding what they reply."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "start",  # a session begins, or begins again
    "enter",  # comes just before a prompt; the script makes it a start if the session is unknown
    "prompt",  # a prompt is on its way to the model
    "dialog",  # the user is asked for a permission, and the hook has to be quick
    "approval",  # the same, but the hook may wait for the user's answer and give it
    "shell",  # a shell command, or one of swarm's MCP tools, is about to run
    "edit",  # files are about to be changed
    "tool",  # a tool call has ended
    "stop",  # the turn is about to end, and may be continued
    "fail",  # the turn has ended on an error
    "rest",  # the turn has ended in some other way
    "wait",  # the hook may sleep until there is mail; the script alone handles this
]
"""swarm's names for events. Installed hooks pass them to the script, so none ever changes."""
RUNNERS_HOOK = "SWARM_RUNNERS_HOOK"
"""Holds the member's id, in the hooks that a runner has given its agent."""
Origin = Literal["launch", "clear", "resume", "compaction"]
_ORIGINS: dict[str, Origin] = {
    "startup": "launch",
    "clear": "clear",
    "resume": "resume",
    "compact": "compaction",
}


class ToolCall(NamedTuple):
    """A call of a tool, for which the user's permission is asked."""

    tool: str
    arguments: Mapping[str, object]


class Question(NamedTuple):
    """What a model asks its user, through a tool of its host's."""

    text: str
    options: Sequence[str] = ()
    detail: str = ""
    """What else the user needs in order to choose."""


class HookEvent(NamedTuple):
    """Something that has happened in a session. What a host does not tell keeps its default."""

    kind: Kind
    session: str
    trigger: str = ""
    """The host's own name for the event, for replies that have to repeat it."""
    from_subagent: bool = False
    takes_context: bool = True
    """False if the model would never see `add_context`, of a `start` or an `edit`."""
    permissions: str | None = None
    """The host's name for its permission mode."""
    origin: Origin | None = None
    """Of a `start`."""
    prompt: str = ""
    """Of a `prompt`, or of a `start` that comes with one."""
    command: str = ""
    """Of a `shell` that runs a command line, or an `approval` that asks for nothing but that."""
    is_mcp_call: bool = False
    """Of a `shell` that runs no command line, but swarm's MCP `inbox`, `join` or `leave`."""
    files: Sequence[str] = ()
    """Of an `edit`: the files, as the model has named them."""
    cwd: str = ""
    """The folder to which `files` may be relative."""
    was_continued: bool = False
    """Of a `stop`: the turn has been continued by a hook before."""
    error: str = ""
    """Of a `fail`, in the host's own words."""
    is_final: bool = False
    """Of a `fail`: trying again cannot help."""
    request: ToolCall | None = None
    """Of an `approval`."""
    needs_dialog: bool = False
    """Of an `approval` that wants a choice which only its own dialog can offer."""
    questions: Sequence[Question] = ()
    """Of an `approval` that waits for their answers, or of a `tool` that expects those as mail."""


class BaseEvents(ABC):
    """Each reply is the text that the hook prints."""

    hears_of_resume = True
    """False if a first prompt can overtake the `start` of a resume, which then takes no context."""
    hangs_up_on_answer = False
    """An `approval` hook starts with its dialog open, and is no longer read once that closes."""

    @abstractmethod
    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        """The event that a hook's standard input describes."""

    def add_context(self, event: HookEvent, words: str) -> str:
        """The reply to a `start`, `prompt` or `tool` that shows these words to the model."""
        return self.prepare_context(words)

    @abstractmethod
    def prepare_context(self, words: str) -> str:
        """The same for a prompt that is yet to be submitted. It has to be one line."""

    @abstractmethod
    def continue_turn(self, event: HookEvent, words: str) -> str:
        """The reply to a `stop` that continues the turn with these words."""

    @abstractmethod
    def deny(self, event: HookEvent, reason: str) -> str:
        """The reply to a `shell` or `edit` that stops the call, and tells the model why."""

    def end_turn(self, event: HookEvent, reason: str) -> str | None:
        """The reply to a `tool` that ends the turn and tells the user why, if the host has one."""
        return None

    def grant(self, event: HookEvent) -> str:
        """The reply to an `approval`, if the host has that, which allows the request this once."""
        raise NotImplementedError

    def refuse(self, event: HookEvent, reason: str) -> str:
        """The reply to an `approval` that stops the call, and tells the model why."""
        raise NotImplementedError

    def answer(self, event: HookEvent, answers: Sequence[str]) -> str:
        """The reply to an `approval` that gives the model an answer to each of its questions."""
        raise NotImplementedError

    def holds_dialog_back(self, event: HookEvent, env: Mapping[str, str]) -> bool:
        """Whether the user is asked only once an `approval` hook has ended with no reply."""
        return True

    def most_continuations(self, env: Mapping[str, str]) -> float:
        """How many times running the host lets a hook continue a turn."""
        return float("inf")


class ClaudeLikeEvents(BaseEvents):
    """Hooks that get one flat JSON object, and reply inside `hookSpecificOutput`."""

    @abstractmethod
    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        """The files that a call to one of its edit tools would change."""

    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        data = json.loads(payload)
        event = HookEvent(
            kind,
            session=data["session_id"],
            trigger=data.get("hook_event_name", ""),
            from_subagent=bool(data.get("agent_id")),
            permissions=data.get("permission_mode"),
            origin=_ORIGINS.get(data.get("source", "")),
            prompt=data.get("prompt", ""),
            is_mcp_call=data.get("tool_name", "").startswith("mcp__"),
            cwd=data.get("cwd", ""),
            was_continued=bool(data.get("stop_hook_active")),
        )
        if kind == "shell":
            return event._replace(command=str(data.get("tool_input", {}).get("command", "")))
        if kind == "edit":
            return event._replace(files=self.edited_files(data["tool_input"]))
        if kind == "approval":
            given = data["tool_input"]
            arguments = given if isinstance(given, dict) else {"input": given}
            return event._replace(request=ToolCall(data["tool_name"], arguments))
        return event

    def add_context(self, event: HookEvent, words: str) -> str:
        return _reply(event.trigger, additionalContext=words)

    def prepare_context(self, words: str) -> str:
        return _reply("UserPromptSubmit", additionalContext=words)

    def deny(self, event: HookEvent, reason: str) -> str:
        return _reply(event.trigger, permissionDecision="deny", permissionDecisionReason=reason)

    def grant(self, event: HookEvent) -> str:
        return _reply(event.trigger, decision={"behavior": "allow"})

    def grant_with(self, event: HookEvent, arguments: Mapping[str, object]) -> str:
        return _reply(event.trigger, decision={"behavior": "allow", "updatedInput": arguments})

    def refuse(self, event: HookEvent, reason: str) -> str:
        return _reply(event.trigger, decision={"behavior": "deny", "message": reason})


def _reply(trigger: str, **fields: object) -> str:
    return json.dumps({"hookSpecificOutput": {"hookEventName": trigger, **fields}})
