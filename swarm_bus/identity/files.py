"""Opening a file that a caller names. For an agent, swarm reads only what its host would."""

import os
import stat
from contextlib import ExitStack
from typing import BinaryIO

from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.hosts.base.rules import relative
from swarm_bus.identity import permissions
from swarm_bus.identity.scope import Scope
from swarm_bus.system import checkouts, git, programs
from swarm_bus.system.paths import is_within

_WAY_OUT = (
    "Let your host read it: pipe the text in, as in `cat FILE | swarm send NAME -`, "
    "or name a copy that you make in the temporary folder."
)
_PASSAGE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


class Files:
    """What one caller may open. The person may open anything."""

    def __init__(self, scope: Scope) -> None:
        self._state = os.path.realpath(scope.db.home.root)
        self._agent = permissions.program_around(scope.db, scope.caller)

    def open(self, path: str) -> BinaryIO:
        if "\0" in path:
            raise Invalid("A path cannot hold a NUL character. Remove it.")
        source = os.path.expanduser(path)
        if not self._agent:
            return open(source, "rb")
        real = os.path.realpath(source)
        try:
            obstacle = self._obstacle(self._agent, os.path.abspath(source), real)
        except SwarmError as error:
            obstacle = f"its host's rules cannot be checked, as {str(error).rstrip('.')}"
        if obstacle:
            raise Invalid(f"swarm does not read {path} for an agent: {obstacle}. {_WAY_OUT}")
        return _open_without_links(real)

    def _obstacle(self, agent: permissions.CallingProgram, named: str, real: str) -> str | None:
        folder = agent.folder
        places = folder, "/tmp", agent.running.env.get("TMPDIR") or "/tmp"
        if not any(top != "/" and is_within(real, top) for top in map(os.path.realpath, places)):
            return f"it is neither in {folder} nor in the temporary folder"
        if relative(real, self._state) is not None and not is_within(folder, self._state):
            return "it is in swarm's state folder"
        if not stat.S_ISREG(os.stat(real).st_mode):
            return "it is not a plain file"
        if agent.host and agent.rules:
            rule = agent.rules.against(real) or (named != real and agent.rules.against(named))
            if rule:
                return f"{agent.host.title} has the rule {rule}"
        return _kept_out_of_git(real, folder)


def _kept_out_of_git(path: str, folder: str) -> str | None:
    """Each repository around the file has its say, up to that of the agent's own folder."""
    if ".git" in path.lower().split("/"):
        return "it is one of git's own files"
    top = checkouts.top_of(os.path.dirname(path))
    if not top:
        return None
    # The repository may be the agent's own making, with a remote that names a program.
    env = git.undirected(os.environ) | {"GIT_ALLOW_PROTOCOL": "none"}
    argv = ["git", *git.looking_into(top), "check-ignore", "--quiet", "--", path]
    done = programs.run(argv, env=env, timeout=30)
    if done.returncode == 0:
        return "git ignores it"
    if done.returncode != 1:
        return f"git cannot tell whether it is ignored ({done.stderr})"
    return None if is_within(folder, top) else _kept_out_of_git(top, folder)


def _open_without_links(real: str) -> BinaryIO:
    """The agent may put a link or a pipe in the place of what has just been checked."""
    *folders, name = real.split("/")[1:]
    with ExitStack() as stack:
        parent = None
        for each in ("/", *folders):
            parent = os.open(each, _PASSAGE | os.O_NOFOLLOW, dir_fd=parent)
            stack.callback(os.close, parent)
        return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb")
