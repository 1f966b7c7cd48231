"""What a runner tells its crew as it goes, a line of JSON each. Nothing depends on these."""

import json
import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from tempfile import TemporaryFile
from typing import NamedTuple

from swarm_bus.delivery import mailbox, usage, wording
from swarm_bus.hosts import IS_AGENT
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.commands import Access, CommandLine, Heard, Options
from swarm_bus.launch import command_line, start, token_limit
from swarm_bus.launch.endings import describe
from swarm_bus.launch.runner_files import Relay, RunnerFiles
from swarm_bus.launch.spec import MemberSpec, program_for
from swarm_bus.members import life
from swarm_bus.model import Stage
from swarm_bus.model.agent import Agent, Failure
from swarm_bus.store import Database, agent_table, delivery_table, secrets
from swarm_bus.store.launch_table import Recipe
from swarm_bus.system import children

_POLL = 0.05
_COMPLAINT_BYTES = 1000
_AT_ONCE = 40
_LOCK_WAIT = 3.0
_MOST_LOSSES = 3


class Progress(NamedTuple):
    news: str | None = None
    """For the person."""
    line: str | None = None
    """Of the agent's own output."""


def tell_progress(note: Progress) -> None:
    print(json.dumps(note), flush=True)


def read_progress(line: bytes) -> Progress:
    """Whatever is no note, such as an error's trace, is news too."""
    try:
        return Progress(*json.loads(line))
    except (ValueError, TypeError):
        return Progress(line.decode(errors="replace"))


# One process of an agent's program: a prompt goes in, and lines come out.


class Exit(NamedTuple):
    status: int
    complaint: str
    """The end of its stderr, or what comes before a help text there."""


def take(
    argv: Sequence[str],
    env: Mapping[str, str],
    prompt: str,
    hear: Callable[[str], None],
    meanwhile: Callable[[], None] = lambda: None,
) -> Exit:
    """Run it to its end. If this is cut short, ending the program is left to the caller."""
    with TemporaryFile() as stdin, TemporaryFile() as stderr:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        agent = subprocess.Popen(
            argv, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=env, bufsize=0
        )
        assert agent.stdout
        with agent.stdout:
            output = children.Lines(agent.stdout)
            while not output.has_ended and agent.poll() is None:
                children.await_any([output], _POLL)
                for line in output.take():
                    hear(line.decode(errors="replace"))
                meanwhile()
            status = agent.wait()
            for line in output.rest():
                hear(line.decode(errors="replace"))
        size = os.fstat(stderr.fileno()).st_size
        end = os.pread(stderr.fileno(), _COMPLAINT_BYTES, max(0, size - _COMPLAINT_BYTES))
        start, usage, _ = os.pread(stderr.fileno(), _COMPLAINT_BYTES, 0).partition(b"\nUsage: ")
        return Exit(status, (start if usage else end).decode(errors="replace").strip())


# What a runner starts for each turn: one of the hosts, or any other program.


class Result(NamedTuple):
    """How a turn has ended."""

    answer: str | None = None
    failure: Failure | None = None


class Program(ABC):
    def __init__(
        self, db: Database, ticket: start.Ticket, recipe: Recipe, kit: RunnerFiles
    ) -> None:
        self._db = db
        self._ticket = ticket
        self._recipe = recipe
        self._kit = kit
        self._order = MemberSpec(**recipe.order, env=secrets.load_variables(db, recipe.env_file))
        _, self._program = program_for(self._order, recipe.variables)
        self._env = ticket.env | {"PATH": kit.on_path(ticket.env.get("PATH", os.defpath))}
        self.deeds: list[str] = []
        """What it is known to have run or called in this turn."""

    @abstractmethod
    def take_turn(self, agent: Agent, words: str | None) -> Result:
        """Run one turn, on these words or, with none, on the member's mail."""

    def _crash(self, ended: Exit, *, is_final: bool) -> Failure:
        """A line that names an error tells the cause. The last may, if it has ended by itself."""
        lines = ended.complaint.splitlines()
        for line in filter(None, lines):
            tell_progress(Progress(f"| {line}"))
        errors = [line for line in lines if line.lower().startswith("error")]
        clues = errors or (lines if is_final and ended.status > 0 else [])
        how = describe(ended.status) if ended.status else "exited without taking a turn"
        text = f"{os.path.basename(self._program[0])} {how}"
        return Failure(time.time(), ": ".join([text, *clues[-1:]]), is_final)


class Custom(Program):
    """It gets its instructions or its mail on stdin, and its stdout is its answer."""

    def take_turn(self, agent: Agent, words: str | None) -> Result:
        self._kit.add_command()
        # Until the turn has ended well the mail is unread, and so goes again to a next runner.
        with mailbox.locked(self._db, agent, _LOCK_WAIT):
            mail = mailbox.messages_of(mailbox.queued(self._db, agent, _AT_ONCE))
            mailbox.advance(self._db, agent, mail, Stage.SENT, "with its program", exposed=True)
        parts = [words or self._order.persona, *map(wording.in_full, mail)]
        prompt = "\n".join(filter(None, parts))
        lines: list[str] = []

        def hear(line: str) -> None:
            lines.append(line)
            tell_progress(Progress(line=line))

        argv = [*self._program, *self._order.args]
        self.deeds += argv
        ended = take(argv, self._env, f"{prompt}\n", hear)
        if ended.status:
            return Result(failure=self._crash(ended, is_final=True))
        mailbox.advance(self._db, agent, mail, Stage.READ)
        return Result("\n".join(lines).strip() or None)


class Hosted(Program):
    """Its conversation goes on from turn to turn, and its hooks hand it the mail."""

    def __init__(
        self, db: Database, ticket: start.Ticket, recipe: Recipe, kit: RunnerFiles, host: Host
    ) -> None:
        super().__init__(db, ticket, recipe, kit)
        self._host = host
        self._heard = Heard()
        self._stamp: object = None
        self._losses = 0
        """How many conversations in a row have failed before the host had saved them."""

    def take_turn(self, agent: Agent, words: str | None) -> Result:
        db = self._db
        sessions = self._host.sessions
        mail = mailbox.messages_of(mailbox.queued(db, agent, _AT_ONCE))
        call = wording.new_mail(mail) if mail else None
        session = agent.binding.session if sessions.can_resume(agent.binding) else None
        if not session:
            words = command_line.first_words(db, agent, self._order)
        prompt = "\n\n".join(filter(None, [words, call])) or command_line.CARRY_ON
        resuming = self._host.headless.resuming(session) if session else []
        argv = [*self._program, *self._line.arguments, *resuming]
        began = time.time()
        self._heard = Heard()
        env = self._line.added_to(self._env)
        self._host.commands.renew_login(env)
        ended = take(argv, env, prompt, self._hear, self._stop_at_limit)
        if self._is_stopped():
            return Result()
        self._follow()  # its transcript may not have been there before
        if ended.status or self._heard.error or not self._heard.session:
            return Result(failure=self._after_failure(ended, began))
        self._losses = 0
        if mail and mailbox.messages_of(mailbox.queued(db, agent, 1)) == mail[:1]:
            # Its hooks are off, and another turn would bring it no nearer.
            mailbox.advance(db, agent, mail, Stage.SENT, "announced; unread in the inbox")
        return Result(self._heard.answer)

    def _stop_at_limit(self) -> None:
        before, self._stamp = self._stamp, self._db.stamp()
        if self._stamp != before and self._is_stopped():
            self._kit.end_programs()

    def _is_stopped(self) -> bool:
        """Whether a hook or the supervisor has stopped the turn at the team's `max_tokens`."""
        db = self._db
        agent = agent_table.reload(db, self._ticket.agent_id)
        return token_limit.was_stopped(db, agent) and usage.is_spent(db, agent.swarm_id)

    @cached_property
    def _line(self) -> CommandLine:
        """Making it may take a moment, which a member that gets no mail is spared."""
        host = self._host
        kit = self._kit
        agent = agent_table.reload(self._db, self._ticket.agent_id)
        options = command_line.options_for(agent, self._order, self._ticket.cwd, self._recipe)
        kit.add_hook_script(host)
        if host.headless.is_sandboxed and not options.autonomous:
            relay = Relay(kit.folder / "relay", self._env_for)
            access = (options.access or Access([], []))._replace(relay=str(relay.folder))
            line = self._line_for(options._replace(access=access))
            relay.open()
            kit.add_command(relay.client(host.session_variable))
            return line
        kit.add_command()
        return self._line_for(options)

    def _line_for(self, options: Options) -> CommandLine:
        hook_for = partial(self._kit.hook_for, self._host, self._ticket.agent_id)
        options = options._replace(scratch=str(self._kit.folder))
        return self._host.headless.command_line(options, hook_for)

    def _env_for(self, session: str) -> Mapping[str, str]:
        """For a relayed command. A subagent's is nobody's, as it would be in a pane."""
        if session == self._heard.session:
            return self._ticket.env
        return start.anonymous(self._ticket.env) | {IS_AGENT: "1"}

    def _hear(self, line: str) -> None:
        heard = Heard()
        with suppress(ValueError):
            heard = self._host.headless.decode(json.loads(line))
        told = {field: value for field, value in heard._asdict().items() if value}
        self._heard = self._heard._replace(**told)
        if heard.session:
            self._follow()
        if heard.deed:
            self.deeds.append(heard.deed)
        tell_progress(Progress(heard.deed, line))

    def _follow(self) -> None:
        if self._heard.session:
            life.enter_session(self._db, self._ticket.agent_id, self._heard.session)

    def _after_failure(self, ended: Exit, began: float) -> Failure:
        """If the conversation is lost, the next one is to get its mail."""
        agent = agent_table.reload(self._db, self._ticket.agent_id)
        failure = self._failure(agent, ended, began)
        if self._host.sessions.can_resume(agent.binding):
            self._losses = 0
            return failure
        handed = delivery_table.read_since(self._db, agent, began)
        mailbox.mark_unread(self._db, agent, handed, Stage.QUEUED, "its conversation was lost")
        self._losses += 1  # the supervisor counts the tries of each conversation apart
        return failure._replace(is_final=failure.is_final or self._losses > _MOST_LOSSES)

    def _failure(self, agent: Agent, ended: Exit, began: float) -> Failure:
        """The transcript tells best whether trying again can help."""
        recorded = self._host.sessions.failure(agent.binding)
        if recorded and recorded.at >= began:
            return recorded
        cannot_start = ended.status >= 0 and not (self._heard.session or self._heard.deed)
        if self._heard.error:
            is_final = self._heard.is_final or ended.status in self._host.headless.final_statuses
            return Failure(time.time(), self._heard.error, cannot_start or is_final)
        self._kit.end_programs()  # or its commands would run on beside the next try
        cause = self._host.headless.cause_in(ended.complaint, self._order.args)
        if cause and cannot_start:
            return Failure(time.time(), cause, is_final=True)
        return self._crash(ended, is_final=cannot_start or not self._order.restart)
