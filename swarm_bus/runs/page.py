"""A page of headed blocks. Its strings are anyone's words: whatever shows it makes them safe."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from swarm_bus.core.text import inert

T = TypeVar("T")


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


def lines_of(text: str) -> list[str]:
    """The lines of someone's words, made inert."""
    return inert(text).split("\n") if text else []


def shortened(page: Page, room: int) -> Page:
    """The page with at most `room` characters in each block. A section says if it was cut."""
    sections = [_shortened(section, room) for section in page.sections[:room]]
    if len(sections) < len(page.sections):
        sections.append(Section("The rest", footer="Left out, for length."))
    return Page(page.title[:room], page.summary[:room], sections)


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
