"""A courier's work for an A2A member: send its mail in order, and bring the answers back."""

import time
import uuid

from a2a import types

from swarm_bus import config, mailbox, registry, tokens
from swarm_bus.agent import Agent
from swarm_bus.delivery import dispatch
from swarm_bus.errors import TransportError
from swarm_bus.limits import MAX_BODY_BYTES
from swarm_bus.mailbox import Letter
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.store import Database
from swarm_bus.transports.a2a import Faulty, Rejected, Unavailable, Unconfirmed
from swarm_bus.transports.a2a.client import Objection, Peer, Phase, Progress

MAX_BACKOFF = 30.0
MAX_FAULTS = 5
FIRST_POLL, SLOWEST_POLL = 0.25, 5.0  # OpenClaw allows 30 requests a minute, polls included
PER_CONTEXT = 4  # Hermes allows five messages in a context; one is left for answering a question
FOLLOW_FOR = 24 * 3600


class Envoy:
    """Keeps only the pacing between attempts. All that matters is in the database."""

    def __init__(self) -> None:
        self._peer: tuple[float, Peer] | None = None
        self._failures = self._faults = 0
        self._resume_at = self._poll_at = 0.0
        self._poll_pause = FIRST_POLL

    def attempt(self, db: Database, agent: Agent) -> bool:
        """Make whatever calls are due, and return whether any work remains."""
        if not self._peer or self._peer[0] != agent.joined_at:  # registered anew
            patience = config.load(db.home).a2a_timeout
            peer = Peer(agent.seat.details["url"], tokens.load(db.home, agent.id), patience)
            self._peer, self._resume_at = (agent.joined_at, peer), 0
        try:
            if time.monotonic() >= self._resume_at:
                self._call(db, agent, self._peer[1])
        except (Unavailable, Unconfirmed) as error:
            self._failures += 1
            backoff = min(0.25 * 2 ** min(self._failures, 10), MAX_BACKOFF)
            self._resume_at = time.monotonic() + max(backoff, getattr(error, "retry_after", 0))
            self._peer[1].card = None
            mailbox.explain(db, agent, f"endpoint unavailable, will retry: {error}")
        dispatch.revive(db)
        with db.write():
            following = "SELECT 1 FROM calls WHERE agent_id = ? AND following"
            more = mailbox.wants_waking(db, agent) or bool(db.value(following, agent.id))
            db.run("UPDATE agents SET due = ?1 WHERE id = ?2 AND due != ?1", more, agent.id)
        return more

    def _call(self, db: Database, agent: Agent, peer: Peer) -> None:
        with mailbox.turn(db, agent, 0) as mine:
            while mine and (letters := mailbox.unread(db, agent, 1, "state = 'queued'")):
                self._send(db, agent, peer, letters[0])
                self._failures = self._faults = 0
                self._pace(eager=True)
                if registry.reload(db, agent.id).left_at:
                    return
        if time.monotonic() >= self._poll_at:
            self._pace(eager=self._poll(db, agent, peer))

    def _pace(self, eager: bool) -> None:
        self._poll_pause = FIRST_POLL if eager else min(self._poll_pause * 1.6, SLOWEST_POLL)
        self._poll_at = time.monotonic() + self._poll_pause

    def _send(self, db: Database, agent: Agent, peer: Peer, letter: Letter) -> None:
        message = letter.message
        request, stamp = _compose(db, agent, message, peer)
        try:
            with mailbox.claim(db, agent, [letter]):
                progress = peer.send(request)
        except Faulty as error:
            if (faults := self._faults + 1) < MAX_FAULTS:
                self._faults = faults
                raise
            _give_up(db, agent, message, Stage.FAILED, error)
        except Rejected as error:
            _give_up(db, agent, message, Stage.FAILED, error)
        except Unconfirmed as error:
            if peer.card and peer.card.deduplicates:
                raise
            _give_up(db, agent, message, Stage.SENT, error)
        else:
            with db.write():
                mailbox.advance(db, agent, [message], Stage.READ)
                now, context = time.time(), progress.context or request.context_id
                call = {"task": progress.task, "context": context, "stamp": stamp}
                db.insert("calls", message_id=message.id, agent_id=agent.id, sent_at=now, **call)
                _take(db, agent, message.id, progress)

    def _poll(self, db: Database, agent: Agent, peer: Peer) -> bool:
        """Ask after the task that is most overdue for its age, and return whether it had news."""
        now = time.time()
        call = db.row(
            """SELECT message_id, task, sent_at FROM calls WHERE agent_id = ?1 AND following
               ORDER BY (?2 - coalesce(polled_at, sent_at)) / (abs(?2 - sent_at) + 30) DESC""",
            agent.id,
            now,
        )
        if not call:
            return True
        message_id, task, sent_at = call
        db.run(f"UPDATE calls SET polled_at = ? WHERE {_CALL}", now, message_id, agent.id)
        try:
            progress = peer.poll(task)
            if progress.phase is Phase.WORKING and now - sent_at > FOLLOW_FOR:
                progress = Progress(
                    Phase.FAILED, "No answer came in a day, and none is awaited now."
                )
        except Rejected as error:
            progress = Progress(
                Phase.FAILED, f"The task can no longer be followed: {_words(error)}."
            )
        self._failures = 0
        return _take(db, agent, message_id, progress)


_CALL = "message_id = ? AND agent_id = ?"


def _compose(db: Database, agent: Agent, message: Message, peer: Peer) -> tuple[types.Message, str]:
    """The request, and the stamp of the question that it answers, if it does."""
    again = message.repeat and not (peer.card and peer.card.deduplicates)
    request = types.Message(
        message_id=message.uuid,
        role=types.Role.ROLE_USER,
        parts=[types.Part(text="(possible repeat) " * again + message.body)],
        context_id=_context(db, agent, message),
    )
    request.metadata.update({"swarm": {"from": message.sender, "kind": message.kind.value}})
    answered = db.row(
        """SELECT task, context, stamp, m.kind FROM calls JOIN messages m ON m.id = answer_id
           WHERE answer_id = ? AND agent_id = ? AND task != ''""",
        message.reply_to,
        agent.id,
    )
    if answered and answered[3] == Kind.QUESTION:
        request.task_id, request.context_id = answered[:2]
        return request, answered[2]
    if answered:
        request.reference_task_ids.append(answered[0])
    return request, ""


def _context(db: Database, agent: Agent, message: Message) -> str:
    """The sender's current conversation with the peer, or a new one if that is full."""
    recent = db.rows(
        """SELECT context FROM calls CROSS JOIN messages m ON m.id = message_id
           WHERE agent_id = ? AND sender = ? ORDER BY message_id DESC LIMIT ?""",
        agent.id,
        message.sender,
        PER_CONTEXT,
    )
    roomy = recent and recent.count(recent[0]) < PER_CONTEXT
    return str(recent[0][0] if roomy else uuid.uuid4())


def _take(db: Database, agent: Agent, message_id: int, progress: Progress) -> bool:
    """Pass a call's outcome to its sender, if it has one yet."""
    with db.write():
        registry.beat(db, agent)
        asked = db.value(f"SELECT stamp FROM calls WHERE {_CALL}", message_id, agent.id)
        stale = progress.phase is Phase.ASKING and progress.stamp == asked
        if progress.phase is Phase.WORKING or stale:
            return False
        kind = {Phase.ASKING: Kind.QUESTION, Phase.FAILED: Kind.NOTICE}.get(progress.phase)
        text = progress.text if progress.text.strip() else "(The task is done, and has no text.)"
        if len(text.encode()) > MAX_BODY_BYTES:
            kind, text = Kind.NOTICE, "The answer is over the 1 MiB limit, and was dropped."
        answer = _answer(db, agent, message_id, text, kind or Kind.MESSAGE, remote=True)
        done = f"UPDATE calls SET following = 0, answer_id = ?, stamp = ? WHERE {_CALL}"
        db.run(done, answer, progress.stamp, message_id, agent.id)
    return True


def _give_up(
    db: Database, agent: Agent, message: Message, stage: Stage, error: TransportError
) -> None:
    if stage is Stage.FAILED:
        reason, text = str(error), f"{agent.name} refused #{message.id}: {_words(error)}."
    else:
        reason = f"unconfirmed: {error}"
        text = f"#{message.id} may have reached {agent.name}, so it is not repeated, but {error}."
    with db.write():
        mailbox.advance(db, agent, [message], stage, reason)
        _answer(db, agent, message.id, text, Kind.NOTICE, remote=isinstance(error, Objection))


def _answer(
    db: Database, agent: Agent, message_id: int, text: str, kind: Kind, *, remote: bool
) -> int | None:
    if not (sender := mailbox.sender_of(db, message_id)):
        return None
    author = agent if remote else None
    return mailbox.post(db, author, [sender], text, kind=kind, reply_to=message_id, remote=remote)


def _words(error: TransportError) -> str:
    return error.words if isinstance(error, Objection) else str(error)
