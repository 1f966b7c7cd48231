"""Counting the tokens that members use, from their hosts' transcripts. Each line is read once."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.sessions import Reply
from swarm_bus.model import Usage
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, conversation_table, team_table
from swarm_bus.store.conversation_table import Conversation, Tally

_MARGIN = 60.0  # the reply that runs `swarm join` precedes the join, and transcripts lag
_ODD_SHAPE = (ValueError, LookupError, TypeError, AttributeError)


def of_members(db: Database, agents: Sequence[Agent]) -> list[Usage | None]:
    """What has been used under each member's name, where that is known."""
    _catch_up(db, conversation_table.unsettled_of(db, [agent.id for agent in agents]))
    swarm_ids = {agent.swarm_id for agent in agents}
    counted = {each: conversation_table.usage_by_member(db, each) for each in swarm_ids}
    return [counted[agent.swarm_id].get(agent.name) for agent in agents]


def in_swarm(db: Database, swarm_id: int) -> dict[str, Usage]:
    """The known usage under each name, of present and former members."""
    _catch_up(db, conversation_table.unsettled_in(db, swarm_id))
    return conversation_table.usage_by_member(db, swarm_id)


def total(db: Database, swarm_id: int) -> int:
    """The tokens that count against the team's `max_tokens`."""
    return sum(usage.input + usage.output for usage in in_swarm(db, swarm_id).values())


def is_spent(db: Database, swarm_id: int) -> bool:
    """Whether the team has a `max_tokens`, and has reached it."""
    limit = team_table.load(db, swarm_id).max_tokens
    return limit is not None and total(db, swarm_id) >= limit


def _catch_up(db: Database, conversations: Iterable[Conversation]) -> None:
    """Count what is new. If nothing is, nothing is written."""
    for conversation in conversations:
        host = HOSTS.get(conversation.binding.host or "")
        if not host:
            continue
        settled = bool(conversation.until and time.time() > conversation.until + _MARGIN)
        tallies = _read_all(host, conversation)
        if settled or tallies != conversation.tallies:
            conversation_table.save(db, conversation._replace(tallies=tallies), settled=settled)


def _read_all(host: Host, conversation: Conversation) -> dict[str, Tally]:
    """Read on in the conversation's own transcript, which comes first, and in its subagents'."""
    tallies = dict(conversation.tallies)
    known = [tally.path for tally in tallies.values()]
    is_in_place = bool(known) and os.path.exists(known[0])  # which saves a search
    own = known[0] if is_in_place else host.sessions.transcript(conversation.binding)
    if not own:
        return tallies
    waiting = [own, *host.usage.subagents_beside(own), *known[1:]]
    done = set()
    while waiting:
        path = waiting.pop(0)
        name = os.path.basename(path)
        if name not in done:
            done.add(name)
            tally = tallies.get(name, Tally(path))._replace(path=path)
            tallies[name], subagents = _read_on(host, conversation, tally)
            waiting += _transcripts_of(host, conversation, subagents)
    return tallies


def _transcripts_of(host: Host, parent: Conversation, sessions: Iterable[str]) -> list[str]:
    paths = (host.sessions.transcript(parent.binding._replace(session=each)) for each in sessions)
    return [path for path in paths if path]


def _read_on(host: Host, conversation: Conversation, tally: Tally) -> tuple[Tally, set[str]]:
    """The tally after a transcript's new lines, and the subagents' sessions that they name."""
    start = conversation.since - _MARGIN
    end = conversation.until or float("inf")
    offset = tally.offset
    subagents = set()
    for line, after in host.usage.lines(tally.path, offset):
        offset = after
        with suppress(*_ODD_SHAPE):
            reply = host.usage.reply(conversation.binding, line)
            if reply and start <= reply.at <= end:
                tally = _with_reply(tally, reply)
            subagent = host.usage.subagent_in(line)
            if subagent:
                subagents.add(subagent)
    return tally._replace(offset=offset), subagents


def _with_reply(tally: Tally, reply: Reply) -> Tally:
    """Add a reply. Of one that has been described before, only what is more counts."""
    if reply.id != tally.last_reply:
        tally = tally._replace(last_reply=reply.id, last_input=0, last_output=0)
    more_input = max(reply.input - tally.last_input, 0)
    more_output = max(reply.output - tally.last_output, 0)
    return tally._replace(
        input=tally.input + more_input,
        output=tally.output + more_output,
        last_input=tally.last_input + more_input,
        last_output=tally.last_output + more_output,
    )
