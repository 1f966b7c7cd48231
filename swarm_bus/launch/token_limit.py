"""A team's `max_tokens` and `max_cost`: who may start under them, and whose turn was stopped."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.hosts import AGENTS
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.install import SCRIPT
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database
from swarm_bus.system import config

_STOPPED = "Your last turn was stopped, as the team had reached its limit. Go on from there."


def require_countable(
    limit: str | None, spec: MemberSpec, env: Mapping[str, str], *, needs_hooks: bool
) -> None:
    """Refuse to start, under the limit with this key, a member whose tokens would not count.

    One that `needs_hooks` relies on those that are installed. A runner brings its own.
    """
    if limit is None:
        return
    host = AGENTS.get(spec.agent.strip().lower())
    name = spec.name or "This member"
    if not host:
        raise Invalid(
            f"{name} is a custom command, whose tokens {limit} cannot count. If it wraps a "
            f'host, name that in "agent". Otherwise take {limit} out of the team file.'
        )
    if not host.gives_tokens:
        raise Invalid(f"{host.title} gives no count of {name}'s tokens. Take {limit} out.")
    if (
        needs_hooks
        and not host.speaks_acp
        and not _has_hooks(host, {**env, **spec.env}, spec.cwd or ".")
    ):
        raise Invalid(
            f"Without swarm's hooks in {host.title}, {limit} cannot count {name}'s tokens. "
            f"Run `swarm install --host {host.name}`."
        )


def _has_hooks(host: Host, env: Mapping[str, str], folder: str) -> bool:
    """Whether they have been installed, or come with a plugin."""
    layers = []
    for path in host.install.sandbox_settings(env, [folder]):
        with suppress(Invalid, ValueError):
            layers.append(json.loads(config.read_text(path)))
    script = os.path.join(host.folder(env), SCRIPT)
    return os.path.exists(script) or host.install.has_plugin(layers)


def note_stop(db: Database, agent: Agent) -> None:
    """Leave the member the notice that has it go on once the limit is raised."""
    with db.write():
        if not was_stopped(db, agent):
            mailbox.notify(db, agent, _STOPPED)


def was_stopped(db: Database, agent: Agent) -> bool:
    """Whether the member's last turn was stopped at the limit."""
    return any(each.body == _STOPPED for each in mailbox.messages_of(mailbox.unread(db, agent)))
