"""Reading the [[agents]] tables, once their values are in them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from swarm_bus.core.limits import name_key, valid_channel, valid_label, valid_name
from swarm_bus.core.profile import valid_capacity, valid_skills
from swarm_bus.errors import Invalid, NotFound
from swarm_bus.hosts import HOSTS
from swarm_bus.store import tokens
from swarm_bus.teams.order import (
    CUSTOM,
    Order,
    check_words,
    checked,
    folder_for,
    program_for,
    variables_from,
)
from swarm_bus.teams.teamfile import keys
from swarm_bus.teams.teamfile.document import Document
from swarm_bus.teams.teamfile.problems import Problems
from swarm_bus.teams.teamfile.team import Endpoint


class MemberReader:
    def __init__(
        self,
        document: Document,
        problems: Problems,
        personas: Mapping[str, str],
        env: Mapping[str, str],
    ) -> None:
        self._document = document
        self._problems = problems
        self._personas = personas
        self._env = env
        self._first_with_name: dict[str, int] = {}

    def read(self, number: int, fields: dict[str, Any]) -> Order | Endpoint:
        """The nth member. It is fit to start only if no problem has been added."""
        remote = _is_remote(fields)
        kind = "an A2A" if remote else "a local"
        for key in fields.keys() & (keys.LOCAL if remote else keys.REMOTE):
            self._problems.add(number, key, f'"{key}" is not for {kind} member.')
        with self._problems.at(number, "name"):
            fields = {**fields, "name": self._name(number, fields)}
        with self._problems.at(number, "description"):
            valid_label(fields.get("description", ""), "description")
        return self._endpoint(number, fields) if remote else self._order(number, fields)

    def _name(self, number: int, fields: dict[str, Any]) -> str:
        if "name" not in fields:
            raise Invalid("This member needs a name.")
        name = valid_name(fields["name"])
        first = self._first_with_name.setdefault(name_key(name), number)
        if first != number:
            raise Invalid(f'"{name}" is already the name on {self._document.place(first, "name")}.')
        return name

    def _order(self, number: int, fields: dict[str, Any]) -> Order:
        at = self._problems.at
        earlier = len(self._problems)
        read_apart = {"agent", "env", "reports_to", *keys.REMOTE}
        stated = {key: fields[key] for key in fields.keys() - read_apart}
        persona = fields.get("persona", "")
        order = Order(restart=True)._replace(**stated)
        order = order._replace(
            cwd=os.path.join(self._document.folder, os.path.expanduser(fields.get("cwd", "."))),
            persona=self._personas.get(name_key(persona), persona) or None,
            model=fields.get("model", "").strip() or None,
        )
        with at(number, "channels"):
            order = order._replace(channels=tuple(map(valid_channel, order.channels)))
        with at(number, "skills"):
            valid_skills(order.skills or ())
        with at(number, "capacity"):
            valid_capacity(order.capacity or 0)
        with at(number, "env"):
            order = order._replace(env=variables_from(fields.get("env", {})))
        env = {**self._env, **order.env}
        with at(number, "cwd" if "cwd" in fields else "worktree"):
            folder_for(order)
        with at(number, "prompt"):
            check_words(order)
        with at(number, "command" if order.command else "agent"):
            order = _with_agent(order, fields.get("agent"), env)
            program_for(order, env)
        if len(self._problems) == earlier:  # or this would repeat one of them
            likeliest = [key for key in ("allowed_tools", "read_only", "model") if fields.get(key)]
            with at(number, likeliest[0] if likeliest else "agent"):
                checked(order, env)
        return order

    def _endpoint(self, number: int, fields: dict[str, Any]) -> Endpoint:
        from swarm_bus.links.a2a import http

        url = fields.get("endpoint", "")
        token = None
        insecure = fields.get("insecure", False)
        if str(fields.get("agent", "a2a")).lower() != "a2a":
            self._problems.add(
                number, "agent", 'A member has an "agent" or an "endpoint", not both.'
            )
        with self._problems.at(number, "endpoint"):
            address = http.parse(url)
            if "token_env" in fields and not insecure:
                http.require_privacy(address, "insecure = true")
        if "token_env" in fields:
            with self._problems.at(number, "token_env"):
                token = tokens.from_variable(self._env, fields["token_env"])
        return Endpoint(
            fields.get("name", ""),
            url,
            fields.get("description"),
            token,
            fields.get("token_env"),
            insecure,
        )


def _is_remote(fields: dict[str, Any]) -> bool:
    return "endpoint" in fields or str(fields.get("agent")).lower() == "a2a"


def _with_agent(order: Order, agent: str | list[str] | None, env: Mapping[str, str]) -> Order:
    if agent is None:
        return order._replace(agent=CUSTOM) if order.command else order
    if isinstance(agent, str):
        return order._replace(agent=agent.strip().lower())
    if order.command and len(agent) > 1:
        raise Invalid('A "command" stands for one "agent", and not for a list. Name that one.')
    return _first_installed(order, [name.strip().lower() for name in agent], env)


def _first_installed(order: Order, names: list[str], env: Mapping[str, str]) -> Order:
    """For a list of agents. `allowed_tools` is then only for those that can take it."""
    if not names or set(names) - set(HOSTS):
        raise Invalid(f"A list of agents has one or more of: {', '.join(HOSTS)}.")
    for name in dict.fromkeys(names):
        tools = order.allowed_tools if HOSTS[name].commands.can_allow_tools else ()
        candidate = order._replace(agent=name, allowed_tools=tools)
        with suppress(NotFound):
            program_for(candidate, env)
            return candidate
    titles = " or ".join(HOSTS[name].title for name in dict.fromkeys(names))
    raise NotFound(f"None of these is on the PATH. Install {titles} first.")
