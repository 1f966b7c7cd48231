"""The files that stand in for an installation, for one runner: a hook script and `swarm`."""

import os
import shlex
import shutil
from pathlib import Path

from swarm_bus.hosts import Host, assets
from swarm_bus.hosts.base.events import RUNNERS_HOOK, Kind
from swarm_bus.hosts.base.install import hook_command
from swarm_bus.system import programs
from swarm_bus.teams import launch

SWARM = programs.own("swarm_bus")
"""The command line of this very swarm, whichever is on the PATH."""


class Kit:
    """A folder beside a ticket file, whose random name it shares."""

    def __init__(self, ticket: str) -> None:
        self._ticket = ticket
        self._home = launch.home_of(ticket)
        self.folder = Path(ticket).with_suffix(".kit")
        self.bin = self.folder / "bin"
        self._script = self.folder / "hook.sh"

    def add_command(self, body: str | None = None) -> None:
        """Make `swarm` a script with this body, or by default the real thing."""
        # A host may strip a command's variables, as Gemini CLI does in GitHub Actions.
        home = f'[ -n "$SWARM_HOME" ] || export SWARM_HOME={shlex.quote(self._home.root)}'
        body = body or f'{home}\nexec {shlex.join(SWARM)} "$@"\n'
        _write_program(self.bin / "swarm", f"#!/bin/sh\n{body}")

    def add_hook_script(self, host: Host) -> None:
        plan = host.install.plan(str(self._script), [])
        _write_program(self._script, assets.script(self._home, plan.script))

    def hook_for(self, host: Host, agent_id: int, kind: Kind) -> str:
        return f"env {RUNNERS_HOOK}={agent_id} {hook_command(str(self._script), host.name, kind)}"

    def on_path(self, path: str) -> str:
        return os.pathsep.join([str(self.bin), path])

    def end_programs(self) -> None:
        """End all that its runner has started."""
        from swarm_bus.system import offspring  # which would delay every start

        offspring.end([self._ticket])

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _write_program(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(0o700)
