"""What the rigs for Gitea and GitHub share, so that one test can play the people on either."""

import os
import tempfile
from pathlib import Path

from swarm_bus.forge import access
from swarm_bus.forge.client import Client


class Forge:
    """A fresh public repository, which is `origin` of the world's project.

    swarm has the token of `bot`, who may write, as may `owner` and `writer`. Where a method takes
    `by`, that is the owner unless it is given. Each rig has `add_label`, `label`, `unlabel`,
    `edit_issue`, `comment`, `close`, `open_pull`, `check`, `review` and `merge`.
    """

    def _connect(self, variables):
        self.world.commit({"README": "A shop.\n"})
        self.world.git("remote", "add", "origin", f"{self.url}.git")
        self.world.git("push", self._owners_remote, "main")
        self.world.git("update-ref", "refs/remotes/origin/main", "main")
        self.world.env |= variables
        os.environ.update(variables)  # which the world's fixture restores
        self._reader = self.client()

    def client(self, **options):
        found = access.find(self.kind, self.world.project, self.world.env)
        return self.world.cleanup.enter_context(Client(found, **options))

    def open_issue(self, title, body="", by=None, labels=()):
        number = self._open_issue(title, body, by or self.owner)
        for name in labels:
            self.label(number, name)
        return number

    def push(self, branch, files, message="A person's change"):
        """Commit on a branch, which starts from main if it is new."""
        clone = Path(tempfile.mkdtemp(dir=self.world.root))
        start = branch if self.head(branch) else "main"
        self.world.git("clone", "--branch", start, self._owners_remote, clone)
        for name, text in files.items():
            (clone / name).write_text(text)
        self.world.git("add", ".", cwd=clone)
        self.world.git("commit", "--allow-empty", "-m", message, cwd=clone)
        self.world.git("push", "origin", f"HEAD:refs/heads/{branch}", cwd=clone)
        return self.head(branch)

    def fetch(self):
        self.world.git("fetch", self._owners_remote, "main:refs/remotes/origin/main")

    def head(self, branch):
        return self._tips().get(branch)

    def branches(self):
        return list(self._tips())

    def read(self, branch, path):
        return self.git("show", f"{branch}:{path}")

    def git(self, *args):
        """Run git in the forge's own copy of the repository."""
        return self.world.git("--git-dir", self.bare, *args)

    def _tips(self):
        listed = self.git("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())
