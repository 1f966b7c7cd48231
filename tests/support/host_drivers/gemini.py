"""Gemini CLI."""

import json
import re

from tests.support.gemini_api import GeminiModel
from tests.support.host_drivers.base import Driver, Launch

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "model": {"name": "gemini-2.5-flash"},  # by default, it first asks a model which to use
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
    "privacy": {"usageStatisticsEnabled": False},
    "tools": {
        "useRipgrep": False,  # it would download that
        # Use pipes. It closes a command's terminal 0.2 s after the exit, even if it was too busy
        # to read the output.
        "shell": {"enableInteractiveShell": False},
    },
}


class Gemini(Driver):
    name = "gemini"
    model_class = GeminiModel
    launches = {"in-pane": Launch()}  # noqa: RUF012
    edit_args = ("--approval-mode=auto_edit",)
    edit_tool = "write_file"
    shell_tool = "run_shell_command"
    skill_prefix = "/"
    ready_text = "Type your message"
    dialog_text = "Allow once"
    compacted_text = "ompress(ed|ion)"
    passing_outage = "timeout"  # in a terminal, it waits out rate limits and server errors
    suspend_keys = "\x1a\x1a"
    takes_back_turns = True
    enter_delay = 0.2
    exit_command = "/quit"

    def configure(self):
        self.folder = self.world.home / ".gemini"
        self.folder.mkdir()
        self.write_settings({})
        trusted = {str(self.world.project): "TRUST_FOLDER"}
        (self.folder / "trustedFolders.json").write_text(json.dumps(trusted))
        return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.model.url}

    def write_settings(self, settings):
        text = json.dumps(SETTINGS | settings, indent=2)
        (self.folder / "settings.json").write_text(f"// The user's own.\n{text}\n")

    def allow(self, *prefixes):
        """Let it run the commands that start so, unasked."""
        (self.folder / "policies").mkdir(exist_ok=True)
        (self.folder / "policies/own.toml").write_text(
            '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 900\n'
            f"commandPrefix = {json.dumps(prefixes)}\n"
        )

    def allow_swarm(self):
        self.allow("swarm")

    def allow_autonomy(self):
        """Nothing does."""

    def review_hooks(self, agent):
        """It asks none."""

    def submit_draft(self, agent):
        """Under load it takes even a late Enter for part of the paste, and breaks the line."""

        def rows():
            return "\n".join(self.box(agent.pane.screen())).rstrip().split("\n")

        before = rows()
        super().submit_draft(agent)
        after = agent.until(lambda: (now := rows()) != before and now)
        if len(after) == len(before) + 1 and [*filter(None, after)] == [*filter(None, before)]:
            super().submit_draft(agent)

    def call_to_write(self, name):
        call = {"file_path": str(self.world.project / name), "content": "x"}
        return f"write_file {json.dumps(call)} "

    def directive_to_read(self, name):
        return {"TOOL": f"read_file {json.dumps({'file_path': name})}"}

    def call_to_delegate(self, prompt):
        return f"invoke_agent {json.dumps({'agent_name': 'generalist', 'prompt': prompt})} "

    def box(self, screen):
        rows = screen.split("\n")
        marks = [index for index, row in enumerate(rows) if row.startswith((" > ", " * "))]
        return rows[marks[-1] :] if marks else []

    def has_finished(self, screen):
        is_working = re.search("esc to cancel|[⠁-⣿]", screen)
        return not is_working and "✦" in screen
