"""The turns of an agent that speaks ACP. Its process lives on, and its mail goes as prompts."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from swarm_bus.delivery import brief, handover, mailbox, message_texts, outage, usage
from swarm_bus.errors import Invalid
from swarm_bus.hosts import AGENTS, IS_AGENT, acp
from swarm_bus.hosts.acp import events, protocol, sessions
from swarm_bus.hosts.acp.client import Client, Gone, Refusal, Request, Response, Update
from swarm_bus.hosts.base import unasked
from swarm_bus.hosts.base.commands import describe_call
from swarm_bus.hosts.base.events import HookEvent
from swarm_bus.hosts.base.sessions import Called, Event, Reply, Returned, Said, text_in
from swarm_bus.launch import conversation, token_limit
from swarm_bus.launch.launcher import StartFile
from swarm_bus.launch.runner_files import RunnerFiles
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
from swarm_bus.members.approvals import Dialog
from swarm_bus.model import Message, Stage, State
from swarm_bus.model.agent import Agent, Failure
from swarm_bus.store import Database, agent_table, secrets, team_table
from swarm_bus.store.launch_table import LaunchSettings
from swarm_bus.system import config
from swarm_bus.work import leases

HANDSHAKE_WAIT = 60.0
_CANCEL_WAIT = 5.0
_MOST_REFUSALS = 5  # prompts in a row that only tell of refusals
_PROMPT_BYTES = 100_000  # of mail. One message may be longer.
_ENDS = ("completed", "failed")
_NOBODY = "Nobody is here to allow it. Carry on without it, and say what is left undone."
_NEEDS_PERMISSION = (
    "needs a permission that nobody can give here. "
    'Run with --detach to be asked, or set "autonomous".'
)


class _Over(Exception):
    """The turn has ended early: on a failure or, with none, because it was to stop."""

    def __init__(self, failure: Failure | None = None) -> None:
        self.failure = failure


@dataclass
class _Heard:
    """What has come since the last prompt."""

    chunks: list[str] = field(default_factory=list)
    """Of the text since the last tool call."""
    calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    """All that is known of each one that has not ended, by its id."""
    recorded: set[str] = field(default_factory=set)
    refusals: list[str] = field(default_factory=list)
    is_error: bool = False
    has_tokens: bool = False


class AcpTurns(Turns):
    def __init__(
        self, db: Database, start: StartFile, settings: LaunchSettings, files: RunnerFiles
    ) -> None:
        super().__init__(db, start, settings, files)
        self._row = acp.NAMED[self._spec.agent]
        self._program = self._row.title
        if self._row is acp.ANY:
            self._program = os.path.basename(start.argv[0])
        self._client: Client | None = None
        self._session = ""
        """As the agent knows it."""
        self._transcript: sessions.Transcript | None = None
        self._model = ""
        self._total = protocol.Counts()
        self._heard = _Heard()
        self._words: list[str] = []
        self._mail: list[Message] = []
        """Like the words, what the model is not yet known to have got."""
        self._unfinished: set[int] = set()
        """The mail that it has got since a turn last ended well."""
        self._is_prompted = False
        self._mask = secrets.mask(db.home)

    def take_turn(self, agent: Agent, words: str | None) -> Result:
        self._mask = secrets.mask(self._db.home)
        self._words += filter(None, [words])
        try:
            if self._client and self._client.is_gone:
                self.end_agent()
            if not self._client:
                self._open()
            answer = self._converse()
            self._unfinished.clear()
            return Result(answer)
        except _Over as over:
            self._put_back(has_failed=bool(over.failure))
            return Result(failure=over.failure)

    def _member(self) -> Agent:
        return agent_table.reload(self._db, self._start.agent_id)

    # The process and its session

    def _open(self) -> None:
        """Start the agent, and leave it running only if it is ready for a prompt."""
        row = self._row
        argv = [*self._start.argv]
        env = self._env | {IS_AGENT: "1"}
        if not self._spec.autonomous:
            argv += row.asking_arguments
            env |= row.asking_env
        if row.model_flag and self._spec.model:
            argv.append(f"{row.model_flag}={self._spec.model}")
        self._files.add_command()
        self._client = Client([*argv, *self._spec.args], env)
        self._total = protocol.Counts()
        try:
            can_load = self._greet()
            if self._row is not row and (self._row.asking_arguments or self._row.asking_env):
                self.end_agent()  # only now is it known how to start it
                self._open()
                return
            opened = self._enter_session(can_load=can_load)
            self._model = self._spec.model or protocol.model_in(opened)
            change = protocol.change_of_mode(self._row, opened, is_autonomous=self._spec.autonomous)
            if change:
                self._require(self._call(change[0], sessionId=self._session, **change[1]))
        except Invalid as error:
            raise self._give_up(f"cannot be used. {error}", is_final=True) from error
        except _Over:
            self.end_agent()
            raise

    def _greet(self) -> bool:
        """Learn which agent this is, and return whether it can load a session."""
        said = self._require(
            self._call("initialize", protocolVersion=protocol.VERSION, clientCapabilities={})
        )
        if said.get("protocolVersion") != protocol.VERSION:
            raise Invalid(f"It does not speak version {protocol.VERSION} of ACP. Try another.")
        match said:
            case {"agentInfo": {"name": str(name)}} if self._row is acp.ANY:
                self._row = acp.row_for(name) or acp.ANY
        match said:
            case {"agentCapabilities": {"loadSession": True}}:
                return True
        return False

    def _enter_session(self, *, can_load: bool) -> dict[str, Any]:
        """Go on with the member's conversation if that can be, and else begin one."""
        db, agent = self._db, self._member()
        place = {"cwd": self._start.cwd, "mcpServers": []}
        session = agent.binding.session
        earlier = sessions.Transcript(db.home, session) if session else None
        has_begun = bool(earlier and earlier.replied_at)
        if session and has_begun and can_load:
            self._session = sessions.agents_id(session)
            loaded = self._call("session/load", sessionId=self._session, **place)
            if isinstance(loaded, Response):
                self._transcript = earlier
                brief.put_off(db, agent, has_forgotten=False)
                return loaded.result
        opened = self._require(self._call("session/new", **place))
        if not isinstance(opened.get("sessionId"), str):
            raise Invalid('It has opened no session. Check its "command".')
        self._session = opened["sessionId"]
        session = sessions.session_for(self._session)
        self._transcript = sessions.Transcript(db.home, session)
        outage.take_back(db, agent)
        life.enter_session(db, agent.id, session)
        if has_begun:
            tell_progress(TurnProgress("could not load its conversation, and begins a new one"))
            lost = "its conversation was lost"
            mailbox.mark_unread(db, agent, self._unfinished, Stage.QUEUED, lost)
            first = conversation.introduction(db, agent, self._spec._replace(persona=None))
        else:
            first = conversation.first_words(db, agent, self._spec)
        briefing = brief.in_full(
            db,
            agent,
            self._start.cwd,
            has_forgotten=has_begun,
            room=_PROMPT_BYTES,
            is_introduced=True,
        )
        self._words = [briefing, first, *(self._words if has_begun else [])]
        return opened

    def end_agent(self) -> None:
        super().end_agent()
        if self._client:
            self._client.close()
        self._client = None

    def _give_up(self, what: str, *, is_final: bool = False) -> _Over:
        self.end_agent()
        return _Over(Failure(time.time(), f"{self._program} {what}", is_final))

    # Calls

    def _require(self, reply: Response | Refusal) -> dict[str, Any]:
        if isinstance(reply, Refusal):
            raise self._failed(*reply)
        return reply.result

    def _failed(self, code: object, message: str, data: object) -> _Over:
        failure = protocol.failure_of(self._row, self._program, code, message, data)
        if failure.is_final:  # a new process will see what the person has mended
            self.end_agent()
        return _Over(failure)

    def _call(self, method: str, **params: object) -> Response | Refusal:
        """Make a call, and deal with all that comes before its reply."""
        client = self._client
        assert client
        client.call(method, **params)
        heard_at = time.monotonic()
        patience = config.load(self._db.home).stall_after if self._is_prompted else HANDSHAKE_WAIT
        cancelled_at = None
        while True:
            incoming = client.take(POLL)
            match incoming:
                case Response() | Refusal() if not cancelled_at:
                    return incoming
                case Response():
                    self._count(incoming.result.get("usage"))
                    raise _Over
                case Refusal():
                    raise _Over
                case Gone():
                    raise self._lost(client, incoming)
                case Request():
                    self._decide(client, incoming, is_cancelled=bool(cancelled_at))
                case Update() if self._is_prompted and incoming.session == self._session:
                    self._hear(incoming.update)  # a load's updates only repeat what is past
            now = time.monotonic()
            if incoming and self._is_prompted:
                heard_at = now
            if not cancelled_at and self._is_to_stop():
                client.notify("session/cancel", sessionId=self._session)
                cancelled_at = now
            if cancelled_at and (now > cancelled_at + _CANCEL_WAIT or not self._is_prompted):
                self.end_agent()
                raise _Over
            if now > heard_at + patience and not self._heard.calls:
                raise self._silent(client, patience)

    def _is_to_stop(self) -> bool:
        return self.is_interrupted() or self._has_met_limit()

    def _stops_at_limit(self) -> bool:
        """Whether the team has reached a limit. If so, the member goes on once that is raised."""
        agent = self._member()
        is_spent = usage.is_spent(self._db, agent.swarm_id)
        if is_spent:
            token_limit.note_stop(self._db, agent)
        return is_spent

    def _lost(self, client: Client, gone: Gone) -> _Over:
        is_final = not (self._is_prompted and self._spec.restart)
        if client.noise and (gone.status in (None, 0) or not client.complaint()):
            return self._garbled(client, is_final=is_final)
        if gone.status is None:
            return self._give_up("has closed its output. Run it by hand.", is_final=is_final)
        failure = self._crash(Exit(gone.status, client.complaint()), is_final=is_final)
        self.end_agent()
        step = ". Run it by hand to see why." if is_final else ""
        return _Over(failure._replace(text=failure.text.rstrip(".") + step))

    def _garbled(self, client: Client, *, is_final: bool) -> _Over:
        what = f'writes what is not ACP. Check its "command". It wrote: {client.noise}'
        return self._give_up(what, is_final=is_final)

    def _silent(self, client: Client, patience: float) -> _Over:
        if client.noise:
            return self._garbled(client, is_final=not self._is_prompted)
        if not self._is_prompted:
            return self._give_up(
                f'gave no answer in {patience:g} s as it started. Check its "command", and run it '
                "by hand to see if it wants a login.",
                is_final=True,
            )
        silence = f"said nothing for {patience:g} s"
        step = "If its model needs longer, raise stall_after."
        if self._row.retries_in_silence and self._heeds_cancel(client):
            text = f"{self._program} {silence}, as it does at a rate limit. {step}"
            return _Over(Failure(time.time(), text, is_final=False))
        return self._give_up(f"{silence}, and was ended. {step}")

    def _heeds_cancel(self, client: Client) -> bool:
        """If it does, it lives on with its conversation, and so gets no mail a second time."""
        client.notify("session/cancel", sessionId=self._session)
        deadline = time.monotonic() + _CANCEL_WAIT
        while time.monotonic() < deadline:
            if isinstance(client.take(POLL), Response | Refusal):
                return True
        return False

    # A turn

    def _converse(self) -> str | None:
        """Give it its words and its mail, and then the reason for anything that is refused."""
        answer = self._prompt(self._first_prompt())
        for _ in range(_MOST_REFUSALS):
            if not self._heard.refusals or self._stops_at_limit():
                break
            self._words = [*dict.fromkeys(self._heard.refusals)]
            answer = self._prompt("\n".join(self._words)) or answer
        self._words = [*dict.fromkeys(self._heard.refusals)]
        return answer

    def _first_prompt(self) -> str:
        db, agent = self._db, self._member()
        lines: list[str] = []
        left = {message.id for message in self._mail}  # by a turn that could not put it back
        if left:
            outage.hold(db, agent, left, is_dropped=True)
        self._mail = []
        with mailbox.locked(db, agent, LOCK_WAIT) as held, db.write():
            for message in mailbox.messages_of(mailbox.queued(db, agent, AT_ONCE) if held else []):
                if sum(map(len, lines)) < _PROMPT_BYTES:
                    self._mail.append(message)
                    word = message_texts.pointer if message.remote else message_texts.in_full
                    lines.append(word(message))
            mailbox.advance(db, agent, self._whole(), Stage.SENT, "with its program", exposed=True)
            pointed = [message for message in self._mail if message.remote]
            mailbox.advance(db, agent, pointed, Stage.SENT, handover.POINTED_TO)
            briefing = brief.give(db, agent, self._start.cwd, handover.MAX_BYTES)
        words = [*dict.fromkeys(self._words)]
        is_briefed = any(each.startswith(briefing) for each in words)
        return "\n\n".join([*([] if is_briefed else [briefing]), *words, *lines])

    def _whole(self) -> list[Message]:
        """The mail whose text is in the prompt. Remote text never is: the agent has to fetch it."""
        return [message for message in self._mail if not message.remote]

    def _prompt(self, text: str) -> str | None:
        client = self._client
        assert client
        for stale in iter(lambda: client.take(0), None):  # it belongs to no turn
            if isinstance(stale, Request):
                self._decide(client, stale, is_cancelled=True)
        if client.is_gone:
            raise self._give_up("has exited between two turns.")
        heard = self._heard = _Heard()
        self._record(Said(time.time(), text))
        self._is_prompted = client.takes_requests = True
        try:
            words = [{"type": "text", "text": text}]
            reply = self._call("session/prompt", sessionId=self._session, prompt=words)
            result = self._require(reply)
            self._count(result.get("usage"))
            self._require_good_end(result.get("stopReason"))
        finally:
            self._is_prompted = client.takes_requests = False
            heard.calls.clear()
        answer = self._end_text()
        self._note_reply()
        limit = team_table.limits(self._db, self._member().swarm_id).limit
        if limit and not heard.has_tokens and not heard.refusals:
            what = f"gives no count of its tokens. Take {limit} out of the team file."
            raise self._give_up(what, is_final=True)
        return answer

    def _require_good_end(self, reason: object) -> None:
        heard = self._heard
        pattern = self._row.error_text
        if heard.is_error:
            raise self._failed(None, "".join(heard.chunks) or "Its turn has failed.", None)
        if pattern and heard.chunks and re.match(pattern, heard.chunks[-1]):
            raise self._failed(None, heard.chunks[-1], None)
        if reason != "end_turn" and not (reason == "cancelled" and heard.refusals):
            self._end_text()
            text = f"{self._program} has ended its turn early ({str(reason)[:80]})."
            raise _Over(Failure(time.time(), text, is_final=reason == "refusal"))

    def _note_reply(self) -> None:
        """The model has certainly got its prompt."""
        assert self._transcript
        mailbox.advance(self._db, self._member(), self._whole(), Stage.READ)
        self._unfinished |= {message.id for message in self._mail}
        self._words, self._mail = [], []
        self._transcript.note_reply()

    def _put_back(self, *, has_failed: bool) -> None:
        """After an early end, see to what the model may not have got."""
        is_kept = bool(self._client) and self._row.keeps_failed_prompt
        if is_kept:
            self._words = []
        self._words += self._heard.refusals
        if has_failed:
            ids = {message.id for message in self._mail}
            outage.hold(self._db, self._member(), ids, is_dropped=not is_kept)
        elif is_kept:
            self._end_text()
            self._note_reply()
        else:
            ids = {message.id for message in self._mail}
            mailbox.mark_unread(self._db, self._member(), ids, Stage.QUEUED, "its turn was stopped")
            mailbox.keep_for_next_turn(self._db, self._member())
        self._mail, self._heard = [], _Heard()

    # What the agent tells in a turn

    def _hear(self, update: Mapping[str, Any]) -> None:
        heard = self._heard
        tell_progress(TurnProgress(line=json.dumps(update)))
        meta = update.get("_meta")
        if self._row.error_mark and re.search(self._row.error_mark, json.dumps(meta)):
            heard.is_error = True
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                heard.chunks += filter(None, [text_in(update.get("content"))])
                if isinstance(meta, dict) and self._row.tokens == "chunks":
                    self._add_tokens(protocol.counts_in(meta.get("usage")))
            case "tool_call":
                self._follow_call(update)
            case "tool_call_update":
                key = str(update.get("toolCallId"))
                if key in heard.calls or key not in heard.recorded or update.get("status") in _ENDS:
                    self._follow_call(update)
            case "current_mode_update" if not self._spec.autonomous:
                mode = str(update.get("currentModeId"))
                if protocol.approves_itself(mode):  # it is set right as it starts again
                    raise self._give_up(f'has gone over to "{mode[:80]}", which asks for less.')

    def _follow_call(self, news: Mapping[str, Any]) -> dict[str, Any]:
        """Add to what is known of a tool call, and return all of that."""
        heard = self._heard
        key = str(news.get("toolCallId"))
        if key not in heard.calls and key not in heard.recorded:
            self._end_text()
            self._note_reply()
        call = heard.calls.setdefault(key, {})
        call |= {name: value for name, value in news.items() if value}
        has_ended = call.get("status") in _ENDS
        arguments = events.arguments_of(call)
        # OpenCode first gives only a command's folder.
        is_partial = call.get("kind") == "execute" and arguments.keys() == {"cwd"}
        is_known = (arguments and not is_partial) or has_ended or self._row.command_in_title
        if is_known and key not in heard.recorded:
            heard.recorded.add(key)
            tool, title = events.tool_of(call), call.get("title", "")
            self._record(Called(time.time(), key, tool, arguments or title))
            action = describe_call(
                tool, arguments if "command" in arguments else {"command": title}
            )
            self.actions += [action, json.dumps([arguments, call.get("locations")])]
            tell_progress(TurnProgress(action))
        if has_ended:
            self._record(Returned(time.time(), key, protocol.output_of(heard.calls.pop(key))))
        return call

    def _end_text(self) -> str | None:
        text = "".join(self._heard.chunks).strip()
        self._heard.chunks.clear()
        if text:
            self._record(Said(time.time(), text, by_agent=True))
        return text or None

    def _count(self, given: object) -> None:
        """Those of a prompt's result."""
        counts = protocol.counts_in(given)
        if counts and self._row.tokens == "total":
            before, self._total = self._total, counts
            self._add_tokens(
                protocol.Counts(*(max(0, a - b) for a, b in zip(counts, before, strict=True)))
            )
        elif self._row.tokens == "turn":
            self._add_tokens(counts)

    def _add_tokens(self, counts: protocol.Counts | None) -> None:
        if not counts:
            return
        self._heard.has_tokens = True
        read, output, cached, written = counts
        key = os.urandom(8).hex()
        self._record(Reply(key, time.time(), read, output, self._model, cached, written))

    def _record(self, record: Event | Reply) -> None:
        assert self._transcript
        self._transcript.add(self._mask.record(record))

    # Requests for permission

    def _decide(self, client: Client, request: Request, *, is_cancelled: bool) -> None:
        def is_awaited() -> bool:
            return not (client.is_gone or request.outcome.done() or self._is_to_stop())

        option = None
        asked = request.params.get("toolCall")
        if isinstance(asked, dict) and self._is_prompted and not is_cancelled:
            reply = self._reply_to(self._event_for(asked), is_awaited)
            if reply == events.GRANTED:
                option = protocol.option_for(request.params, "allow_once")
            elif reply:
                option = protocol.option_for(request.params, "reject_once")
                self._heard.refusals.append(reply)
                self._heard.calls.pop(str(asked.get("toolCallId")), None)
                tell_progress(TurnProgress("was refused that"))
        with suppress(InvalidStateError):  # the agent has taken it back
            request.outcome.set_result(option)

    def _event_for(self, asked: Mapping[str, Any]) -> HookEvent:
        payload = {
            "sessionId": self._session,
            "cwd": self._start.cwd,
            "call": self._follow_call(asked),
            "command_in_title": self._row.command_in_title,
        }
        return self._row.events.decode("approval", json.dumps(payload).encode())

    def _reply_to(self, event: HookEvent, is_awaited: Callable[[], bool]) -> str | None:
        """None if the turn is to stop."""
        db, agent = self._db, self._member()
        host = AGENTS[self._spec.agent]
        lease = leases.in_the_way(db, agent, leases.paths_of(event.cwd, event.files))
        if lease:
            return host.events.deny(event, leases.refusal(lease))
        if self._stops_at_limit():
            return None
        if self._spec.autonomous or unasked.is_swarms_own(event.command):
            return events.GRANTED
        replies: list[str] = []
        agent_table.set_activity(db, agent, State.BLOCKED)
        Dialog(db, agent, host, event, is_awaited, replies.append).settle()
        agent_table.set_activity(db, self._member(), State.BUSY)
        if replies:
            return replies[0]
        if not is_awaited():
            return None
        tell_progress(TurnProgress(_NEEDS_PERMISSION))
        return host.events.refuse(event, _NOBODY)
