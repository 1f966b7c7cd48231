"""A page of headed lists, as plain text or as Markdown. In both, its words stay words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from swarm_bus.cli.output import table
from swarm_bus.core.text import inert, one_line

# What means something anywhere in a line, and what does at the start of one.
_MARKUP = r"[\\`*_\[\]<>&|~$]"
_OPENER = r"^(\d*)([-+#=.)])"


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


class Page(NamedTuple):
    title: str
    summary: str
    sections: Sequence[Section]


def as_text(page: Page) -> str:
    lines = [one_line(page.title), one_line(page.summary)]
    for section in page.sections:
        lines += ["", section.title.upper()]
        for item in section.items:
            lines.append(f"  {one_line(item.line)}")
            lines += [f"      | {line}" for line in _lines(item.quote)]
            lines += [f"      {one_line(line)}" for line in item.below]
        lines += [f"  {row}" for row in _lines(table(section.rows))]
        if section.footer:
            lines.append(f"  {one_line(section.footer)}")
    return "\n".join(lines)


def as_markdown(page: Page) -> str:
    blocks = [f"# {_escaped(page.title)}", _escaped(page.summary)]
    for section in page.sections:
        blocks.append(f"## {section.title}")
        blocks.append("\n".join(map(_markdown_item, section.items)))
        blocks.append(_markdown_table(section.rows))
        blocks.append(_escaped(section.footer))
    return "\n\n".join(filter(None, blocks))


def _markdown_item(item: Item) -> str:
    inside = []
    if item.quote:
        longest = max(map(len, re.findall("`+", item.quote)), default=0)
        fence = "`" * max(3, longest + 1)
        inside += [f"{fence}text", *_lines(item.quote), fence]
    inside += [f"- {_escaped(line)}" for line in item.below]
    return "\n  ".join([f"- {_escaped(item.line)}", *inside])


def _markdown_table(rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    headings, *body = ([_escaped(cell) for cell in row] for row in rows)
    ruled = [headings, ["---"] * len(headings), *body]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled)


def _escaped(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(_OPENER, r"\1\\\2", re.sub(_MARKUP, r"\\\g<0>", one_line(text)))


def _lines(text: str) -> list[str]:
    return inert(text).split("\n") if text else []
