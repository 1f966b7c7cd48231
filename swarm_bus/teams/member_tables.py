"""Reading a team file's [[agents]] tables, and gathering what is wrong with them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from swarm_bus.errors import Invalid, NotFound, SwarmError, suggest
from swarm_bus.hosts import HOSTS
from swarm_bus.launch.spec import (
    CUSTOM,
    MemberSpec,
    check_words,
    checked,
    folder_for,
    program_for,
    variables_from,
)
from swarm_bus.model.agent import valid_capacity, valid_skills
from swarm_bus.store import tokens
from swarm_bus.store.team_table import HIERARCHICAL, MESH, STAR, Topology
from swarm_bus.teams import keys
from swarm_bus.teams.document import Document, Endpoint
from swarm_bus.teams.keys import MEMBER, TOP, Shapes
from swarm_bus.util.limits import name_key, valid_channel, valid_label, valid_name

_MAX_PROBLEMS = 8
_SHAPES = {
    str: "text in quotes",
    bool: "true or false, with no quotes",
    int: "a whole number, with no quotes",
    list: "a list",
    dict: 'a table, such as { NAME = "text" }',
}


# Gathering what is wrong with a team file. A `number` is a member's, or 0 for the top.


class Problems:
    def __init__(self, document: Document, outcome: str) -> None:
        """`outcome` ends a refusal."""
        self._document = document
        self._outcome = outcome
        self._found: list[str] = []

    def __len__(self) -> int:
        return len(self._found)

    def add(self, number: int, key: str, text: str) -> None:
        place = self._document.place(number, key)
        self.add_general(f"{place[:1].upper()}{place[1:]}: {text}")

    def add_general(self, text: str) -> None:
        if len(self._found) < _MAX_PROBLEMS:  # an enclosing `at` hands the refusal back
            self._found.append(text)
        if len(self._found) == _MAX_PROBLEMS:
            self.refuse_any()

    @contextmanager
    def at(self, number: int, key: str) -> Iterator[None]:
        """Note an error in the block as a problem on the key's line, and go on."""
        try:
            yield
        except SwarmError as error:
            self.add(number, key, str(error))

    def valid_fields(self, number: int, table: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        """The table without the fields that are unknown or misshapen, which are problems."""
        fields = {}
        for key, value in table.items():
            if key not in shapes:
                self.add(number, key, f'Unknown key "{key[:80]}".{_advice(key, shapes)}')
            elif type(value) not in shapes[key]:  # to `isinstance`, true is a number
                wanted = " or ".join(_SHAPES[shape] for shape in shapes[key])
                self.add(number, key, f'"{key}" should be {wanted}.')
            elif key != "agents" and type(value) is list and set(map(type, value)) - {str}:
                self.add(number, key, f'Put each of the "{key}" in quotes.')
            else:
                fields[key] = value
        return fields

    def refuse_any(self) -> None:
        if self._found:
            raise Invalid(f"{self._document.title}: {' '.join(self._found)} {self._outcome}")


def _advice(key: str, shapes: Shapes) -> str:
    """For a key that its table cannot have."""
    if key in TOP:
        return " It belongs at the top of the file, above every table."
    if key in MEMBER and key != "agent":  # which is more often meant as [[agents]]
        return " It belongs in a member's [[agents]] table."
    return suggest(key, shapes)


# Reading `topology`, and each member's `reports_to`.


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


# Reading the [[agents]] tables, once their values are in them.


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
        return self._endpoint(number, fields) if remote else self._order(number, fields)

    def _name(self, number: int, fields: dict[str, Any]) -> str:
        if "name" not in fields:
            raise Invalid("This member needs a name.")
        name = valid_name(fields["name"])
        first = self._first_with_name.setdefault(name_key(name), number)
        if first != number:
            raise Invalid(f'"{name}" is already the name on {self._document.place(first, "name")}.')
        return name

    def _order(self, number: int, fields: dict[str, Any]) -> MemberSpec:
        at = self._problems.at
        earlier = len(self._problems)
        read_apart = {"agent", "env", "reports_to", *keys.REMOTE}
        stated = {key: fields[key] for key in fields.keys() - read_apart}
        persona = fields.get("persona", "")
        order = MemberSpec(restart=True)._replace(**stated)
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
    order: MemberSpec, agent: str | list[str] | None, env: Mapping[str, str]
) -> MemberSpec:
    if agent is None:
        return order._replace(agent=CUSTOM) if order.command else order
    if isinstance(agent, str):
        return order._replace(agent=agent.strip().lower())
    if order.command and len(agent) > 1:
        raise Invalid('A "command" stands for one "agent", and not for a list. Name that one.')
    return _first_installed(order, [name.strip().lower() for name in agent], env)


def _first_installed(order: MemberSpec, names: list[str], env: Mapping[str, str]) -> MemberSpec:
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
