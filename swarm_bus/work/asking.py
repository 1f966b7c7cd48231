"""Asking a question and waiting for its answer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from swarm_bus import mailbox, waiting
from swarm_bus.agent import Agent
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, TransportError, WaitTimeout
from swarm_bus.limits import valid_body
from swarm_bus.model import Kind, Message
from swarm_bus.scope import Scope
from swarm_bus.store import Database
from swarm_bus.waiting import Wait


@contextmanager
def asking(scope: Scope, to: str, body: str, timeout: float) -> Iterator[Message]:
    """Yield the reply. While this waits, no other route touches it."""
    valid_body(body)
    db, me = scope.db, scope.me()
    with ExitStack() as stack:
        with db.write():
            if (asked := scope.member(to)).id == me.id:
                raise Invalid("You cannot answer while you wait. Ask another member.")
            question = mailbox.post(db, me, [asked], body, kind=Kind.QUESTION)
            stack.enter_context(waiting.announce(db.home, wait := Wait(question, me.id, asked.id)))
        dispatch.now(db, [asked.id])
        _avoid_deadlock(db, wait)
        answer = _await_answer(db, me, question, timeout)
        with mailbox.reading(db, me, f"message_id = {answer.id}", awaited=True):
            if answer.kind is not Kind.NOTICE:
                yield answer
                return
    raise TransportError(f"No answer from {asked.name}: {answer.body}")


def _await_answer(db: Database, me: Agent, question: int, timeout: float) -> Message:
    for _ in db.changes(timeout):
        if answer := _answer_to(db, question, me.id):
            return mailbox.get(db, me.swarm_id, answer)
    stands = "".join(f" ({d.reason or d.state})" for d in mailbox.deliveries(db, question))
    raise WaitTimeout(
        f"No answer to #{question} within {timeout:g} s{stands}. "
        "Do not ask again: a late answer arrives as mail."
    )


def _answer_to(db: Database, question: int, asker: int) -> int | None:
    answer: int | None = db.value(
        """SELECT min(id) FROM messages CROSS JOIN deliveries ON message_id = id
           WHERE thread = ?1 AND reply_to = ?1 AND agent_id = ?2""",
        question,
        asker,
    )
    return answer


def _avoid_deadlock(db: Database, mine: Wait) -> None:
    """If askers now wait on each other in a ring, the one who closed it gives way."""
    earlier = [
        wait
        for wait in waiting.current(db.home)
        if wait.question < mine.question and not _answer_to(db, wait.question, wait.asker)
    ]
    stuck = [mine.asked]
    for agent_id in stuck:
        for wait in (wait for wait in earlier if wait.asker == agent_id):
            if wait.asked == mine.asker:
                raise WaitTimeout(
                    f"Your #{mine.question} cannot be answered until you answer #{wait.question}. "
                    f"Run `swarm show {wait.question}` and reply; your answer then comes as mail."
                )
            if wait.asked not in stuck:
                stuck.append(wait.asked)
