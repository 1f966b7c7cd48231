"""Reading a team file's [[agents]] tables, once their values are filled in."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from swarm_bus.errors import Invalid, NotFound, SwarmError, suggest
from swarm_bus.hosts import AGENTS, acp
from swarm_bus.identity.topology import Topology
from swarm_bus.launch.spec import (
    CUSTOM,
    MemberSpec,
    as_agent,
    check_words,
    checked,
    folder_for,
    program_for,
    variables_from,
)
from swarm_bus.model.agent import HIERARCHICAL, MESH, STAR, valid_capacity, valid_skills
from swarm_bus.store import tokens
from swarm_bus.teams import Endpoint, keys
from swarm_bus.teams.document import ParsedFile
from swarm_bus.teams.keys import Problems
from swarm_bus.util.limits import name_key, valid_channel, valid_label, valid_name


class MemberReader:
    def __init__(
        self,
        document: ParsedFile,
        problems: Problems,
        personas: Mapping[str, str],
        env: Mapping[str, str],
    ) -> None:
        self._document = document
        self._problems = problems
        self._personas = personas
        self._env = env
        self._first_with_name: dict[str, int] = {}

    def read(self, number: int, fields: dict[str, Any]) -> MemberSpec | Endpoint:
        """The nth member. It is fit to start only if no problem has been added."""
        remote = _is_remote(fields)
        kind = "an A2A" if remote else "a local"
        for key in fields.keys() & (keys.LOCAL if remote else keys.REMOTE):
            self._problems.add(number, key, f'"{key}" is not for {kind} member.')
        with self._problems.at(number, "name"):
            fields = {**fields, "name": self._name(number, fields)}
        with self._problems.at(number, "description"):
            valid_label(fields.get("description", ""), "description")
        return self._endpoint(number, fields) if remote else self._local(number, fields)

    def _name(self, number: int, fields: dict[str, Any]) -> str:
        if "name" not in fields:
            raise Invalid("This member needs a name.")
        name = valid_name(fields["name"])
        first = self._first_with_name.setdefault(name_key(name), number)
        if first != number:
            raise Invalid(f'"{name}" is already the name on {self._document.place(first, "name")}.')
        return name

    def _local(self, number: int, fields: dict[str, Any]) -> MemberSpec:
        at = self._problems.at
        earlier = len(self._problems)
        read_apart = {"agent", "env", "reports_to", *keys.REMOTE}
        stated = {key: fields[key] for key in fields.keys() - read_apart}
        persona = fields.get("persona", "")
        spec = MemberSpec(restart=True)._replace(**stated)
        spec = spec._replace(
            cwd=os.path.join(self._document.folder, os.path.expanduser(fields.get("cwd", "."))),
            persona=self._personas.get(name_key(persona), persona) or None,
            model=fields.get("model", "").strip() or None,
        )
        with at(number, "channels"):
            spec = spec._replace(channels=tuple(map(valid_channel, spec.channels)))
        with at(number, "skills"):
            valid_skills(spec.skills or ())
        with at(number, "capacity"):
            valid_capacity(spec.capacity or 0)
        with at(number, "env"):
            spec = spec._replace(env=variables_from(fields.get("env", {})))
        env = {**self._env, **spec.env}
        with at(number, "cwd" if "cwd" in fields else "worktree"):
            folder_for(spec)
        with at(number, "prompt"):
            check_words(spec)
        with at(number, "command" if spec.command else "agent"):
            spec = _with_agent(spec, fields.get("agent"), env)
            program_for(spec, env)
        if len(self._problems) == earlier:  # or this would repeat one of them
            likeliest = [key for key in ("allowed_tools", "read_only", "model") if fields.get(key)]
            with at(number, likeliest[0] if likeliest else "agent"):
                checked(spec, env)
        return spec

    def _endpoint(self, number: int, fields: dict[str, Any]) -> Endpoint:
        from swarm_bus.a2a import http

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


def _with_agent(
    spec: MemberSpec, agent: str | list[str] | None, env: Mapping[str, str]
) -> MemberSpec:
    if agent is None:
        return spec._replace(agent=CUSTOM) if spec.command else spec
    if isinstance(agent, str):
        return spec._replace(agent=agent.strip().lower())
    if spec.command and len(agent) > 1:
        raise Invalid('A "command" stands for one "agent", and not for a list. Name that one.')
    return _first_installed(spec, [name.strip().lower() for name in agent], env)


def _first_installed(spec: MemberSpec, names: list[str], env: Mapping[str, str]) -> MemberSpec:
    """The first of a list that is installed, and can honour the member's keys."""
    known = [name for name in AGENTS if name != acp.ANY.name]
    if not names or set(names) - set(known):
        raise Invalid(f"A list of agents has one or more of: {', '.join(known)}.")
    names = list(dict.fromkeys(names))
    spec = spec._replace(listed_tools=spec.allowed_tools)
    installed = []
    for place, name in enumerate(names):
        candidate = as_agent(spec._replace(agents=tuple(names[place:])), name)
        with suppress(SwarmError):
            program_for(candidate, env)
            installed.append(candidate)
            checked(candidate, env)
            return candidate
    if installed:  # what is wrong with it is reported as for a single agent
        return installed[0]
    titles = " or ".join(sorted(AGENTS[name].title for name in names))
    raise NotFound(f"None of the listed agents is on the PATH. Install {titles} first.")


def read_topology(
    kind: str, tables: Sequence[Mapping[str, Any]], entry: str, problems: Problems
) -> Topology:
    """The head is the entry member, or the top of the line in which that reports."""
    kind = kind.strip().lower()
    if kind not in (MESH, STAR, HIERARCHICAL):
        problems.add(0, "topology", f'"topology" is "{MESH}", "{STAR}" or "{HIERARCHICAL}".')
        return Topology()
    if kind != MESH and not entry:
        problems.add(0, "topology", f'A "{kind}" team needs a local member at its head.')
    leads = _leads(kind, tables, problems)
    try:
        TopologicalSorter({key: [name_key(lead)] for key, lead in leads.items()}).prepare()
    except CycleError as error:
        circle = ", ".join(leads[key] for key in error.args[1][1:])
        problems.add(0, "topology", f'"reports_to" goes round in a circle: {circle}.')
        return Topology()
    head = entry
    while name_key(head) in leads:
        head = leads[name_key(head)]
    return Topology(kind, head, leads)


def _leads(kind: str, tables: Sequence[Mapping[str, Any]], problems: Problems) -> dict[str, str]:
    names = {name_key(table["name"]): table["name"].strip() for table in tables if "name" in table}
    leads = {}
    for number, table in enumerate(tables, 1):
        wanted = table.get("reports_to")
        if wanted is None or "name" not in table:
            continue
        if kind != HIERARCHICAL:
            text = f'"reports_to" needs topology = "{HIERARCHICAL}" at the top of the file.'
            problems.add(number, "reports_to", text)
        elif name_key(wanted) in names:
            leads[name_key(table["name"])] = names[name_key(wanted)]
        else:
            near = suggest(wanted, list(names.values()))
            text = f'"reports_to" is "{wanted[:80]}", which is no member.{near}'
            problems.add(number, "reports_to", text)
    return leads
