"""The real Claude Code and Codex in panes, with a dummy key and a scripted model on loopback."""

import json
import os
import shlex

from tests.support import CACHE, need, wait_for
from tests.support.model import MockModel

# Claude Code would start in its auto mode, which needs a check that only the real service offers.
FLAGS = {"claude": "--permission-mode default", "codex": ""}
CODEX_CONFIG = """\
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


class Hosts:
    """Both programs, set up in a world. Make this before any terminal, which inherits its env."""

    def __init__(self, world):
        self.world = world
        self.models = {"claude": MockModel(), "codex": MockModel()}
        for kind, model in self.models.items():
            program = shlex.quote(need(kind, str(CACHE / "node_modules" / ".bin")))
            world.script(kind, f'exec {program} {FLAGS[kind]} "$@"')
            (world.home / f".{kind}").mkdir()
            world.cleanup.callback(model.close)
        world.env |= {
            "ANTHROPIC_BASE_URL": self.models["claude"].url,
            "ANTHROPIC_AUTH_TOKEN": "dummy",
            "CLAUDE_CONFIG_DIR": str(world.home / ".claude"),
            "CLAUDE_CODE_TMPDIR": str(world.root),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "CODEX_HOME": str(world.home / ".codex"),
            "MOCK_API_KEY": "dummy",
            # Whatever else they might fetch goes to a closed port on this machine.
            "HTTPS_PROXY": "http://127.0.0.1:9",
            "NO_PROXY": "127.0.0.1,localhost",
        }
        os.environ.update(world.env)
        trusted = {str(world.project): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted}
        (world.home / ".claude/.claude.json").write_text(json.dumps(state))
        config = CODEX_CONFIG.format(url=self.models["codex"].url, project=world.project)
        (world.home / ".codex/config.toml").write_text(config)

    def claude_settings(self, settings):
        (self.world.home / ".claude/settings.json").write_text(json.dumps(settings))

    def hide_root(self):
        """Have Claude Code run as an ordinary user, in a user namespace, with the same files."""
        script = self.world.bin / "claude"
        user = f"exec {need('unshare')} --map-user=1000 --map-group=1000 "
        script.write_text(script.read_text().replace("exec ", user))

    def allow_swarm(self):
        """Let both run swarm unasked, with no hooks or skills."""
        self.claude_settings({"permissions": {"allow": ["Bash(swarm *)"]}})
        (rules := self.world.home / ".codex/rules").mkdir()
        (rules / "test.rules").write_text('prefix_rule(pattern=["swarm"], decision="allow")\n')

    def start(self, kind, pane, *args, env=()):
        pane.run("env", *env, kind, *args)
        agent = RealAgent(kind, pane, self.models[kind])
        self.review_hooks(agent)
        agent.await_box()
        return agent

    def review_hooks(self, agent):
        """Answer, as the user would, the question that Codex asks about new hooks."""
        folder = self.world.home / ".codex"

        def trusted():
            return "trusted_hash" in (folder / "config.toml").read_text()

        if agent.kind == "codex" and (folder / "hooks.json").exists() and not trusted():
            agent.pane.shows("Trust all and continue", 60)
            # The dialog ignores keys for a moment after it opens.
            agent.until(lambda: "› 2. Trust" in agent.pane.screen() or agent.pane.type("2"))
            agent.pane.type("\r")
            agent.until(trusted)


class RealAgent:
    def __init__(self, kind, pane, model):
        self.kind, self.pane, self.model = kind, pane, model
        self.submit_key = "\r"

    def await_box(self):
        # Codex names its model in the footer only once it is past its first-run dialogs.
        ready = {"claude": "❯\xa0", "codex": "GPT-6-Sol"}[self.kind]
        self.pane.shows(ready, 60)

    def join(self, name):
        assert f'as "{name}"' in self.run(f"swarm join {name}")
        return self

    def draft(self, text):
        self.pane.type(f"\x1b[200~{text} \x1b[201~")
        tail = "".join(text.split())[-12:]
        self.until(lambda: tail in self.box())

    def box(self):
        rows = self.pane.screen().split("\n")
        rules = [index for index, row in enumerate(rows) if row.startswith("───")]
        return "".join("".join(rows[rules[-2] : rules[-1] + 1]).split()) if rules[1:] else ""

    def submit(self, text):
        self.draft(text)
        self.pane.type(self.submit_key)

    def say(self, text):
        """Submit a prompt, and wait until the model has it."""
        before = self.heard().count(text)
        self.submit(text)
        self.until(lambda: self.heard().count(text) > before)

    def run(self, command, directive="RUN"):
        """Have the model call a tool, and return the result once the turn is over."""
        before = len(self.results())
        self.submit(f"{directive}{{{{{command}}}}}")
        self.until(lambda: len(self.results()) > before)
        self.await_rest()
        return self.results()[before]

    def await_rest(self):
        def resting():
            screen = self.pane.screen()
            return "esc to int" not in screen and ("Worked for" in screen or "✻" in screen)

        self.until(resting)

    def results(self):
        return [text for turn in self.model.turns() for role, text in turn.fresh if role == "tool"]

    def heard(self):
        """Everything that was new to the model, over all its requests."""
        return "\n".join(text for turn in self.model.turns() for _, text in turn.fresh)

    def hears(self, text, timeout=45):
        self.until(lambda: text in self.heard(), timeout)

    def until(self, check, timeout=45):
        return wait_for(check, timeout, self.pane.screen)
