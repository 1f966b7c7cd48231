"""GitHub Copilot CLI."""

import json
import shutil
import time

from tests.support import CACHE
from tests.support.host_drivers.base import Driver, Launch, between_last_rules
from tests.support.model import MockModel


class _Model(MockModel):
    failure_headers = (("x-should-retry", "false"),)

    def in_own_terms(self, script):
        others = {key: value for key, value in script.items() if key not in ("RUN", "ASK")}
        command = script.get("RUN") or script.get("ASK")
        call = json.dumps({"command": command, "description": "demo"})
        return {**others, "TOOL": f"bash {call}"} if command else others


class Copilot(Driver):
    name = "copilot"
    model_class = _Model
    launches = {"in-pane": Launch()}  # noqa: RUF012
    edit_args = ("--allow-tool=write",)
    edit_tool = "write"
    shell_tool = "shell"
    skill_prefix = "/"
    ready_text = "/ commands"
    dialog_text = "esc to cancel"
    compacted_text = "Compaction completed"
    needs_install = True
    tells_reset = False

    def configure(self):
        self.folder = self.world.home / ".copilot"
        self.folder.mkdir()
        trusted = {"trustedFolders": [str(self.world.project)]}
        (self.folder / "config.json").write_text(json.dumps(trusted))
        self.write_settings({"experimental": True})  # for extensions
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_MODEL": "mock",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_PKG_CACHE_HOME": str(CACHE / "copilot"),  # or each test unpacks 235 MB
        }

    def write_settings(self, settings):
        (self.folder / "settings.json").write_text(json.dumps(settings))

    def interrupt(self, pane):
        pane.type("\x1b")
        time.sleep(0.2)  # two that come together are read as one key
        pane.type("\x1b")

    def forget_conversations(self):
        shutil.rmtree(self.folder / "session-state")

    def allow_swarm(self):
        script = self.world.bin / self.name
        script.write_text(
            script.read_text().replace('"$@"', "'--allow-tool=shell(swarm:*)' \"$@\"")
        )

    def allow_autonomy(self):
        """Nothing does."""

    def review_hooks(self, agent):
        """It asks none."""

    def call_to_write(self, name):
        call = {"path": str(self.world.project / name), "file_text": "x"}
        return f"create {json.dumps(call)} "

    def call_to_delegate(self, prompt):
        call = {"name": "helper", "description": "help", "agent_type": "general-purpose"}
        return f"task {json.dumps({**call, 'prompt': prompt})} "

    def box(self, screen):
        return between_last_rules(_ruled(screen))

    def has_finished(self, screen):
        footer = _ruled(screen).rpartition("───")[2]
        has_had_turn = bool(self.model.turns())
        return ("Approval" in footer or "Allow All" in footer) and has_had_turn


def _ruled(screen):
    """Where the terminal has told it its colours, it draws a frame in place of the rules."""
    return screen.replace("╻▄▄", "───").replace("╹▀▀", "───")
