"""The Python API, on which the command line, MCP and the dashboard are built.

`Bus` has the everyday operations as methods, and the others on a small facade for each subject,
such as `bus.tasks`, which lives in that subject's folder. A method loads only what it needs.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO, Self, TypeVar

from swarm_bus import model
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict
from swarm_bus.hosts import DEFAULT_HOST
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.mail import messages
from swarm_bus.store import Database, agent_table, swarm_table, tokens
from swarm_bus.system.paths import Home
from swarm_bus.terminals import labels
from swarm_bus.util.limits import LEASE_MINUTES, require_name, valid_label

if TYPE_CHECKING:
    from swarm_bus.backup.cleanup import Cleanup
    from swarm_bus.cluster.links import Links
    from swarm_bus.forge.backlog import Backlogs
    from swarm_bus.launch.control import Control
    from swarm_bus.mail.channels import Channels
    from swarm_bus.phone.api import Phone
    from swarm_bus.runs.api import Runs
    from swarm_bus.supervisor.answers import Alerts
    from swarm_bus.web_access import Web
    from swarm_bus.work.notes import Notes
    from swarm_bus.work.tasks import Tasks
    from swarm_bus.work.votes import Votes

T = TypeVar("T")

BATCH_BYTES = 20_000  # of mail at once, as hosts cut a tool's output not far above that
ASK_TIMEOUT = 100.0  # under the two minutes that Claude Code gives a command


class Bus:
    """A connection to the bus, for one thread.

    `swarm` and `name` do what `--swarm` and `--as` do, and `home` what SWARM_HOME does. What is
    not given is found from the environment and from the process `pid`, by default this one.

    The person is `name="Human"`, with no joining. `human_by_default` makes them that whenever
    they give no name and have not joined, as the command line does.

    `unasked` is for a call that an agent may make with no dialog. It keeps agents, and nobody
    else, out of other projects' swarms.

    Looking up prices takes half a second, once in a process. Without `with_cost`, a member's
    `usage.cost` may be None for that reason.
    """

    def __init__(
        self,
        *,
        swarm: str | None = None,
        name: str | None = None,
        home: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        pid: int | None = None,
        human_by_default: bool = False,
        unasked: bool = False,
        with_cost: bool = True,
    ) -> None:
        env = os.environ if env is None else env
        self._db = Database(Home(os.fspath(home)) if home else Home.find(env))
        self._scope = Scope(
            self._db, Caller(env, pid or os.getpid(), name), swarm, human_by_default, unasked
        )
        self._with_cost = with_cost
        self._stated_home = env.get("SWARM_HOME") if home is None else os.fspath(home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, first restarting any delivery that a crash left unattended."""
        dispatch.revive(self._db)
        self._db.close()

    def interrupt(self) -> None:
        """End this connection's waits, now and from now on. Any thread may call this."""
        self._db.interrupted = True

    # Swarms

    def create(
        self, name: str, *, root: str | None = None, description: str | None = None
    ) -> model.Swarm:
        """Create a swarm, or update the root and description of one that exists."""
        return swarm_table.ensure(self._db, name, root, description)

    def swarms(self) -> list[model.Swarm]:
        """Every swarm, by name."""
        return swarm_table.every(self._db)

    def swarm(self) -> model.Swarm:
        """The swarm that this connection acts in."""
        return self._scope.swarm()

    def delete(self, name: str) -> model.Swarm:
        """Delete a swarm with its members and history. `cleanup.restore` undoes that."""
        return self.cleanup.delete(name).swarm

    def reset(self, *, every_swarm: bool = False) -> list[model.Swarm]:
        """Remove all members and history, and return the swarms as they were."""
        return [removal.swarm for removal in self.cleanup.reset(every_swarm=every_swarm)]

    @property
    def cleanup(self) -> Cleanup:
        """Deleting with a preview and a full account, and undoing it."""
        from swarm_bus.backup.cleanup import Cleanup

        self._refuse_empty_names()
        return Cleanup(self._scope)

    def import_from(self, path: str | None = None) -> model.Imported:
        """Bring over the Node tool's database, by default ~/.swarm/swarm.db."""
        from swarm_bus.importers import node_import

        return node_import.run(self._db, path)

    # Members

    def join(
        self,
        name: str | None = None,
        *,
        description: str | None = None,
        headless: bool = False,
        push: bool = False,
        root: str | None = None,
        force: bool = False,
    ) -> model.Member:
        """Join, creating the swarm if need be. From then on this connection is that member."""
        from swarm_bus.members import life

        if headless and push:
            raise Conflict("A headless member cannot be typed to. Choose --headless or --push.")
        caller = self._scope.caller
        binding = caller.binding(headless=headless, push=push)
        me = life.join(self._scope, name, binding, description=description, root=root, force=force)
        self._scope = Scope(self._db, Caller(caller.env, caller.pid, me.name), me.swarm)
        return self.whoami()

    def leave(self) -> model.Member:
        """Leave. Unread mail is kept for whoever next joins under the name."""
        from swarm_bus.members import life

        self._refuse_empty_names()
        member = self.whoami()
        me = self._scope.me()
        life.remove(self._db, me, "left")
        labels.remove(me)
        return member

    def whoami(self) -> model.Member:
        """The member that this connection is. Raises `NotJoined` if it is none."""
        return self.member(self._scope.me().name)

    def member(self, name: str, *, unread_up_to: int | None = None) -> model.Member:
        from swarm_bus.members import roster

        agent, me = self._scope.member(name), self._scope.me_if_joined()
        return roster.describe(
            self._db, [agent], me, with_cost=self._with_cost, unread_up_to=unread_up_to
        )[0]

    def members(
        self, *, skill: str | None = None, unread_up_to: int | None = None
    ) -> list[model.Member]:
        """Who is there. Members that are dead and have been silent for 30 minutes are removed.

        Counting a member's mail stops at `unread_up_to`, since it takes longer the more there is.
        """
        from swarm_bus.members import roster
        from swarm_bus.model.agent import valid_skill

        wanted = None if skill is None else valid_skill(skill)
        agents = agent_table.members(self._db, self.swarm().id)
        me = self._scope.me_if_joined()
        found = roster.survivors(
            self._db, agents, me, with_cost=self._with_cost, unread_up_to=unread_up_to
        )
        return [member for member in found if not wanted or wanted in member.skills]

    def member_names(self) -> list[str]:
        """The members' names. Unlike `members`, this probes nobody and removes nobody."""
        return [agent.name for agent in agent_table.members(self._db, self.swarm().id)]

    def set_profile(
        self,
        *,
        skills: str | Sequence[str] | None = None,
        capacity: int | None = None,
        mode: str | None = None,
    ) -> model.Member:
        """Say what work you take. What is not given stays, and a `capacity` of 0 is no limit."""
        from swarm_bus.members import profiles

        me = self._scope.me()
        profiles.revise(self._db, me, skills=skills, capacity=capacity, mode=mode)
        profiles.offer_work(self._db, me)
        return self.whoami()

    def set_status(self, status: str) -> model.Member:
        """Say what you are working on, for `members` to show."""
        agent_table.set_status(self._db, self._scope.me(), valid_label(status, "status"))
        return self.whoami()

    def reap(
        self, name: str | None = None, *, force: bool = False, every_swarm: bool = False
    ) -> list[model.Member]:
        """Remove and return the members that a probe shows dead or, by force, a named one."""
        from swarm_bus.members import roster

        self._refuse_empty_names()
        if name is not None:
            require_name(name, "The member's name")
        return roster.reap(self._scope, name, force=force, every_swarm=every_swarm)

    @property
    def alerts(self) -> Alerts:
        """What needs the person, and their answers to it."""
        from swarm_bus.supervisor.answers import Alerts

        return Alerts(self._scope)

    @property
    def phone(self) -> Phone:
        """Pairing the person's phone, on which they get alerts and answer them."""
        from swarm_bus.phone.api import Phone

        return Phone(self._scope)

    @property
    def web(self) -> Web:
        """Serving the page and its HTTP API, and pairing a browser or a script."""
        from swarm_bus.web_access import Web

        return Web(self._scope)

    # Tabs

    def spawn(
        self,
        name: str | None = None,
        *,
        agent: str = DEFAULT_HOST,
        cwd: str | None = None,
        prompt: str | None = None,
        terminal: str = "auto",
        autonomous: bool = False,
        worktree: bool = False,
        args: Sequence[str] = (),
        restart: bool = False,
        persona: str | None = None,
        model: str | None = None,
        read_only: bool = False,
    ) -> model.Spawned:
        """Start an agent, in a new tab or with none. Wait until it has joined or shows a dialog."""
        from swarm_bus.launch import spawn, standing
        from swarm_bus.launch.spec import MemberSpec

        spec = MemberSpec(name, agent, cwd, prompt, autonomous, args, worktree, restart=restart)
        spec = spec._replace(persona=persona, model=model, read_only=read_only)
        if agent.strip().lower() == "acp":  # which has no program but the one that is given
            spec = spec._replace(command=args, args=())
        launcher = standing.launcher_for(self._scope, spec, terminal)
        return spawn.await_outcome(self._db, spawn.start(self._scope, spec, launcher))

    @property
    def control(self) -> Control:
        """Stopping, restarting, interrupting and showing one member's program."""
        from swarm_bus.launch.control import Control

        return Control(self._scope)

    def rename(self, name: str, title: str) -> None:
        """Title a member's tab."""
        from swarm_bus.members import panes

        panes.rename(self._scope.member_here(name), title)

    def move(self, name: str, workspace: str) -> model.Workspace:
        """Move a member's tab to the workspace with this id or title."""
        from swarm_bus.members import panes

        return panes.move(self._scope.member_here(name), workspace)

    def workspaces(self) -> list[model.Workspace]:
        from swarm_bus.members import panes

        return panes.workspaces(self._scope)

    def rename_workspace(self, workspace: str, title: str) -> model.Workspace:
        from swarm_bus.members import panes

        return panes.rename_workspace(self._scope, workspace, title)

    def read(self, name: str, *, lines: int = 50, previous: bool = False) -> str:
        """The last lines of a member's screen. `previous` is the one with which it last ended."""
        from swarm_bus.members import panes

        member = self._scope.member_or_former(name)
        for_agent = bool(self._scope.sign_of_agent())
        return panes.read(self._db, member, lines, previous=previous, for_agent=for_agent)

    def transcript(
        self, name: str, *, run: int | None = None, lines: int | None = None
    ) -> list[model.TranscriptEntry]:
        """What a member was told, said and did, in one run or ever. `lines` keeps the last few."""
        from swarm_bus.members import transcript

        return transcript.read(self._scope, name, run, lines)

    def transcript_page(
        self, name: str, *, run: int | None = None, before: str | None = None
    ) -> model.TranscriptPage:
        """The end of a `transcript` of any size, or the part `before` another page."""
        from swarm_bus.members import transcript

        return transcript.page(self._scope, name, run, before)

    def masked(self, value: T) -> T:
        """A text, a record or a list of them, with `[NAME]` in place of each secret."""
        from swarm_bus.store import secrets

        return secrets.mask(self._db.home, self._scope.caller.env).record(value)

    # Teams

    def up(
        self,
        path: str | None = None,
        *,
        terminal: str = "auto",
        progress: Callable[[model.Spawned], None] = lambda _: None,
        fresh: bool = False,
        news: Callable[[str], None] = lambda _: None,
        template: str | None = None,
        values: Mapping[str, str] | None = None,
        note: Callable[[str], None] = lambda _: None,
        prompt: str | None = None,
    ) -> list[model.Spawned]:
        """Start whoever is missing from a team file. One who fails does not stop the others.

        Each goes on with the conversation and the tasks that it had, unless `fresh` is set.
        `values` fill the `${NAME}`s of the file or the `template`.

        `progress` gets each member's outcome, `news` each line about the run and the worktrees,
        and `note` each warning about a part of the file that has no effect.

        A `prompt` starts a run, or queues one if the team is busy. `runs` then has it.
        """
        from swarm_bus.runs import up_and_down
        from swarm_bus.teams import TeamSource

        given = {} if prompt is None else {"prompt": prompt}
        source = TeamSource(path, template, {**(values or {}), **given})
        return up_and_down.up(
            self._scope, source, terminal, on_member=progress, fresh=fresh, say=news, warn=note
        )

    def plan(
        self,
        path: str | None = None,
        *,
        template: str | None = None,
        values: Mapping[str, str] | None = None,
    ) -> model.Plan:
        """Check a team as `up` does, and say whom it has. Nothing is started or stored."""
        from swarm_bus.teams import TeamSource, up

        return up.plan(self._scope, TeamSource(path, template, values or {}))

    def init(self, origin: str = "dev") -> model.Written:
        """Write a new swarm.toml in the current folder, from a template or a JSON team file."""
        from swarm_bus.teams import document

        return document.write_new(origin)

    def down(self, *, clean: bool = False) -> model.Closed:
        """Close swarm's tabs, and end their runs. `clean` also removes merged worktrees."""
        from swarm_bus.runs import up_and_down

        self._refuse_empty_names()
        return up_and_down.down(self._scope, clean=clean)

    @property
    def runs(self) -> Runs:
        """Having a team do one job, and awaiting, cancelling or looking up any run."""
        from swarm_bus.runs.api import Runs

        return Runs(self._scope)

    @property
    def backlogs(self) -> Backlogs:
        """Turning the issues that have a label into runs and pull requests."""
        from swarm_bus.forge.backlog import Backlogs

        return Backlogs(self._scope)

    def diff(self, name: str, *, stat: bool = False) -> model.Diff:
        """What a member has changed in its worktree. With `stat`, the patches are only counts."""
        from swarm_bus.teams import project

        return project.diff(self._scope, name, stat=stat)

    def merge(
        self,
        names: str | Sequence[str] = (),
        *,
        progress: Callable[[str], None] = lambda _: None,
        confirm: Callable[[str], None] = lambda _: None,
    ) -> model.Merged:
        """Gather these members' branches, or all, on one.

        Whoever is in conflict or fails the team's check is left out, listed and told. `confirm`
        is shown a `setup` or `check` that the team was not started with, and may raise to refuse.
        """
        from swarm_bus.teams import merge

        return merge.merge(self._scope, _several(names), progress, confirm)

    def report(self, *, since: float | None = None, brief: bool = False) -> model.Report:
        """The runs, what needs the person, and what is stuck or done. `since` is in seconds ago.

        A `brief` one only counts the older finished tasks and cleared alerts, and its runs have
        no `tasks`.
        """
        from swarm_bus.runs import report

        return self.masked(report.of_swarm(self._scope, since, brief=brief))

    def reports(self, *, since: float | None = None, brief: bool = False) -> list[model.Report]:
        """A report on every swarm. Those that wait for the person come first."""
        from swarm_bus.runs import report

        return self.masked(report.of_every_swarm(self._db, since, brief=brief))

    def post_report(self, pr: int, *, since: float | None = None) -> model.Posted:
        """Put the report on a pull request, in place of this swarm's earlier one there."""
        from swarm_bus.forge.report import post
        from swarm_bus.runs import texts
        from swarm_bus.store import team_table

        found = texts.for_others(self.report(since=since, brief=True))
        kind = team_table.load(self._db, self._scope.swarm().id).forge
        return post(texts.page_of(found), pr, found.swarm, kind, self._scope.caller.env)

    def events(
        self, after: int | None = None, *, timeout: float | None = None
    ) -> Iterator[model.Event]:
        """The swarm's events after an id, by default from now, as they happen."""
        from swarm_bus.mail import history

        start = self.latest_event() if after is None else after
        return history.follow_events(self._db, self.swarm().id, start, timeout)

    def latest_event(self) -> int:
        """The id of the newest event in any swarm."""
        from swarm_bus.mail import history

        return history.latest_event(self._db)

    # Messages

    def send(
        self,
        to: str | Sequence[str],
        body: str,
        *,
        quiet: bool = False,
        key: str | None = None,
        attach: messages.Paths = (),
    ) -> model.Receipt:
        """Store a message, and deliver it to whoever can take it now.

        `quiet` wakes nobody. Sending again with the same `key` stores nothing more. The files
        in `attach` are copied now.
        """
        return messages.send(self._scope, to, body, quiet=quiet, key=key, attach=attach)

    def reply(
        self, message_id: int, body: str, *, quiet: bool = False, attach: messages.Paths = ()
    ) -> model.Receipt:
        """Answer a message's sender. That ends their `ask`, or completes an A2A caller's task."""
        return messages.reply(self._scope, message_id, body, quiet=quiet, attach=attach)

    def ask(
        self, to: str, body: str, *, timeout: float = ASK_TIMEOUT, options: Sequence[str] = ()
    ) -> model.Message:
        """Send, and return the reply. After `WaitTimeout`, a late reply comes as ordinary mail.

        `options` are answers to choose from. The reply may be any text all the same.
        """
        with self.asking(to, body, timeout=timeout, options=options) as answer:
            return answer

    def asking(
        self, to: str, body: str, *, timeout: float = ASK_TIMEOUT, options: Sequence[str] = ()
    ) -> AbstractContextManager[model.Message]:
        """Like `ask`, but the reply stays unread if the `with` block raises."""
        from swarm_bus.mail import inbox

        return inbox.asking(self._scope, to, body, timeout, options)

    def broadcast(self, body: str, *, quiet: bool = False) -> model.Receipt:
        """Send to everyone else who is a member now, as far as the team's topology allows."""
        return messages.broadcast(self._scope, body, quiet=quiet)

    @property
    def channels(self) -> Channels:
        """Posting and subscribing. `log` reads a channel's history."""
        from swarm_bus.mail.channels import Channels

        return Channels(self._scope)

    def inbox(
        self, *, peek: bool = False, wait: float | None = None, max_bytes: int | None = None
    ) -> list[model.Message]:
        """Take unread mail. With `wait`, raise `WaitTimeout` if none comes in that many seconds.

        With `max_bytes`, take only the oldest messages that fit, and at least one.
        """
        with self.reading(peek=peek, wait=wait, max_bytes=max_bytes) as messages:
            return messages

    def reading(
        self, *, peek: bool = False, wait: float | None = None, max_bytes: int | None = None
    ) -> AbstractContextManager[list[model.Message]]:
        """Like `inbox`, but the mail stays unread if the `with` block raises."""
        from swarm_bus.mail import inbox

        return inbox.reading(self._scope, peek=peek, wait=wait, max_bytes=max_bytes)

    def unread(self) -> int:
        """How many of your messages are unread."""
        return mailbox.count(self._db, self._scope.me_or_human())

    def show(self, message_id: int) -> model.Message:
        """One message with its deliveries. For a recipient, this reads it."""
        with self.showing(message_id) as message:
            return message

    def showing(self, message_id: int) -> AbstractContextManager[model.Message]:
        """Like `show`, but the message stays unread if the `with` block raises."""
        from swarm_bus.mail import inbox

        return inbox.showing(self._scope, message_id)

    def open_file(self, path: str) -> BinaryIO:
        """Open a file that the caller names. An agent gets only one that its host lets it read."""
        from swarm_bus.identity.files import Files

        return Files(self._scope).open(path)

    def attachment(self, message_id: int, which: str | int | None = None) -> bytes:
        """The bytes of a message's only attachment, or of the one with this name or number."""
        from swarm_bus.mail import attachments

        return attachments.content(self._scope, message_id, which)

    def log(
        self,
        *,
        party: str | None = None,
        thread: int | None = None,
        channel: str | None = None,
        search: str | None = None,
        since: float | None = None,
        limit: int = 50,
    ) -> list[model.Message]:
        """The newest messages that match, oldest first. `since` is in seconds before now."""
        from swarm_bus.mail import history

        return history.log(
            self._scope,
            party=party,
            thread=thread,
            channel=channel,
            search=search,
            since=since,
            limit=limit,
        )

    def conversation(
        self, *, party: str | None = None, before: int | None = None, limit: int = 50
    ) -> model.MessagePage:
        """A page of `log`, with secrets masked: the newest, or the one `before` a message."""
        from swarm_bus.mail import history

        return self.masked(history.page(self._scope, party, before, limit))

    def prune(self, older_than: float, *, every_swarm: bool = False) -> int:
        """Delete history older than so many seconds, and return how many messages went.

        Unread mail, awaited questions, unfinished tasks and what they come after, and open A2A
        calls are kept.
        """
        return self.cleanup.prune(older_than, every_swarm=every_swarm)["messages"]

    # Sharing out work

    @property
    def tasks(self) -> Tasks:
        """The swarm's task list."""
        from swarm_bus.work.tasks import Tasks

        return Tasks(self._scope)

    @property
    def notes(self) -> Notes:
        """What the team has agreed on, by key."""
        from swarm_bus.work.notes import Notes

        return Notes(self._scope)

    @property
    def votes(self) -> Votes:
        """Putting a question to the team."""
        from swarm_bus.work.votes import Votes

        return Votes(self._scope)

    def lease(
        self, paths: str | Sequence[str], *, seconds: float = LEASE_MINUTES * 60, reason: str = ""
    ) -> list[model.Lease]:
        """Lease paths or globs, relative to the current folder: all of them, or none."""
        from swarm_bus.work import leases

        return leases.take(self._db, self._scope.me(), _several(paths), seconds, reason)

    def release(self, paths: str | Sequence[str] = ()) -> list[model.Lease]:
        """End your leases on these paths, or all of them."""
        from swarm_bus.work import leases

        self._refuse_empty_names()
        return leases.release(self._db, self._scope.me(), _several(paths))

    def leases(self) -> list[model.Lease]:
        """The leases that are in force."""
        from swarm_bus.work import leases

        return leases.in_force(self._db, self.swarm().id)

    # A2A

    def discover(
        self, url: str, *, token_env: str | None = None, insecure: bool = False
    ) -> model.Card:
        """What the A2A agent at an address says of itself.

        A token goes to another machine over plain HTTP only with `insecure`.
        """
        from swarm_bus.a2a import endpoints

        return endpoints.discover(url, self._token(token_env), insecure=insecure)

    def register_a2a(
        self,
        name: str,
        url: str,
        *,
        description: str | None = None,
        token_env: str | None = None,
        insecure: bool = False,
    ) -> model.Member:
        """Make an A2A agent a member, or change its address or token.

        A token goes to another machine over plain HTTP only with `insecure`.
        """
        from swarm_bus.a2a import endpoints
        from swarm_bus.members import roster

        token = self._token(token_env)
        agent = endpoints.register(self._scope, name, url, description, token, insecure=insecure)
        dispatch.now(self._db, [agent.id])
        return roster.describe(self._db, [agent], None, with_cost=self._with_cost)[0]

    def unregister_a2a(self, name: str) -> bool:
        """Remove an A2A member, and return whether a token was deleted with it."""
        from swarm_bus.a2a import endpoints

        self._refuse_empty_names()
        return endpoints.unregister(self._scope, name)

    # Other machines

    @property
    def links(self) -> Links:
        """Making this swarm one with those of other machines."""
        from swarm_bus.cluster.links import Links

        return Links(self._scope)

    def _refuse_empty_names(self) -> None:
        """Whatever deletes calls this first."""
        self._scope.refuse_empty_names()
        if self._stated_home is not None:
            require_name(self._stated_home, "SWARM_HOME")

    def _token(self, variable: str | None) -> str | None:
        return None if variable is None else tokens.from_variable(self._scope.caller.env, variable)


def _several(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


# These work even where the database does not, so they need no `Bus`.


def install(*, host: str | None = None, dry_run: bool = False) -> list[model.SetUp]:
    """Set up skills, hooks and allow rules for one agent host, or for all that are present."""
    from swarm_bus.install import installer

    return installer.install(Home.find(os.environ), os.environ, host, dry_run)


def uninstall(*, dry_run: bool = False) -> list[model.SetUp]:
    """Take back what `install` did."""
    from swarm_bus.install import installer

    return installer.uninstall(Home.find(os.environ), os.environ, dry_run)


def doctor(*, swarm: str | None = None, name: str | None = None) -> list[model.Check]:
    """Check the set-up, and say how to mend what is wrong."""
    from swarm_bus.install import checks

    return checks.run(Home.find(os.environ), Caller(os.environ, os.getpid(), name), swarm)
