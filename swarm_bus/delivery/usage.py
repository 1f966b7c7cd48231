"""Counting the tokens that members use, from their hosts' transcripts, and what those cost.

Each line is read once, and each reply is priced once. The table of prices takes half a second to
load, so `is_spent`, which senders and hooks ask, goes by the prices that the supervisor has stored.
"""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache

from swarm_bus.hosts import AGENTS
from swarm_bus.hosts.base import Host
from swarm_bus.model import Usage, moment
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, conversation_table, team_table
from swarm_bus.store.conversation_table import Bookmark, Conversation, Spent, StoredReply

MARGIN = 60.0  # the reply that runs `swarm join` precedes the join, and transcripts lag
_ODD_SHAPE = (ValueError, LookupError, TypeError, AttributeError)


def of_members(db: Database, agents: Sequence[Agent], *, with_cost: bool) -> list[Usage | None]:
    """What has been used under each member's name, where that is known."""
    _catch_up(db, conversation_table.unsettled_of(db, [agent.id for agent in agents]))
    counted = {}
    for swarm_id in {agent.swarm_id for agent in agents}:
        if with_cost:
            _price(db, swarm_id)
        counted[swarm_id] = conversation_table.usage_by_member(db, swarm_id)
    return [counted[agent.swarm_id].get(agent.name) for agent in agents]


def in_swarm(db: Database, swarm_id: int) -> dict[str, Usage]:
    """The known usage under each name, of present and former members, that counts to the limits."""
    _catch_up(db, conversation_table.unsettled_in(db, swarm_id))
    _price(db, swarm_id)
    return conversation_table.usage_by_member(db, swarm_id)


def between(db: Database, swarm_id: int, start: float, end: float | None) -> dict[str, Usage]:
    """The known usage under each name in a period, such as a run's. With no `end`, until now."""
    _catch_up(db, conversation_table.unsettled_in(db, swarm_id))
    _price(db, swarm_id)
    return conversation_table.usage_between(db, swarm_id, start, end or float("inf"))


def combined(usages: Collection[Usage]) -> Usage | None:
    """The sum, if there is anything to add up. What is unknown of one is unknown of the sum."""
    if not usages:
        return None
    inputs, outputs, cached, costs = zip(*usages, strict=True)
    return Usage(
        sum(inputs),
        sum(outputs),
        None if None in cached else sum(cached),
        None if None in costs else round(sum(costs), 6),
    )


def spent(db: Database, swarm_id: int, *, with_cost: bool) -> Spent:
    """What counts against the team's limits. `with_cost` looks up the new replies' prices."""
    here = spent_here(db, swarm_id, with_cost=with_cost)
    elsewhere = conversation_table.spent_elsewhere(db, swarm_id)
    return Spent(here.tokens + elsewhere.tokens, here.cost + elsewhere.cost)


def spent_here(db: Database, swarm_id: int, *, with_cost: bool) -> Spent:
    """This machine's part of that."""
    _catch_up(db, conversation_table.unsettled_in(db, swarm_id))
    if with_cost:
        _price(db, swarm_id)
    return conversation_table.spent(db, swarm_id)


def is_spent(db: Database, swarm_id: int) -> bool:
    """Whether the team has a `max_tokens` or a `max_cost`, and has reached it."""
    limits = team_table.limits(db, swarm_id)
    if not limits.limit:
        return False
    return spent(db, swarm_id, with_cost=False).reaches(limits.max_tokens, limits.max_cost)


@cache
def load_prices_meanwhile() -> None:
    """For a process that waits now, and will be waited for when it needs the prices."""
    from threading import Thread

    def load() -> None:
        import genai_prices  # the package first, as `_cost` does, or their locks could cross

        genai_prices.data_snapshot.get_snapshot()

    Thread(target=load).start()


def _price(db: Database, swarm_id: int) -> None:
    replies = conversation_table.unpriced(db, swarm_id)
    costs = {row: _cost(reply) for row, reply in replies.items()}
    if costs:
        with db.write():
            for row, cost in costs.items():
                conversation_table.set_cost(db, row, replies[row], cost)


def _cost(reply: StoredReply) -> float | None:
    """In dollars at its maker's API prices, from the table that comes with the library."""
    import genai_prices

    model = reply.model.rpartition("/")[2]  # a gateway puts the maker's name before it
    try:
        tokens = genai_prices.Usage(
            input_tokens=reply.input,
            output_tokens=reply.output,
            cache_read_tokens=reply.cached,
            cache_write_tokens=reply.written,
            cache_write_1h_tokens=reply.written_for_an_hour,
        )
        price = genai_prices.calc_price(tokens, model, genai_request_timestamp=moment(reply.at))
    except (LookupError, ValueError):  # an unknown model, or parts that exceed their whole
        return None
    return float(price.total_price)


def _catch_up(db: Database, conversations: Iterable[Conversation]) -> None:
    """Count what is new. If nothing is, nothing is written."""
    for conversation in conversations:
        host = AGENTS.get(conversation.binding.host or "")
        if not host:
            continue
        settled = bool(conversation.until and time.time() > conversation.until + MARGIN)
        bookmarks, replies = _read_all(host, conversation)
        if settled or bookmarks != conversation.bookmarks:
            moved_on = conversation._replace(bookmarks=bookmarks)
            conversation_table.save(db, moved_on, replies, settled=settled)


def _read_all(
    host: Host, conversation: Conversation
) -> tuple[dict[str, Bookmark], list[StoredReply]]:
    """Read on in the conversation's own transcript, which comes first, and in its subagents'."""
    bookmarks = dict(conversation.bookmarks)
    replies: list[StoredReply] = []
    known = [bookmark.path for bookmark in bookmarks.values()]
    is_in_place = bool(known) and os.path.exists(known[0])  # which saves a search
    own = known[0] if is_in_place else host.sessions.transcript(conversation.binding)
    waiting = [own, *host.usage.subagents_beside(own), *known[1:]] if own else []
    done = set()
    while waiting:
        path = waiting.pop(0)
        name = os.path.basename(path)
        if name not in done:
            done.add(name)
            bookmark = bookmarks.get(name, Bookmark(path))._replace(path=path)
            bookmarks[name], new, subagents = _read_on(host, conversation, bookmark)
            replies += [reply._replace(id=f"{name} {reply.id}") for reply in new]
            waiting += _transcripts_of(host, conversation, subagents)
    return bookmarks, replies


def _transcripts_of(host: Host, parent: Conversation, sessions: Iterable[str]) -> list[str]:
    paths = (host.sessions.transcript(parent.binding._replace(session=each)) for each in sessions)
    return [path for path in paths if path]


def _read_on(
    host: Host, conversation: Conversation, bookmark: Bookmark
) -> tuple[Bookmark, list[StoredReply], set[str]]:
    """The bookmark after a transcript's new lines, their replies, and the subagents they name."""
    start = conversation.since - MARGIN
    end = conversation.until or float("inf")
    path, offset, model = bookmark
    replies = []
    subagents = set()
    for line, after in host.usage.lines(path, offset):
        offset = after
        with suppress(*_ODD_SHAPE):
            model = host.usage.model_in(line) or model
            reply = host.usage.reply(conversation.binding, line)
            if reply and start <= reply.at <= end and reply.input + reply.output > 0:
                replies.append(StoredReply(*reply._replace(model=reply.model or model)))
            subagent = host.usage.subagent_in(line)
            if subagent:
                subagents.add(subagent)
    return Bookmark(path, offset, model), replies, subagents
