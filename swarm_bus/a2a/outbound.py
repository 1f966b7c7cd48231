"""A courier's work for an A2A member: send its mail in order, and bring the answers back."""

import time
import uuid
from collections import Counter

from a2a import types

from swarm_bus.a2a import call_table, parts
from swarm_bus.a2a.client import EndpointClient, Objection, Phase, TaskProgress
from swarm_bus.a2a.http import Faulty, Rejected, Unavailable, Unconfirmed
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import TransportError
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, attachments, tokens
from swarm_bus.store.delivery_table import Pending
from swarm_bus.system import config
from swarm_bus.util.limits import MAX_BODY_BYTES, NO_TEXT

MAX_BACKOFF = 30.0
FAULT_PAUSES = (5.0, 60.0)  # before each repeat: few, as any may do the work, yet past a restart
FIRST_POLL = 0.25
SLOWEST_POLL = 5.0  # OpenClaw allows 30 requests a minute, polls included
SWARM_POLLS = 8  # another swarm allows far more, and leaves open every task that needs no reply
FOLLOW_FOR = 24 * 3600


class EndpointForwarder:
    """Keeps only the pacing between attempts. All that matters is in the database."""

    def __init__(self, db: Database, agent: Agent) -> None:
        patience = config.load(db.home).a2a_timeout
        self._peer = EndpointClient(agent.binding.url or "", tokens.load(db.home, agent), patience)
        self._send_faults: Counter[int] = Counter()
        self._polls_failing_since: dict[int, float] = {}
        self._send_at = self._poll_at = 0.0
        self._send_pause = self._poll_pause = FIRST_POLL

    def attempt(self, db: Database, agent: Agent) -> bool:
        """Make whatever calls are due, and return whether any work remains."""
        if time.monotonic() >= self._send_at:
            try:
                self._send_all(db, agent)
            except (Unavailable, Unconfirmed) as error:
                self._send_pause = min(self._send_pause * 2, MAX_BACKOFF)
                self._send_at = max(self._send_at, time.monotonic() + self._send_pause)
                self._hold_off(error)
                mailbox.explain(db, agent, f"endpoint unavailable, will retry: {error}")
        if time.monotonic() >= self._poll_at:
            try:
                self._pace(eager=self._poll_some(db, agent))
            except Unavailable as error:
                self._pace(eager=False)
                self._hold_off(error)
        dispatch.revive(db)
        with db.write():
            more = mailbox.wants_waking(db, agent) or call_table.any_followed(db, agent)
            agent_table.set_due(db, agent.id, more)
        return more

    def _pace(self, eager: bool) -> None:
        """Set the time of the next poll: soon after news, and ever later without."""
        self._poll_pause = FIRST_POLL if eager else min(self._poll_pause * 1.6, SLOWEST_POLL)
        self._poll_at = time.monotonic() + self._poll_pause

    def _hold_off(self, error: TransportError) -> None:
        """After a failure, wait as long as the peer asks, and then fetch its card afresh."""
        self._peer.forget_card()
        earliest = time.monotonic() + getattr(error, "retry_after", 0)
        self._send_at = max(self._send_at, earliest)
        self._poll_at = max(self._poll_at, earliest)

    def _send_all(self, db: Database, agent: Agent) -> None:
        with mailbox.locked(db, agent, 0) as mine:
            while mine:
                mail = mailbox.queued(db, agent, 1)
                if not mail:
                    return
                self._send(db, agent, mail[0])
                self._send_pause = FIRST_POLL
                self._pace(eager=True)
                if agent_table.reload(db, agent.id).left_at:
                    return

    def _send(self, db: Database, agent: Agent, pending: Pending) -> None:
        """Make one call. This raises if the message is to be tried again."""
        message = pending.message
        safe_to_repeat = False
        try:
            safe_to_repeat = self._peer.card().deduplicates
            request, stamp = _compose(db, agent, message, message.repeat and not safe_to_repeat)
            with mailbox.claim(db, agent, [pending]):
                progress = self._peer.send(request)
                is_full = _is_full(request.context_id, progress)
                if is_full:
                    request, stamp = _in_new_context(request), ""
                    progress = self._peer.send(request)
        except (Faulty, Unconfirmed) as error:
            if safe_to_repeat:
                raise
            faults = self._send_faults[message.id]
            if isinstance(error, Faulty) and faults < len(FAULT_PAUSES):
                self._send_faults[message.id] += 1
                self._send_at = time.monotonic() + FAULT_PAUSES[faults]
                mailbox.advance(db, agent, [message], Stage.QUEUED, exposed=True)
                raise
            _give_up(db, agent, message, error)
        except Rejected as error:
            _give_up(db, agent, message, error)
        else:
            with db.write():
                mailbox.advance(db, agent, [message], Stage.READ, "accepted by its endpoint")
                context = progress.context or request.context_id
                call_table.add(
                    db, agent, message.id, task=progress.task, context=context, stamp=stamp
                )
                if is_full:
                    _tell_of_new_context(db, agent, message)
                _pass_on(db, agent, message.id, progress)

    def _poll_some(self, db: Database, agent: Agent) -> bool:
        """Ask after the tasks most overdue for their age, and return whether any had news."""
        now = time.time()
        calls = call_table.most_overdue(db, agent, now, SWARM_POLLS)
        news = not calls
        for message_id, task, sent_at, kind in calls:
            call_table.set_polled(db, agent, message_id, now)
            if now - sent_at < FOLLOW_FOR:
                news |= _pass_on(db, agent, message_id, self._poll(message_id, task))
            elif kind is Kind.QUESTION:
                _pass_on(
                    db, agent, message_id, TaskProgress(Phase.FAILED, "No answer came in a day.")
                )
            else:
                call_table.abandon(db, agent, message_id)
            if not self._peer.is_a_swarm:
                break
        return news

    def _poll(self, message_id: int, task: str) -> TaskProgress:
        try:
            progress = self._peer.poll(task)
        except (Rejected, Unconfirmed) as error:
            since = self._polls_failing_since.setdefault(message_id, time.monotonic())
            if time.monotonic() - since > sum(FAULT_PAUSES):
                return TaskProgress(Phase.FAILED, f"The task cannot be followed: {_words(error)}.")
            return TaskProgress(Phase.WORKING, "")
        self._polls_failing_since.pop(message_id, None)
        return progress


def _compose(
    db: Database, agent: Agent, message: Message, again: bool
) -> tuple[types.Message, str]:
    """The request, and the stamp of the question that it answers, if it does."""
    body = f"(possible repeat) {message.body}" if again else message.body
    request = types.Message(
        message_id=message.uuid,
        role=types.Role.ROLE_USER,
        parts=parts.of_message(body, message.attachments),
        context_id=call_table.last_context(db, agent, message.sender) or str(uuid.uuid4()),
    )
    request.metadata.update({"swarm": {"from": message.sender, "kind": message.kind.value}})
    answered = call_table.by_answer(db, agent, message.reply_to)
    if answered and answered.answer_kind is Kind.QUESTION:
        request.task_id = answered.task
        request.context_id = answered.context
        return request, answered.stamp
    if answered:
        request.reference_task_ids.append(answered.task)
    return request, ""


def _is_full(context: str, progress: TaskProgress) -> bool:
    """Hermes takes five messages in a context. It rejects the next unread, naming the context."""
    return progress.was_rejected and f"context {context}".lower() in progress.text.lower()


def _in_new_context(request: types.Message) -> types.Message:
    return types.Message(
        message_id=str(uuid.uuid4()),
        role=request.role,
        parts=request.parts,
        metadata=request.metadata,
        context_id=str(uuid.uuid4()),
    )


def _tell_of_new_context(db: Database, agent: Agent, message: Message) -> None:
    sender = mailbox.sender_of(db, message.id)
    if sender:
        text = (
            f"{agent.name} limits the length of a conversation, so #{message.id} began a new "
            "conversation. It may not remember your earlier mail."
        )
        mailbox.add(db, None, [sender], text, kind=Kind.NOTICE, quiet=True)


def _pass_on(db: Database, agent: Agent, message_id: int, progress: TaskProgress) -> bool:
    """Pass a call's outcome to its sender, if it has one yet."""
    news = () if progress.phase is Phase.WORKING else progress.files
    with attachments.drafted(db.home, news) as files, db.write():
        agent_table.beat(db, agent)
        asked = call_table.stamp_of(db, agent, message_id)
        stale = progress.phase is Phase.ASKING and progress.stamp == asked
        if progress.phase is Phase.WORKING or stale:
            return False
        kind = {Phase.ASKING: Kind.QUESTION, Phase.FAILED: Kind.NOTICE}.get(progress.phase)
        text = progress.text
        if not text.strip():
            text = NO_TEXT if files else "(The task is done, and has no text.)"
        if len(text.encode()) > MAX_BODY_BYTES:
            kind = Kind.NOTICE
            text = "The answer is over the 1 MiB limit, and was dropped."
        answer = _answer(db, agent, message_id, text, kind or Kind.MESSAGE, remote=True)
        call_table.finish(db, agent, message_id, answer, progress.stamp)
        if answer:
            mailbox.attach(db, answer, files)
    return True


def _give_up(db: Database, agent: Agent, message: Message, error: TransportError) -> None:
    """Stop trying a message, and tell its sender."""
    stage = Stage.SENT if isinstance(error, Unconfirmed) else Stage.FAILED
    if stage is Stage.FAILED:
        reason = str(error)
        text = f"{agent.name} refused #{message.id}: {_words(error)}."
    else:
        reason = f"unconfirmed: {error}"
        text = f"#{message.id} may have reached {agent.name}, so it is not repeated, but {error}."
    with db.write():
        mailbox.advance(db, agent, [message], stage, reason)
        _answer(db, agent, message.id, text, Kind.NOTICE, remote=isinstance(error, Objection))


def _answer(
    db: Database, agent: Agent, message_id: int, text: str, kind: Kind, *, remote: bool
) -> int | None:
    """Reply to a message's sender: in the member's name if the words are the peer's."""
    sender = mailbox.sender_of(db, message_id)
    if not sender:
        return None
    author = agent if remote else None
    channel = mailbox.get(db, agent.swarm_id, message_id).channel if remote else None
    return mailbox.add(
        db, author, [sender], text, kind=kind, reply_to=message_id, remote=remote, channel=channel
    )


def _words(error: TransportError) -> str:
    return error.words if isinstance(error, Objection) else str(error)
