"""A page of headed blocks, and how it is written as GitHub's Markdown.

A page's strings may be anyone's words, so whatever shows a page makes them safe.
"""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from swarm_bus.util.text import inert, one_line

T = TypeVar("T")
WIDTH = 100
"""GitHub wraps no line of a code block, and shows about this much of one."""
# What means something anywhere in a line, and what does at the start of one.
_MARKUP = r"[\\`*_\[\]<>&|~]"
_OPENER = r"^(\d*)([-+=.)])"
# GitHub finds these after it has undone the escapes, and leaves them alone only in code: mentions
# and addresses, references such as #1, GH-1 and a tracker's ABC-1, maths, links, emoji, commits.
_LIVE = r"(?i)[@#$]|[a-z]-\d|://|www\.|:[\w+-]+:|[0-9a-f]{7}"
# A bar or a backtick could end the code that it stood in, so each is a piece of its own.
_PIECE = r"[^ |`]+|."
_ADDRESS = r"(?a)https?://[\w.:/~-]+"


class Item(NamedTuple):
    line: str
    quote: str = ""
    """Someone's words, with their lines kept."""
    below: Sequence[str] = ()


class Section(NamedTuple):
    title: str
    items: Sequence[Item] = ()
    rows: Sequence[Sequence[str]] = ()
    """A table, with its headings first."""
    footer: str = ""
    text: str = ""
    """Someone's words at length, such as an agent's answer. They come first."""


class Page(NamedTuple):
    title: str
    summary: str
    sections: Sequence[Section]
    link: str = ""
    """An address that swarm vouches for. In the summary it is a link, and any other is code."""


def as_markdown(page: Page) -> str:
    """The page as Markdown, with no markup but its own headings, lists, tables and code."""
    blocks = [f"# {_escaped(page.title)}", _escaped(page.summary, page.link)]
    for section in page.sections:
        blocks.append(f"## {_escaped(section.title)}")
        blocks.append("\n".join(_fenced(_wrapped(lines_of(section.text)))))
        blocks.append("\n".join(map(_item, section.items)))
        blocks.append(_table(section.rows))
        blocks.append(_escaped(section.footer))
    return "\n\n".join(filter(None, blocks))


def lines_of(text: str) -> list[str]:
    """The lines of someone's words, made inert."""
    return inert(text).split("\n") if text else []


def shortened(page: Page, room: int) -> Page:
    """The page with at most `room` characters in each block. A section says if it was cut."""
    sections = [_shortened(section, room) for section in page.sections[:room]]
    if len(sections) < len(page.sections):
        sections.append(Section("The rest", footer="Left out, for length."))
    return Page(page.title[:room], page.summary[:room], sections, page.link)


def _shortened(section: Section, room: int) -> Section:
    kept = section._replace(
        text=section.text[:room],
        items=_fitting(section.items, room, lambda item: [item.line, item.quote, *item.below]),
        rows=[*section.rows[:1], *_fitting(section.rows[1:], room, lambda row: row)],
    )
    sizes = [len(kept.text), len(kept.items), len(kept.rows)]
    if sizes == [len(section.text), len(section.items), len(section.rows)]:
        return section
    return kept._replace(footer=f"Cut short, for length. {section.footer}")


def _fitting(entries: Sequence[T], room: int, words: Callable[[T], Sequence[str]]) -> list[T]:
    """The entries that there is room for. Each is whole: half of a request would mislead."""
    kept = []
    for entry in entries:
        size = sum(len(each) + 1 for each in words(entry))
        if size <= room:
            kept.append(entry)
            room -= size
    return kept


def _item(item: Item) -> str:
    below = [f"- {_escaped(line)}" for line in item.below]
    return "\n  ".join([f"- {_escaped(item.line)}", *_fenced(lines_of(item.quote)), *below])


def _wrapped(lines: Sequence[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, break_long_words=False, break_on_hyphens=False)
    wrapped = []
    for line in lines:
        wrapped += wrapper.wrap(line) if len(line) > WIDTH else [line]
    return wrapped


def _fenced(lines: Sequence[str]) -> list[str]:
    """A code block that none of its lines can close."""
    if not lines:
        return []
    # GitHub's parser counts no more than 255 marks in a fence, so a longer run is parted.
    lines = [re.sub("`{80}(?=`)", r"\g<0> ", line) for line in lines]
    longest = max(map(len, re.findall("`+", "\n".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    return [f"{fence}text", *lines, fence]


def _table(rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    headings, *body = ([_escaped(cell) for cell in row] for row in rows)
    ruled = [headings, ["---"] * len(headings), *body]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled)


def _escaped(text: str, link: str = "") -> str:
    """One line that Markdown shows as it is."""
    pieces = [
        _as_code(piece, link) if re.search(_LIVE, piece) else re.sub(_MARKUP, r"\\\g<0>", piece)
        for piece in re.findall(_PIECE, one_line(text))
    ]
    return re.sub(_OPENER, r"\1\\\2", "".join(pieces))


def _as_code(piece: str, link: str) -> str:
    """The sentence's punctuation stays outside, where it means nothing to a forge."""
    rest = piece.lstrip("(\"'")
    marks = ".,;!?\"'" + ("" if "(" in rest else ")")
    word = rest.rstrip(marks + (":" if rest.count(":") == 1 else ""))  # two may be an emoji's
    is_link = word == link and re.fullmatch(_ADDRESS, link)
    shown = f"<{word}>" if is_link else f"`{word}`"
    return piece.removesuffix(rest) + shown + rest.removeprefix(word)
