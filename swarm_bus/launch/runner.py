"""A runner: the process of a member with no terminal. It has the agent take its turns.

Its one argument is a start file. Its input is a pipe from its run, and so ends even if that is
killed. It then ends too, with all that it has started.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from tempfile import TemporaryFile
from threading import Thread

from swarm_bus.delivery import budget, gate, mailbox, message_texts, outage, router
from swarm_bus.errors import SwarmError
from swarm_bus.hosts import AGENTS, IS_AGENT
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.commands import CommandLine, Options, OutputLine, OutsidePaths
from swarm_bus.launch import conversation, program
from swarm_bus.launch.launcher import FAILED, StartFile, anonymous, become_member, home_of
from swarm_bus.launch.runner_files import Relay, RunnerFiles
from swarm_bus.launch.turns import (
    AT_ONCE,
    LOCK_WAIT,
    POLL,
    Exit,
    Result,
    TurnProgress,
    Turns,
    tell_progress,
)
from swarm_bus.members import life
from swarm_bus.model import Stage, State
from swarm_bus.model.agent import Agent, Binding, Failure
from swarm_bus.store import Database, agent_table, launch_table, run_table, secrets
from swarm_bus.store.launch_table import LaunchSettings
from swarm_bus.system import children
from swarm_bus.system.bell import Bell
from swarm_bus.worktrees import edits

_PATIENCE = 1.0  # time alone can end a wait, as when a budget fills up again
_COMPLAINT_BYTES = 1000


def main() -> None:
    path = sys.argv[1]
    files = RunnerFiles(path)
    signal.signal(signal.SIGTERM, _exit_once)
    Thread(target=_end_with_run, args=[path], daemon=True).start()
    try:
        start = become_member(path)
        with Database(home_of(path)) as db:
            _Runner(db, start, files).serve(Bell(path))
    except (SwarmError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(FAILED)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        files.end_programs()
        files.remove()


def _exit_once(number: int, _: object) -> None:
    """A second signal must not cut the clearing up short."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def _end_with_run(path: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    with suppress(FileNotFoundError):  # it is still there if this has only just started
        os.unlink(path)
    os.kill(os.getpid(), signal.SIGTERM)


class _Runner:
    def __init__(self, db: Database, start: StartFile, files: RunnerFiles) -> None:
        self._db = db
        self._start = start
        self._files = files
        agent = agent_table.reload(db, start.agent_id)
        last = launch_table.find(db, agent)
        assert last  # become_member has written to it
        host = AGENTS.get(agent.binding.host or "")
        self._turns = _turns_for(host, db, start, last.settings, files)
        self._process = agent.binding.process
        self._waits_for: str | None = None
        self._losses: list[float] = []

    def serve(self, bell: Bell) -> None:
        """Take turns for as long as this process is the member."""
        agent = self._member()
        if agent and self._start.prompt is not None:
            self._turn(agent, self._start.prompt)
        elif agent:
            agent_table.set_activity(self._db, agent, State.IDLE)
        while True:
            for _ in self._db.changes(_PATIENCE, pause=bell.wait):
                self._files.interruption.unlink(missing_ok=True)  # which says that it is heeded
                agent = self._member()
                if not agent:
                    return
                if self._is_called(agent):
                    self._turn(agent, None)
                    break

    def _member(self) -> Agent | None:
        agent = agent_table.by_id(self._db, self._start.agent_id)
        is_own = agent and not agent.left_at and agent.binding.process == self._process
        return agent if is_own else None

    def _is_called(self, agent: Agent) -> bool:
        """Whether mail waits that may start a turn now."""
        if not mailbox.wants_waking(self._db, agent):
            return False
        with mailbox.locked(self._db, agent, _PATIENCE):  # which frees a killed hook's claim
            verdict = gate.decide(router.survey(self._db, agent).facts)
        if verdict.route is not gate.Route.WAKE:
            self._explain(agent, verdict.reason)
            return False
        self._waits_for = None
        return bool(mailbox.queued(self._db, agent, 1))

    def _explain(self, agent: Agent, reason: str) -> None:
        """Say why its mail waits: to the senders, and once to the person."""
        mailbox.explain(self._db, agent, reason)
        if reason != self._waits_for and agent.activity is not State.FAILED:
            tell_progress(TurnProgress(f"has mail that must wait ({reason})"))
        self._waits_for = reason

    def _turn(self, agent: Agent, words: str | None) -> None:
        """With no words, it is mail that has woken the member."""
        with self._db.write_unsynced():  # the prompt's own commit follows
            if words is None:
                budget.spend(self._db, agent)
            agent_table.set_activity(self._db, agent, State.BUSY)
        tell_progress(TurnProgress("is working"))
        try:
            with edits.noting(self._db, agent) as self._turns.actions:
                result = self._turns.take_turn(agent, words)
        except (SwarmError, OSError) as error:  # as on a full disk
            self._turns.end_agent()  # or it would work on, with nobody to follow it
            result = Result(failure=Failure(time.time(), str(error), is_final=True))
        result = secrets.mask(self._db.home).record(result)
        if self._turns.is_interrupted():
            result = Result(result.answer)
            tell_progress(TurnProgress("was interrupted"))
        elif result.failure:
            tell_progress(TurnProgress(f"failed: {result.failure.summary}"))
        else:
            tell_progress(
                TurnProgress(f"says: {result.answer}" if result.answer else "says nothing")
            )
        self._record(result)

    def _record(self, result: Result) -> None:
        db = self._db
        self._losses = [*self._losses, result.lost_since] if result.lost_since else []
        with db.write():
            agent = self._member()
            if not agent:
                return
            if result.failure:
                outage.report(db, agent, result.failure, self._losses)
                return
            if result.answer:
                run_table.set_answer(db, agent, result.answer)
            agent_table.set_activity(db, outage.end(db, agent), State.IDLE)


def _turns_for(
    host: Host | None, db: Database, start: StartFile, settings: LaunchSettings, files: RunnerFiles
) -> Turns:
    needs = db, start, settings, files
    if host and host.speaks_acp:
        from swarm_bus.launch.acp_turns import AcpTurns  # which loads the SDK

        return AcpTurns(*needs)
    return _HostTurns(*needs, host) if host else _CustomTurns(*needs)


class _CustomTurns(Turns):
    """By any program. Its instructions or its mail go to its stdin, and it answers on stdout."""

    def take_turn(self, agent: Agent, words: str | None) -> Result:
        self._files.add_command()
        # Until the turn has ended well the mail is unread, and so goes again to a next runner.
        with mailbox.locked(self._db, agent, LOCK_WAIT):
            mail = mailbox.messages_of(mailbox.queued(self._db, agent, AT_ONCE))
            mailbox.advance(self._db, agent, mail, Stage.SENT, "with its program", exposed=True)
        parts = [words or self._spec.persona, *map(message_texts.in_full, mail)]
        prompt = "\n".join(filter(None, parts))
        lines: list[str] = []

        def hear(line: str) -> None:
            lines.append(line)
            tell_progress(TurnProgress(line=line))

        self.actions += self._start.argv
        argv = self._start.argv
        ended = _run_once(argv, self._env, f"{prompt}\n", hear, self._end_if_interrupted)
        if ended.status and not self.is_interrupted():
            return Result(failure=self._crash(ended, is_final=True))
        mailbox.advance(self._db, agent, mail, Stage.READ)
        return Result("\n".join(lines).strip() or None)


class _HostTurns(Turns):
    """By a host. Its conversation goes on from turn to turn, and its hooks hand it the mail."""

    def __init__(
        self,
        db: Database,
        start: StartFile,
        settings: LaunchSettings,
        files: RunnerFiles,
        host: Host,
    ) -> None:
        super().__init__(db, start, settings, files)
        self._host = host
        self._heard = OutputLine()
        self._lingers = False
        self._is_over = False
        """It has answered, and would only wait for a command that it has left running."""

    def take_turn(self, agent: Agent, words: str | None) -> Result:
        db = self._db
        sessions = self._host.sessions
        mail = mailbox.messages_of(mailbox.queued(db, agent, AT_ONCE))
        call = message_texts.new_mail(mail) if mail else None
        session = agent.binding.session if sessions.can_resume(agent.binding) else None
        if not session:
            words = conversation.first_words(db, agent, self._spec)
        prompt = "\n\n".join(filter(None, [words, call])) or conversation.CARRY_ON
        resuming = self._host.one_turn.resuming(session) if session else []
        argv = [*self._start.argv, *self._line.arguments, *resuming]
        began = time.time()
        self._heard = OutputLine()
        self._lingers = self._is_over = False
        env = self._line.added_to(self._env)
        self._host.commands.renew_login(env)
        ended = _run_once(argv, env, prompt, self._hear, self._end_if_stopped)
        if self.is_interrupted() or self._is_stopped():
            return Result()
        self._follow()  # its transcript may not have been there before
        has_crashed = ended.status and not self._is_over
        if has_crashed or self._heard.error or not self._heard.session:
            binding = agent_table.reload(db, agent.id).binding
            failure = self._failure(binding, ended, began)
            return Result(None, failure, None if sessions.can_resume(binding) else began)
        if mail and mailbox.messages_of(mailbox.queued(db, agent, 1)) == mail[:1]:
            # Its hooks are off, and another turn would bring it no nearer.
            mailbox.advance(db, agent, mail, Stage.SENT, "announced; unread in the inbox")
        return Result(self._heard.answer)

    def _end_if_stopped(self) -> None:
        self._end_if_interrupted()
        if self._has_met_limit():
            self._files.end_programs()

    @cached_property
    def _line(self) -> CommandLine:
        """Making it may take a moment, which a member that gets no mail is spared."""
        host = self._host
        files = self._files
        agent = agent_table.reload(self._db, self._start.agent_id)
        options = program.options_for(agent, self._spec, self._start.cwd, self._settings)
        files.add_hook_script(host)
        if host.one_turn.is_sandboxed and not options.autonomous:
            relay = Relay(files.folder / "relay", self._env_for)
            access = (options.access or OutsidePaths([], []))._replace(relay=str(relay.folder))
            line = self._line_for(options._replace(access=access))
            relay.open()
            files.add_command(relay.client(host.session_variable))
            return line
        files.add_command()
        return self._line_for(options)

    def _line_for(self, options: Options) -> CommandLine:
        hook_for = partial(self._files.hook_for, self._host, self._start.agent_id)
        options = options._replace(scratch=str(self._files.folder))
        return self._host.one_turn.command_line(options, hook_for)

    def _env_for(self, session: str) -> Mapping[str, str]:
        """For a relayed command. A subagent's is nobody's, as it would be in a pane."""
        if session == self._heard.session:
            return self._start.env
        return anonymous(self._start.env) | {IS_AGENT: "1"}

    def _hear(self, line: str) -> None:
        if self._is_over:
            return
        heard = OutputLine()
        with suppress(ValueError):
            heard = self._host.one_turn.decode(json.loads(line))
        told = {field: value for field, value in heard._asdict().items() if value}
        self._heard = self._heard._replace(**told)
        if heard.session:
            self._follow()
        if heard.action:
            self.actions.append(heard.action)
        tell_progress(TurnProgress(heard.action, line))
        if heard.lingers is not None:
            self._lingers = heard.lingers
        if heard.answer is not None and self._lingers:
            self._is_over = True
            self._files.end_programs()

    def _follow(self) -> None:
        if self._heard.session:
            life.enter_session(self._db, self._start.agent_id, self._heard.session)

    def _failure(self, binding: Binding, ended: "Exit", began: float) -> Failure:
        """The transcript tells best whether trying again can help."""
        recorded = self._host.sessions.failure(binding)
        if recorded and recorded.at >= began:
            return recorded
        cannot_start = ended.status >= 0 and not (self._heard.session or self._heard.action)
        if self._heard.error:
            is_final = self._heard.is_final or ended.status in self._host.one_turn.final_statuses
            return Failure(time.time(), self._heard.error, cannot_start or is_final)
        self._files.end_programs()  # or its commands would run on beside the next try
        cause = self._host.one_turn.cause_in(ended.complaint, self._spec.args)
        if cause and cannot_start:
            return Failure(time.time(), cause, is_final=True)
        return self._crash(ended, is_final=cannot_start or not self._spec.restart)


def _run_once(
    argv: Sequence[str],
    env: Mapping[str, str],
    prompt: str,
    hear: Callable[[str], None],
    meanwhile: Callable[[], None] = lambda: None,
) -> Exit:
    """Run a program on a prompt. If this is cut short, ending it is left to the caller."""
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
                children.await_any([output], POLL)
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


def read_progress(line: bytes) -> TurnProgress:
    """Whatever is not JSON, such as an error's trace, is news too."""
    try:
        return TurnProgress(*json.loads(line))
    except (ValueError, TypeError):
        return TurnProgress(line.decode(errors="replace"))


if __name__ == "__main__":
    main()
