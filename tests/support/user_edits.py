"""A user who edits the hosts' settings folders, and remembers what has to survive.

Draw actions from `edits`, call each with a `User`, and call `User.check` after any step.
"""

import json
import shlex
from operator import methodcaller

from hypothesis import strategies as st

SETTINGS = [".claude/settings.json", ".codex/hooks.json"]
SKILLS = [f"{folder}/skills/swarm/SKILL.md" for folder in (".claude", ".agents", ".codex")]
FILES = [*SKILLS, ".claude/swarm/hook.sh", ".codex/swarm/hook.sh", ".codex/rules/swarm.rules"]
FOLDERS = [".claude", ".claude/skills", ".claude/skills/swarm", ".agents/skills", ".codex/swarm"]
LOOKALIKES = [
    "their-tool",
    "~/code/claude-swarm/hook.sh",
    "/opt/swarm/hook.sh claude stop",
    "{script} claude stop && notify-send done",
    "echo {script}",
]


class User:
    def __init__(self, home):
        self.home, self.dotfiles = home, home / "dotfiles"
        for folder in (self.dotfiles, home / ".claude", home / ".codex"):
            folder.mkdir(exist_ok=True)
        self.files, self.links, self.hooks, self.rules = {}, {}, [], []
        self._actions = 0

    def add_hook(self, name, trigger, command, where):
        """In a group of its own, or first or last in the first group, which may be swarm's."""
        script = shlex.quote(str((self.home / name).parent / "swarm/hook.sh"))
        hook = {"type": "command", "command": command.format(script=script), "timeout": self._new()}
        settings = self.settings(name)
        groups = settings.setdefault("hooks", {}).setdefault(trigger, [])
        if where == "apart" or not groups:
            groups.append({"hooks": [hook]})
        else:
            handlers = groups[0]["hooks"]
            handlers.insert(0 if where == "first" else len(handlers), hook)
        self._save(name, settings)
        self.hooks.append((name, trigger, hook))

    def add_rule(self, rule):
        settings = self.settings(SETTINGS[0])
        settings.setdefault("permissions", {}).setdefault("allow", []).append(rule)
        self._save(SETTINGS[0], settings)
        self.rules.append(rule)

    def edit_file(self, name):
        """Add a line to one of swarm's files or, if there is none, write a skill of that name."""
        path = self.home / name
        if path.exists() or name in SKILLS:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write(f"# my line {self._new()}\n")
            self.files[path] = path.read_bytes()

    def add_file_beside(self, name):
        path = (self.home / name).with_name(f"notes-{self._new()}.md")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        self.files[path] = b"mine"

    def link_into_dotfiles(self, name):
        path, target = self.home / name, self.dotfiles / f"moved-{self._new()}"
        if path.exists() and not path.is_symlink():
            path.rename(target)
            path.symlink_to(target)
            self.links[path] = target
            if name in FILES:
                self.files[path] = path.read_bytes()

    def settings(self, name):
        path = self.home / name
        return json.loads(path.read_text()) if path.exists() else {}

    def handlers(self, name):
        """Every hook in a settings file, with its trigger."""
        return [
            (trigger, hook)
            for trigger, groups in self.settings(name).get("hooks", {}).items()
            for group in groups
            for hook in group["hooks"]
        ]

    def others_hooks(self, name):
        """The hooks in a settings file that this user did not add."""
        return [found for found in self.handlers(name) if (name, *found) not in self.hooks]

    def calls(self, name, planned):
        """Whether one of this user's hooks starts with the very call that a planned one makes."""
        return any(
            (file, trigger) == (name, planned.trigger)
            and hook["command"].startswith(f"{planned.command} ")
            for file, trigger, hook in self.hooks
        )

    def check(self):
        for path, content in self.files.items():
            assert path.read_bytes() == content, path
        for link, target in self.links.items():
            assert link.readlink() == target
            assert target.exists()
        for name, trigger, hook in self.hooks:
            assert self.handlers(name).count((trigger, hook)) == 1
        allowed = self.settings(SETTINGS[0]).get("permissions", {}).get("allow", [])
        for rule in self.rules:
            assert allowed.count(rule) >= self.rules.count(rule)

    def _save(self, name, settings):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(json.dumps(settings, indent=2))

    def _new(self):
        """A number that tells this action's work from any other's."""
        self._actions += 1
        return 100 + self._actions


def _action(method, *choices):
    return st.builds(methodcaller, st.just(method), *map(st.sampled_from, choices))


edits = st.one_of(
    _action("add_hook", SETTINGS, ["Stop", "PreToolUse"], LOOKALIKES, ["apart", "first", "last"]),
    _action("add_rule", ["Bash(ls)", "Bash(swarm send *)"]),
    _action("edit_file", FILES),
    _action("add_file_beside", FILES),
    _action("link_into_dotfiles", [*SETTINGS, *FILES, *FOLDERS]),
)
