"""What a member was told, said and did, in one shape, from its host's own transcripts."""

import json
from collections.abc import Iterable, Iterator

from swarm_bus.delivery.usage import MARGIN
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import Called, Event, Returned, Said
from swarm_bus.identity.scope import Scope
from swarm_bus.model import moment
from swarm_bus.model.agent import Agent
from swarm_bus.model.members import Role, TranscriptEntry
from swarm_bus.store import Database, agent_table, conversation_table, run_table, secrets

_EVER = float("inf")


def read(scope: Scope, name: str, run_id: int | None, lines: int | None) -> list[TranscriptEntry]:
    """The last entries, or all, with secrets masked. The member may have left."""
    if lines is not None and lines < 1:
        raise Invalid("lines has to be above 0.")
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
    conversations = conversation_table.every_of(db, agent)
    if not conversations:
        raise NotFound(
            f"{agent.name} has had no conversation in an agent program that swarm knows. "
            f"`swarm log --with {agent.name}` shows its mail."
        )
    found = _entries(db, agent, start, end)
    if found is None:
        raise Conflict(
            f"{agent.name}'s agent program has no transcript of it: it has had no turn yet, or the "
            f"files were deleted. `swarm log --with {agent.name}` shows its mail."
        )
    return secrets.mask(db.home, scope.caller.env).record(found[-lines:] if lines else found)


def last_answer(db: Database, agent: Agent, since: float) -> str | None:
    """The last words of the member's model, if it has said any since then. They are not masked."""
    entries = _entries(db, agent, since, _EVER) or []
    return next((each.text for each in reversed(entries) if each.role is Role.AGENT), None)


def _entries(db: Database, agent: Agent, start: float, end: float) -> list[TranscriptEntry] | None:
    """None if no transcript is left. A session's life outside the swarm is left out."""
    transcripts = []
    for conversation in conversation_table.every_of(db, agent):
        host = HOSTS.get(conversation.binding.host or "")
        path = host and host.sessions.transcript(conversation.binding)
        if host and path:
            first = max(start, conversation.since - MARGIN)
            last = min(end, conversation.until or _EVER)
            events = (each for each in host.sessions.events(path) if first <= each.at <= last)
            transcripts.append(_in_one_shape(events))
    entries = dict.fromkeys(entry for each in transcripts for entry in each)  # hosts repeat some
    return sorted(entries, key=lambda entry: entry.at) if transcripts else None


def _in_one_shape(events: Iterable[Event]) -> Iterator[TranscriptEntry]:
    tools = {}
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
