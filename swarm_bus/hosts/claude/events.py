"""Claude Code's hooks."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from swarm_bus.hosts.base.events import ClaudeLikeEvents, HookEvent, Kind, Question
from swarm_bus.hosts.claude import FINAL_ERRORS

_USUAL_CONTINUATIONS = 8
_PLAIN_COMMAND = {"command", "description", "timeout", "run_in_background"}


class Events(ClaudeLikeEvents):
    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        event = super().decode(kind, payload)
        if event.request:
            return _with_request(event, *event.request)
        if kind != "fail":
            return event
        data = json.loads(payload)
        cause = data.get("error", "")
        words = data.get("last_assistant_message") or cause
        return event._replace(error=words, is_final=cause in FINAL_ERRORS)

    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        return [tool_input[key] for key in ("file_path", "notebook_path") if key in tool_input]

    def continue_turn(self, event: HookEvent, words: str) -> str:
        # Blocking would work too, but shows the model its reason twice.
        return self.add_context(event, words)

    def answer(self, event: HookEvent, answers: Sequence[str]) -> str:
        assert event.request
        by_text = {each.text: said for each, said in zip(event.questions, answers, strict=True)}
        return self.grant_with(event, {**event.request.arguments, "answers": by_text})

    def end_turn(self, event: HookEvent, reason: str) -> str | None:
        if event.trigger == "PostToolUseFailure":  # after which it goes on regardless
            return None
        return json.dumps({"continue": False, "stopReason": reason})

    def holds_dialog_back(self, event: HookEvent, env: Mapping[str, str]) -> bool:
        is_one_turn = env.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
        return event.from_subagent or is_one_turn

    def most_continuations(self, env: Mapping[str, str]) -> float:
        chosen = env.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
        return int(chosen) if chosen.isdecimal() else _USUAL_CONTINUATIONS


def _with_request(event: HookEvent, tool: str, arguments: Mapping[str, Any]) -> HookEvent:
    """Its questions and its plans come as requests for permission too."""
    match tool, arguments:
        case "Bash", {"command": str(command)} if arguments.keys() <= _PLAIN_COMMAND:
            return event._replace(command=command)
        case "AskUserQuestion", {"questions": [_, *_] as asked}:
            return event._replace(questions=[_question(each) for each in asked])
    return event._replace(needs_dialog=tool in ("AskUserQuestion", "ExitPlanMode"))


def _question(asked: Mapping[str, Any]) -> Question:
    options = asked.get("options", [])
    lines = [  # each is a sentence, since an alert shows them on one line
        f'"{each["label"]}": {each["description"].rstrip(". ")}.'
        for each in options
        if each.get("description")
    ]
    if asked.get("multiSelect"):
        lines.append("You may choose several.")
    return Question(asked["question"], [each["label"] for each in options], "\n".join(lines))
