"""Codex."""

import json

from tests.support.host_drivers.base import Driver, Launch, between_last_rules

CONFIG = """\
model = "gpt-6-sol"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.daemon_updates = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0

[projects."{project}"]
trust_level = "trusted"
"""


class Codex(Driver):
    name = "codex"
    is_slow = False
    pane_args = ("--no-daemon",)
    launches = {"daemon": Launch(), "own-process": Launch(pane_args)}  # noqa: RUF012
    skill_prefix = "$"
    ready_text = "GPT-6-Sol"  # it names its model only once it is past its first-run dialogs
    dialog_text = "esc to cancel"

    def configure(self):
        self.folder = self.world.home / ".codex"
        self.folder.mkdir()
        config = CONFIG.format(url=self.model.url, project=self.world.project)
        (self.folder / "config.toml").write_text(config)
        return {"CODEX_HOME": str(self.folder), "MOCK_API_KEY": "dummy"}

    def allow_swarm(self):
        rules = self.folder / "rules"
        rules.mkdir()
        (rules / "test.rules").write_text('prefix_rule(pattern=["swarm"], decision="allow")\n')

    def allow_autonomy(self):
        """Nothing does."""

    def review_hooks(self, agent):
        def trusted():
            return "trusted_hash" in (self.folder / "config.toml").read_text()

        if (self.folder / "hooks.json").exists() and not trusted():
            agent.pane.shows("Trust all and continue", 60)
            # The dialog ignores keys for a moment after it opens.
            agent.until(lambda: "› 2. Trust" in agent.pane.screen() or agent.pane.type("2"))
            agent.pane.type("\r")
            agent.until(trusted)

    def call_to_write(self, name):
        patch = f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\n"
        return f"apply_patch {json.dumps(patch)}"

    def call_to_delegate(self, prompt):
        return f"collaboration.spawn_agent {json.dumps({'task_name': 'help', 'message': prompt})} "

    def box(self, screen):
        # In a terminal that tells its colours, the box has no rules.
        return between_last_rules(screen) or screen.rpartition("\n›")[2].split("\n\n")[:1]

    def has_finished(self, screen):
        return "esc to int" not in screen and "Worked for" in screen
