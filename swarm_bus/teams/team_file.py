"""Reading a team file. All of it is checked before anything starts, and problems name lines."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from swarm_bus.errors import Invalid, suggest
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.store.team_table import TeamSettings
from swarm_bus.system import shell
from swarm_bus.system.git import Repository
from swarm_bus.teams import Endpoint, MergeRules, Team, TeamSource, document, keys, member_tables
from swarm_bus.teams.document import ParsedFile
from swarm_bus.teams.keys import Problems
from swarm_bus.teams.member_tables import MemberReader
from swarm_bus.teams.values import JOB, REPO, Values, names_in, spelt
from swarm_bus.util.limits import MAX_MEMBERS, name_key, seconds, valid_label, valid_name

Table = dict[str, Any]


def read(source: TeamSource, env: Mapping[str, str], *, is_trusted: bool = True) -> Team:
    """The team in a file, in the swarm.toml of a folder, or in a template.

    If that is not trusted, it cannot make swarm run a program or send anything elsewhere.
    """
    found = document.load(source)
    return _TeamReader(found if is_trusted else found.without_unsafe_keys(), source, env).team()


def rules(source: TeamSource, env: Mapping[str, str]) -> MergeRules:
    """A team's rules alone, which can be had where its members could not be started."""
    return _TeamReader(document.load(source), source, env).rules()


class _TeamReader:
    """Good for one reading. A `number` is that of an [[agents]] table, or 0 for the top."""

    def __init__(self, document: ParsedFile, source: TeamSource, env: Mapping[str, str]) -> None:
        self._values = Values(source.values, env)
        if document.template:
            document = document._replace(folder=self._values.fill(f"${{{REPO}}}"))
        self._document = document
        self._given = source.values
        self._base = source.base
        self._env = env
        self._problems = Problems(document)
        self._top = self._problems.valid_fields(0, document.top, keys.TOP)
        self._remarks = list(document.remarks)
        self._setup_variables: dict[str, str] = {}

    def rules(self) -> MergeRules:
        found = self._rules()
        self._require_values("`swarm up --set NAME=VALUE`")
        self._problems.refuse_any()
        return found

    def team(self) -> Team:
        written = self._member_tables()
        job = self._job()
        request = self._given.get(JOB, job)
        top = self._filled(self._top, "name", "description", "entry", "personas", *keys.SETTINGS)
        tables = [self._filled_member(*numbered) for numbered in enumerate(written, 1)]
        rules = self._rules()
        rules = rules._replace(base=self._base or rules.base)
        self._require_values("--set NAME=VALUE")
        self._remarks += [f'Nothing uses the value "{name}".' for name in self._values.unused()]
        with self._problems.at(0, "name"):
            name = valid_name(top["name"]) if "name" in top else None
        with self._problems.at(0, "description"):
            valid_label(top.get("description", ""), "description")
        settings = self._settings(top)
        personas = self._personas(top, tables)
        self._remark_on_mistyped_personas(top, tables)
        reader = MemberReader(self._document, self._problems, personas, self._env)
        members = [reader.read(*numbered) for numbered in enumerate(tables, 1)]
        agents = [
            self._with_rules(rules, member) for member in members if isinstance(member, MemberSpec)
        ]
        entry = self._entry(top, agents, job)
        kind, head, leads = member_tables.read_topology(
            settings.topology, tables, entry, self._problems
        )
        self._problems.refuse_any()
        self._check_base(rules.base, agents)
        for member, table in zip(members, written, strict=True):
            used = names_in(*(table.get(key) for key in ("prompt", "command", "args")))
            if member.name == entry and JOB in used and job == self._values.known.get(JOB):
                job = None
        # A converted team belongs where it works, wherever its file was saved.
        folder = agents[0].cwd if self._document.is_converted else None
        return Team(
            name=name,
            description=top.get("description"),
            folder=os.path.abspath(folder or self._document.folder),
            agents=agents,
            endpoints=[member for member in members if isinstance(member, Endpoint)],
            settings=settings._replace(topology=kind, head=head, leads=leads),
            rules=rules,
            prompt=job or None,
            entry=entry,
            remarks=self._remarks,
            job=request if request and request.strip() else None,
            max_iterations=self._top.get("max_iterations"),
        )

    def _member_tables(self) -> list[Table]:
        tables = self._top.get("agents", [])
        if not tables or not all(isinstance(table, dict) for table in tables):
            self._problems.add(0, "agents", "Give each member an [[agents]] table.")
            return []
        if len(tables) > MAX_MEMBERS:
            title = self._document.title
            raise Invalid(f"{title} is over the limit of {MAX_MEMBERS} members. Split it.")
        valid_fields = self._problems.valid_fields
        return [valid_fields(number, table, keys.MEMBER) for number, table in enumerate(tables, 1)]

    def _job(self) -> str | None:
        """The given job, in the file's words if those have a place for it, or else the file's."""
        own = self._top.get("prompt", "")
        if own.strip() == spelt([JOB]) or (JOB in self._given and JOB not in names_in(own)):
            return self._given.get(JOB)
        job: str = self._values.fill(own)
        if job:
            self._values.known.setdefault(JOB, job)
        return job

    def _filled(self, table: Table, *wanted: str) -> Table:
        return {key: self._values.fill(table[key]) for key in wanted if key in table}

    def _filled_member(self, number: int, table: Table) -> Table:
        fields = self._filled(table, *(key for key in table if key != "command"))
        if "command" in table:
            with self._problems.at(number, "command"):
                own = fields.get("env", {})
                fields["command"], variables = self._command(table["command"], own)
                fields["env"] = {**own, **variables}
        return fields

    def _command(self, command: str | list[str], own: Table) -> tuple[list[str], dict[str, str]]:
        """A member's argv, and the variables for any shell code in that."""
        try:
            words = shlex.split(command) if isinstance(command, str) else command
        except ValueError as error:
            raise Invalid(f'"command" cannot be split into words: {error}.') from None
        if not words:
            raise Invalid('"command" is empty. Name a program, or leave it out.')
        code = set(shell.code_among(words))
        argv = []
        variables: dict[str, str] = {}
        for word in words:
            if word in code:
                line, more = self._values.in_shell(word, own)
                argv.append(line)
                variables |= more
            else:
                argv.append(self._values.fill(word))
        return argv, variables

    def _require_values(self, how: str) -> None:
        if self._values.missing:
            unused = ", ".join(f'"{name}"' for name in self._values.unused())
            aside = f" Nothing uses {unused}." if unused else ""
            self._problems.add_general(
                f"There is no value for {spelt(self._values.missing)}. Give each with {how}, "
                f"or write $${{NAME}} to keep it as text.{aside}"
            )
            self._problems.refuse_any()

    def _rules(self) -> MergeRules:
        stated = self._filled(self._top, "name", "base", "check_timeout")
        variables: dict[str, str] = {}
        for key in ("setup", "check"):
            if key in self._top:
                with self._problems.at(0, key):
                    stated[key], more = self._values.in_shell(
                        self._top[key], self._member_variables()
                    )
                    variables |= more
            if key == "setup":
                self._setup_variables = dict(variables)
        for key in stated.keys() & keys.RULES:
            if not stated[key].strip() or "\0" in stated[key]:
                text = f'"{key}" is empty or holds a NUL. Mend it, or leave it out.'
                self._problems.add(0, key, text)
        if "check_timeout" in stated and not self._values.missing:
            with self._problems.at(0, "check_timeout"):
                stated["check_timeout"] = seconds(stated["check_timeout"])
                if not stated["check_timeout"]:
                    raise Invalid('Make "check_timeout" above 0, or leave it out.')
        known = self._values.known
        needed = names_in(*(self._top.get(key) for key in ("name", *keys.RULES))) & known.keys()
        return MergeRules(
            **stated, variables=variables, values={name: known[name] for name in needed}
        )

    def _member_variables(self) -> set[str]:
        """The names in the members' `env`, which `setup` may use."""
        tables = [table for table in self._top.get("agents", []) if isinstance(table, dict)]
        return {name for each in tables if type(each.get("env")) is dict for name in each["env"]}

    def _with_rules(self, rules: MergeRules, spec: MemberSpec) -> MemberSpec:
        env = {**spec.env, **self._setup_variables} if spec.worktree else spec.env
        # Without the values that are passed to it, the same line would be another command.
        has_values = all(name in env for name in rules.variables if name in (rules.check or ""))
        check = rules.check if has_values else None
        return spec._replace(base=rules.base, setup=rules.setup, check=check, env=env)

    def _settings(self, top: Table) -> TeamSettings:
        settings = TeamSettings(**{key: top[key] for key in top.keys() & keys.SETTINGS})
        for key in ("max_tokens", "max_cost", "max_tasks", "max_iterations"):
            if not 0 < self._top.get(key, 1) < float("inf"):
                self._problems.add(0, key, f'Make "{key}" above 0, or leave it out.')
        if "approval_timeout" in top:
            with self._problems.at(0, "approval_timeout"):
                settings = settings._replace(approval_timeout=seconds(top["approval_timeout"]))
        coordination = settings.coordination.strip().lower()
        if coordination not in ("managed", "autonomous"):
            self._problems.add(0, "coordination", '"coordination" is "managed" or "autonomous".')
        forge = settings.forge.strip().lower()
        if forge not in ("github", "gitea"):
            self._problems.add(0, "forge", '"forge" is "github" or "gitea".')
        return settings._replace(
            coordination=coordination,
            forge=forge,
            file=self._document.path,
            template=self._document.template,
            had_check="check" in self._top,
        )

    def _personas(self, top: Table, tables: list[Table]) -> dict[str, str]:
        """By their names' keys."""
        used = {name_key(table.get("persona", "")) for table in tables}
        personas = {}
        for name, text in top.get("personas", {}).items():
            if name in keys.TOP and name_key(name) not in used and not self._document.is_converted:
                self._problems.add(
                    0, name, f'"{name}" would be a persona here. Move it above [personas].'
                )
            elif not isinstance(text, str):
                self._problems.add(0, name, f'Write a persona as {name[:80]} = "its instructions".')
            elif name_key(name) in personas:
                self._problems.add(0, name, f'There is already a persona named "{name[:80]}".')
            else:
                personas[name_key(name)] = text
        return personas

    def _remark_on_mistyped_personas(self, top: Table, tables: list[Table]) -> None:
        """A single word is more likely a name than instructions."""
        names = top.get("personas", {})
        if not names or self._document.is_converted:  # the conversion has its own remark
            return
        known = set(map(name_key, names))
        for word in dict.fromkeys(table.get("persona", "") for table in tables):
            if len(word.split()) == 1 and name_key(word) not in known:
                self._remarks.append(
                    f'No persona is named "{word[:80]}", so that word is the instructions.'
                    f"{suggest(word[:80], names)}"
                )

    def _entry(self, top: Table, agents: list[MemberSpec], job: str | None) -> str:
        names = [spec.name or "" for spec in agents]
        if "entry" not in top:
            if job and not names:
                self._problems.add(0, "prompt", "A job needs a local member to take it.")
            return names[0] if names else ""
        wanted = top["entry"]
        for name in names:
            if name_key(name) == name_key(wanted):
                return name
        text = f'"entry" is "{wanted[:80]}", which is no local member.{suggest(wanted, names)}'
        self._problems.add(0, "entry", text)
        return ""

    def _check_base(self, base: str | None, agents: list[MemberSpec]) -> None:
        if base:
            with self._problems.at(0, "base"):
                for folder in {spec.cwd or os.curdir for spec in agents if spec.worktree}:
                    Repository(folder).commit_of(base)
            self._problems.refuse_any()
