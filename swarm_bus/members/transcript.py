"""What a member was told, said and did, in one shape, from its host's own transcripts."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from swarm_bus.delivery.usage import MARGIN
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.hosts import AGENTS
from swarm_bus.hosts.base.sessions import BaseSessions, Called, Event, Returned, Said
from swarm_bus.identity.scope import Scope
from swarm_bus.model import State, moment
from swarm_bus.model.agent import Agent, Binding
from swarm_bus.model.members import Role, TranscriptEntry, TranscriptPage
from swarm_bus.store import Database, agent_table, conversation_table, run_table, secrets

_EVER = float("inf")
_PAGE_ENTRIES = 100
_PAGE_TEXT = 200_000  # characters, as is the next
_LONGEST_ON_PAGE = 20_000
_LOOK_BACK = 20  # entries before a page, which may hold its first results' calls, or be repeated
_IN_FULL = "`swarm transcript --json` has all of it."
_DISORDER = 60.0  # by which an entry's time may lie before that of the one above it


class _Source(NamedTuple):
    """One of a host's transcripts, with the times at which its session was the member."""

    sessions: BaseSessions
    path: str
    periods: list[tuple[float, float]]

    def own(self, events: Iterable[Event]) -> list[Event]:
        return [each for each in events if any(a <= each.at <= b for a, b in self.periods)]


class _Found(NamedTuple):
    """The events of one entry."""

    cursor: str
    events: list[Event]


def read(scope: Scope, name: str, run_id: int | None, lines: int | None) -> list[TranscriptEntry]:
    """The last entries, or all, with secrets masked. The member may have left."""
    if lines is not None and lines < 1:
        raise Invalid("lines has to be above 0.")
    found = _entries(_sources_for(scope, name, run_id).values())
    return secrets.mask(scope.db.home, scope.caller.env).record(found[-lines:] if lines else found)


def page(scope: Scope, name: str, run_id: int | None, before: str | None) -> TranscriptPage:
    """Like `read`, for the last entries before a cursor. A very long one is cut short."""
    found = _newest_first(_sources_for(scope, name, run_id), before)
    events: list[Event] = []
    cursor, size = None, 0
    for cursor, more in found:  # noqa: B007
        events[:0] = more
        size += sum(min(len(each.text), _LONGEST_ON_PAGE) for each in _in_one_shape(more))
        if len(events) >= _PAGE_ENTRIES or size >= _PAGE_TEXT:
            break
    earlier = [event for each in [*islice(found, _LOOK_BACK)][::-1] for event in each.events]
    own = [event for event in events if event not in earlier]
    calls = {each.call_id: each.tool for each in earlier if isinstance(each, Called)}
    entries = sorted(dict.fromkeys(_in_one_shape(own, calls)), key=lambda entry: entry.at)
    mask = secrets.mask(scope.db.home, scope.caller.env)
    return TranscriptPage(mask.record(tuple(entries)), cursor if earlier else None)


def last_answer(db: Database, agent: Agent, since: float) -> str | None:
    """The last words of the member's model, if it has said any since then. They are not masked."""
    entries = entries_since(db, agent, since)
    return next((each.text for each in reversed(entries) if each.role is Role.AGENT), None)


def entries_since(db: Database, agent: Agent, since: float) -> list[TranscriptEntry]:
    """Those of all its conversations, but for errors in its model's place. They are not masked."""
    return _entries(_sources(db, agent, since, _EVER).values(), with_stand_ins=False)


def has_answered(sessions: BaseSessions, binding: Binding) -> bool:
    """Whether the model has said or done anything in this conversation."""
    if not sessions.replied_at(binding):  # which may also be when the conversation began
        return False
    return any(
        isinstance(event, Called)
        or (isinstance(event, Said) and event.by_agent and not event.is_stand_in)
        for _, entry in sessions.entries_before(sessions.transcript(binding), None)
        if entry
        for event in sessions.events_in(entry)
    )


def has_had_no_turn(db: Database, agent: Agent) -> bool:
    """Only a runner, which starts each of a host's turns itself, can be sure of that."""
    binding = agent.binding
    is_sure = binding.has_runner and binding.host in AGENTS and agent.activity is not State.BUSY
    return is_sure and not binding.session and not conversation_table.every_of(db, agent)


def _sources_for(scope: Scope, name: str, run_id: int | None) -> dict[int, _Source]:
    db = scope.db
    start, end = 0.0, _EVER
    if run_id is not None:
        run = run_table.get(db, run_id)
        if not run_table.answers(db, run.id):  # it gets its members as it leaves the queue
            raise Conflict(f"Run {run.id} has not begun. `swarm runs` says how it stands.")
        start, end = run.started_at, run.ended_at or _EVER
        scope = Scope(db, scope.caller, run.swarm)
    agent = agent_table.by_name(db, scope.swarm().id, name)
    if not agent or agent.is_human or agent.binding.machine:
        agent = scope.member_here(name)  # which says why there is none
    if has_had_no_turn(db, agent):
        raise NotFound(
            f"{agent.name} has had no turn. `swarm log --with {agent.name}` shows its mail."
        )
    if not conversation_table.every_of(db, agent):
        raise NotFound(
            f"{agent.name} has had no conversation in an agent program that swarm knows. "
            f"`swarm log --with {agent.name}` shows its mail."
        )
    sources = _sources(db, agent, start, end)
    if not sources:
        raise Conflict(
            f"{agent.name}'s agent program has no transcript of it: it has had no turn yet, or the "
            f"files were deleted. `swarm log --with {agent.name}` shows its mail."
        )
    return sources


def _sources(db: Database, agent: Agent, start: float, end: float) -> dict[int, _Source]:
    """By the id of each one's first conversation. A session's life elsewhere is left out."""
    sources: dict[int, _Source] = {}
    ids: dict[str, int] = {}
    for conversation in sorted(conversation_table.every_of(db, agent), key=lambda each: each.id):
        host = AGENTS.get(conversation.binding.host or "")
        path = host and host.sessions.transcript(conversation.binding)
        if host and path:
            key = ids.setdefault(path, conversation.id)
            source = sources.setdefault(key, _Source(host.sessions, path, []))
            first = max(start, conversation.since - MARGIN)
            last = min(end, conversation.until or _EVER)
            if first <= last:
                source.periods.append((first, last))
    return sources


def _entries(sources: Iterable[_Source], *, with_stand_ins: bool = True) -> list[TranscriptEntry]:
    events = (
        event
        for source in sources
        if source.periods
        for entry in source.sessions.entries(source.path)
        for event in source.own(source.sessions.events_in(entry))
        if with_stand_ins or not (isinstance(event, Said) and event.is_stand_in)
    )
    entries = dict.fromkeys(_in_one_shape(events))  # hosts repeat some
    return sorted(entries, key=lambda entry: entry.at)


def _newest_first(sources: dict[int, _Source], before: str | None) -> Iterator[_Found]:
    """A cursor is a source's key, and a place in that."""
    if before is not None and not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", before):
        raise Invalid("That is no page of a transcript. Begin with the newest.")
    last_key, last_place = map(int, before.split("-")) if before else (max(sources), None)
    for key, source in reversed(sources.items()):
        if key <= (last_key or 0) and source.periods:
            for place, events in _events_before(source, last_place if key == last_key else None):
                yield _Found(f"{key}-{place}", events)


def _events_before(source: _Source, before: int | None) -> Iterator[tuple[int, list[Event]]]:
    """Those of each entry that has any of the member's, each cut to the size of a page."""
    start = min(first for first, _ in source.periods)
    at = min(time.time(), max(last for _, last in source.periods))
    for place, entry in source.sessions.entries_before(source.path, before):
        too_large = Returned(at, "", f"(An entry is too large for a page. {_IN_FULL})")
        events = [too_large] if entry is None else [*source.sessions.events_in(entry)]
        at = max((each.at for each in events), default=0) or at
        if at < start - _DISORDER:
            return
        own = [_cut_short(each) for each in source.own(events)]
        if own:
            yield place, own


def _cut_short(event: Event) -> Event:
    def cut(text: str) -> str:
        is_long = len(text) > _LONGEST_ON_PAGE
        return f"{text[:_LONGEST_ON_PAGE]}…\n({_IN_FULL})" if is_long else text

    if isinstance(event, Called):
        return event._replace(arguments=cut(_in_words(event.arguments)))
    return event._replace(text=cut(event.text))


def _in_one_shape(
    events: Iterable[Event], calls: Mapping[str, str] = {}
) -> Iterator[TranscriptEntry]:
    """`calls` has the tools of earlier calls, by their ids."""
    tools = dict(calls)
    for event in events:
        at = moment(event.at)
        match event:
            case Said(text=text, by_agent=by_agent) if text.strip():
                yield TranscriptEntry(at, Role.AGENT if by_agent else Role.USER, text)
            case Called(call_id=call, tool=tool, arguments=arguments):
                tools[call] = tool
                yield TranscriptEntry(at, Role.TOOL, _in_words(arguments), tool)
            case Returned(call_id=call, text=text):
                yield TranscriptEntry(at, Role.TOOL, text, tools.get(call), is_result=True)


def _in_words(arguments: object) -> str:
    """A shell tool's command line, or else all the arguments."""
    match arguments:
        case str(text) | {"command": str(text)} | {"cmd": str(text)}:
            return text
    return json.dumps(arguments, ensure_ascii=False)
