"""Screens that end in an input box between two rules, and a footer."""

import re
from abc import abstractmethod

from swarm_bus.core.screen import Row, Screen, rows
from swarm_bus.hosts.base.screens import BaseScreens, View
from swarm_bus.model import State

_RULE = "───"
_MARK_WIDTH = 2
_DIALOG_FOOTER = r"(?i)\b(esc|enter) (to )?(cancel|back|skip|decline|confirm|continue)\b"


class BoxedScreens(BaseScreens):
    """Only the bottom of a screen counts, as the conversation above can quote anything."""

    prompt_mark: str
    """A pattern for what the first row of the input box starts with."""

    @abstractmethod
    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        """Whether the rows around the input box show a turn in progress."""

    @abstractmethod
    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        """Whether a dialog is open although the input box shows."""

    @abstractmethod
    def is_placeholder(self, text: str) -> bool:
        """Whether text in the box is the host's own, judged without styles."""

    def read(self, screen: Screen) -> View:
        if screen.dialog:
            return View(State.BLOCKED)
        lines = rows(screen)
        box = self._find_box(screen, lines)
        if box is None:
            return View(State.BLOCKED if _asks_for_a_key(lines[-3:]) else State.UNKNOWN)
        top, bottom = box
        draft = self._draft(screen, lines[top + 1 : bottom])
        clipped = "↑" in lines[top].text or lines[top + 1].text.endswith("↑")
        if clipped:
            draft = re.sub(r"(?m)\s[↑↓]$", "", draft)  # the box's own arrows
        above = lines[:top]
        below = lines[bottom + 1 :]
        if self.has_dialog(screen, above):
            return View(State.BLOCKED, draft, clipped)
        if self.is_working(screen, above, below):
            return View(State.BUSY, draft, clipped)
        return View(State.IDLE, draft, clipped)

    def edges(self, screen: Screen, lines: list[Row]) -> list[int]:
        """The rows that may be the top or the bottom of a box."""
        return [index for index, row in enumerate(lines) if row.text.startswith(_RULE)]

    def _find_box(self, screen: Screen, lines: list[Row]) -> tuple[int, int] | None:
        """The rules above and below the input box, which is the last thing drawn but a footer."""
        rules = self.edges(screen, lines)
        if len(rules) < 2 or rules[-1] - rules[-2] < 2:
            return None
        top, bottom = rules[-2:]
        footer = lines[bottom + 1 :]
        is_marked = re.match(self.prompt_mark, lines[top + 1].text) or "↑" in lines[top].text
        # Whatever follows a box that an exited agent left behind starts at the left edge.
        is_left_behind = any(map(starts_at_edge, footer))
        if not is_marked or is_left_behind or _asks_for_a_key(footer):
            return None
        return top, bottom

    def _draft(self, screen: Screen, box: list[Row]) -> str:
        """What the user has typed in the box, which a placeholder is not."""
        text = "\n".join(row.text[_MARK_WIDTH:] for row in box)
        if screen.box_empty is False:
            return text or " "
        if screen.styled:
            solid = "\n".join(row.solid[_MARK_WIDTH:] for row in box).strip()
            # The cursor may be drawn over a placeholder's first character, which undims it.
            is_dim = solid != text.strip() and solid in ("", text[:1])
            return "" if is_dim else text
        return "" if screen.box_empty or self.is_placeholder(text) else text


def starts_at_edge(row: Row) -> bool:
    """Whether a row has text in its first column."""
    return bool(row.text[:1].strip())


def has_spinner_in_title(screen: Screen) -> bool:
    return bool(re.match("[⠁-⣿]", screen.title))


def _asks_for_a_key(footer: list[Row]) -> bool:
    """Whether these rows say how to answer a dialog."""
    text = " ".join(row.text.strip() for row in footer)
    return bool(re.search(_DIALOG_FOOTER, text))
