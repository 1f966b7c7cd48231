"""Claude Code."""

import json
import os
import re

from tests.support import need
from tests.support.host_drivers.base import Driver, Launch, between_last_rules


class Claude(Driver):
    name = "claude"
    is_slow = False
    # It would start in its auto mode, which needs a check that only the real service offers.
    flags = "--permission-mode default"
    launches = {"in-pane": Launch(), "no-pane": Launch(in_pane=False)}  # noqa: RUF012
    edit_args = ("--allowedTools", "Write")
    skill_prefix = "/"
    ready_text = "❯\xa0"
    dialog_text = "esc to cancel"

    def configure(self):
        self.folder = self.world.home / ".claude"
        self.folder.mkdir()
        trusted = {str(self.world.project): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted}
        (self.folder / ".claude.json").write_text(json.dumps(state))
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_AUTH_TOKEN": "dummy",
            "CLAUDE_CONFIG_DIR": str(self.folder),
            "CLAUDE_CODE_TMPDIR": str(self.world.root),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def write_settings(self, settings):
        (self.folder / "settings.json").write_text(json.dumps(settings))

    def allow_swarm(self):
        self.write_settings({"permissions": {"allow": ["Bash(swarm *)"]}})

    def allow_autonomy(self):
        self.write_settings({"skipDangerousModePermissionPrompt": True})
        if os.getuid() == 0:  # it refuses root, so it runs as another user, with the same files
            script = self.world.bin / self.name
            as_user = f"exec {need('unshare')} --map-user=1000 --map-group=1000 "
            script.write_text(script.read_text().replace("exec ", as_user))

    def subscribe(self):
        script = self.world.bin / self.name
        with_login = "exec env -u ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN=dummy "
        script.write_text(script.read_text().replace("exec ", with_login))

    def review_hooks(self, agent):
        """It asks none."""

    def call_to_write(self, name):
        call = {"file_path": str(self.world.project / name), "content": "x"}
        return f"Write {json.dumps(call)} "

    def call_to_delegate(self, prompt):
        return f"Agent {json.dumps({'description': 'help', 'prompt': prompt})} "

    def box(self, screen):
        return between_last_rules(screen)

    def has_finished(self, screen):
        """The star of a turn that is over is also a frame of the spinner, as in `✻ Baking…`."""
        return "esc to int" not in screen and bool(re.search(r"✻(?! \S+…)", screen))
