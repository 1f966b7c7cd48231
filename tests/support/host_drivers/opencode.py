"""OpenCode, which talks to the scripted model through Anthropic's API."""

import json
import re

from tests.support.host_drivers.base import Driver, Launch


class OpenCode(Driver):
    name = "opencode"
    launches = {"no-pane": Launch(in_pane=False)}  # noqa: RUF012
    skill_prefix = "/"
    ready_text = "ctrl+p"
    dialog_text = "Permission required"
    compacted_text = "Compaction ·.*·"
    after_command = ""
    needs_install = True

    def configure(self):
        self.folder = self.world.home / ".config/opencode"
        self.folder.mkdir(parents=True)
        self.write_settings({})
        state = self.world.home / ".local/state/opencode"
        state.mkdir(parents=True)
        (state / "kv.json").write_text('{"animations_enabled": false}')  # they take a whole core
        return {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "npm_config_offline": "true",  # it would fetch the types that plugins may import
        }

    def write_settings(self, settings):
        """By default it asks for next to nothing, so these have it ask before `touch`."""
        provider = {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"mock": {}, "other": {}, "gpt-5": {}},
        }
        usual = {
            "$schema": "https://opencode.ai/config.json",
            "model": "mock/mock",
            "provider": {"mock": provider},
            "enabled_providers": ["mock"],
            "permission": {"bash": {"touch *": "ask"}},
        }
        (self.folder / "opencode.json").write_text(json.dumps(usual | settings))

    def allow_swarm(self):
        """It does by default."""

    def allow_autonomy(self):
        """Nothing stands in the way."""

    def interrupt(self, pane):
        pane.type("\x1b")
        pane.shows("again to interrupt")
        pane.type("\x1b")

    def is_drawn(self, screen, width):
        sidebar = 42 if width > 120 else 0
        return f"╹{'▀' * (width - sidebar - 5)}\n" in re.sub("▀ .*", "▀", screen)

    def forget_conversations(self):
        for file in self.world.home.glob(".local/share/opencode/opencode.db*"):
            file.unlink()

    def review_hooks(self, agent):
        """It asks none."""

    def call_to_write(self, name):
        call = {"filePath": str(self.world.project / name), "content": "x"}
        return f"write {json.dumps(call)} "

    def call_to_delegate(self, prompt):
        call = {"description": "help", "prompt": prompt, "subagent_type": "general"}
        return f"task {json.dumps(call)} "

    def box(self, screen):
        found = re.findall(r"(?m)((?:^ *┃.*\n)+) *╹", screen)
        return [row.lstrip(" ┃") for row in found[-1].split("\n")] if found else []

    def has_finished(self, screen):
        return "▣" in screen and "interrupt" not in screen.rpartition("╹")[2]
