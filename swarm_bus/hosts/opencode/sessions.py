"""OpenCode's sessions, as its database shows them."""

from collections.abc import Mapping

from swarm_bus.core.agent import Binding
from swarm_bus.core.failure import Failure
from swarm_bus.hosts.base.sessions import BaseSessions, Waker
from swarm_bus.hosts.opencode import failures
from swarm_bus.hosts.opencode.history import History, database_for
from swarm_bus.system import processes


class Sessions(BaseSessions):
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"database": database_for(env)}

    def wakers(self, binding: Binding) -> list[Waker]:
        return []  # it listens on no port unless told to, so the plugin leaves a hook asleep

    def failure(self, binding: Binding) -> Failure | None:
        match _history(binding).last_message():
            case {"error": {"name": "MessageAbortedError"}}:
                return None
            case {"error": dict(error), "time": {"completed": at}}:
                is_current = at / 1000 > processes.started_at(binding.process)
                return failures.of_error(error, at / 1000) if is_current else None
        return None

    def replied_at(self, binding: Binding) -> float | None:
        history = _history(binding)
        return history.replied_at() or history.began_at()

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        prompts = _history(binding).recent_prompts()
        return any(line in prompt for prompt in prompts) if prompts else None

    def transcript(self, binding: Binding) -> str:
        return _history(binding).path if self.can_resume(binding) else ""

    def can_resume(self, binding: Binding) -> bool:
        return _history(binding).began_at() is not None


def _history(binding: Binding) -> History:
    return History(binding.details.get("database", ""), binding.session or "")
