"""Whom a post reaches, and whom it wakes: those that it mentions as `@Name`.

An address, a decorator or an `@` inside code is no mention.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from swarm_bus.identity.topology import topology_of
from swarm_bus.model.agent import HUMAN, Agent
from swarm_bus.store import Database, agent_table, channel_table
from swarm_bus.util.limits import MAX_NAME, is_name_character, name_key

_FENCE = re.compile(r"[ \t>]*(?:[-*+] +|\d+[.)] +)?(`{3,}(?=[^`]*$)|~{3,})")
_LIST_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)]) ")
# Not straight after a part of an address or a path. Scripts from Thai onwards have no spaces.
_AT = re.compile(r"(?<![^\W\u0e00-\U0010ffff])(?<![./\\@+=%-])@")
_URL_TAIL = re.compile(r"://[\w./:?#&=%@+~-]*", re.ASCII)
_SLASHED_NAMES = re.compile(r"(?<![\w/])(?:@[\w.-]+/)+(?=@)")  # @Ann/@Bob, which is no path
_DECORATOR = re.compile(r"\s*@[\w.]+(\(.*\))?\s*(#.*)?")
_DEFINITION = re.compile(
    r"\s*(?:(?:async|export|default|public|private|protected|static|final|abstract) )*"
    r"(?:(?:def|fun|func|function|void) \w+ ?[(\[<]|class \w+ ?(?:[(:{<\[]|extends |$))"
    r"|\s*(?:public|private|protected) [\w<>\[\], ]+(?:(?<! )\(|=|[;{]\s*(?://|$))"
)
_EVERYONE = "all"


def readers_of_post(
    db: Database, poster: Agent, channel: str, body: str, answered: Sequence[Agent] = ()
) -> tuple[list[Agent], set[int]]:
    """A post's recipients, and the ids of those who are only to find it at their next turn."""
    keys = mentioned(body)
    if name_key(HUMAN) in keys:
        agent_table.human(db, poster.swarm_id)
    subscribed = channel_table.subscribers(db, poster.swarm_id, channel).keys()
    everyone = agent_table.past_and_present(db, poster.swarm_id)
    topology = topology_of(db, poster.swarm_id)
    named = [agent for agent in everyone if agent.is_reachable and name_key(agent.name) in keys]
    answered_ids = {agent.id for agent in answered}
    for agent in named:
        if agent.id not in answered_ids:
            topology.require(poster, agent)
    called = answered_ids | {agent.id for agent in named}
    if _EVERYONE in keys:
        called |= subscribed
    woken = called & {agent.id for agent in everyone if topology.allows(poster.name, agent.name)}
    # An endpoint has no next turn to wait for, so it gets only what is meant to wake it.
    endpoints = {agent.id for agent in everyone if agent.binding.is_endpoint}
    unwoken = (subscribed | called) - endpoints - woken
    reached = (woken | unwoken) - {poster.id}
    return [agent for agent in everyone if agent.id in reached], unwoken


def mentioned(text: str) -> set[str]:
    """The key of each name that the text mentions, whether or not anyone has it."""
    if "@" not in text:
        return set()
    prose = "\n".join(_without_decorators(list(_outside_blocks(text))))
    paragraphs = map(_outside_spans, prose.split("\n\n"))
    return {name_key(name) for paragraph in paragraphs for name in _names(paragraph)}


def _outside_blocks(text: str) -> Iterator[str]:
    """The lines, with an empty one for each that is blank, or in a fenced or indented block."""
    fence = ""
    may_open_block = False
    for line in text.splitlines():
        found = _FENCE.match(line)
        is_indented = line.startswith(("    ", "\t")) and not _LIST_ITEM.match(line)
        is_code = bool(fence or found or (may_open_block and is_indented))
        if found and not fence:
            fence = found[1]
        elif found and found[1].startswith(fence) and not line[found.end() :].strip():
            fence = ""
        may_open_block = is_code or not line.strip()
        yield "" if may_open_block else line


def _without_decorators(lines: list[str]) -> list[str]:
    kept = []
    is_above_definition = False
    for line in reversed(lines):
        if is_above_definition and _DECORATOR.fullmatch(line):
            continue
        is_above_definition = bool(_DEFINITION.match(line))
        kept.append(line)
    return kept[::-1]


def _outside_spans(paragraph: str) -> str:
    """Without its `code`. A run of backticks that no equal run closes is plain text."""
    pieces = re.split("(`+)", paragraph)
    last = {ticks: index for index, ticks in enumerate(pieces) if index % 2}
    kept = []
    opener = None
    for index, piece in enumerate(pieces):
        if opener:
            opener = None if piece == opener else opener
        elif index % 2 and last[piece] > index:
            opener = piece
        else:
            kept.append(piece)
    return " ".join(kept)


def _names(prose: str) -> Iterator[str]:
    prose = _URL_TAIL.sub(" ", prose).replace("...", " ")
    prose = _SLASHED_NAMES.sub(lambda names: names[0].replace("/", " "), prose)
    for at in _AT.finditer(prose):
        rest = prose[at.end() : at.end() + MAX_NAME + 4]
        name = "".join(takewhile(is_name_character, rest))
        if not rest[len(name) :].startswith(("(", "/", "@")):  # a call, a package, an address
            yield name.rstrip(".-")
