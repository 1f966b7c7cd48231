"""Codex's screens."""

import re

from swarm_bus.core.screen import Row, Screen
from swarm_bus.hosts.claude_like.screens import BoxedScreens, has_spinner_in_title, starts_at_edge

_STATUS_ROW = r"[•◦] .*\((\d+[hms] ?)+(•|…)|[•◦] Working\b.*…$"
_CHOICE = r"› \d+\. "
_QUEUE_HEADING = "• (Messages to be|Queued )"


class Screens(BoxedScreens):
    prompt_mark = "›( |$)"

    def edges(self, screen: Screen, lines: list[Row]) -> list[int]:
        """Where a terminal tells its colours, the box is shaded, with a blank row for each rule."""
        rules = super().edges(screen, lines)
        if not screen.styled:
            return self._blank_edges(lines) or rules
        shaded = [index for index, row in enumerate(lines) if row.shaded]
        if not shaded or (rules and rules[-1] > shaded[-1]):
            return rules
        top = bottom = shaded[-1]
        while top and lines[top - 1].shaded:
            top -= 1
        if not _is_padding(lines[top]):
            return rules
        if _is_padding(lines[bottom]):
            return [top, bottom]
        fills_pane = bottom == len(lines) - 1 > top + 1 and lines[bottom].solid
        return [top, len(lines)] if fills_pane else rules

    def _blank_edges(self, lines: list[Row]) -> list[int]:
        """The edges of a shaded box, on a screen that is read without its colours.

        Its mark is the last thing at the left edge. It reaches to the last blank row, so that no
        paragraph of a draft passes for the footer. A long draft in a small pane leaves no footer.
        """
        marks = [index for index, row in enumerate(lines) if starts_at_edge(row)]
        blanks = [index for index, row in enumerate(lines) if _is_padding(row)]
        if not marks or marks[-1] - 1 not in blanks or marks[-1] == len(lines) - 1:
            return []
        first = lines[marks[-1]].text
        is_box = re.match(self.prompt_mark, first) and not re.match(_CHOICE, first)
        bottom = blanks[-1] if blanks[-1] > marks[-1] else len(lines)
        return [marks[-1] - 1, bottom] if is_box else []

    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        if has_spinner_in_title(screen):
            return True
        # The status row comes last, but for queued messages and indented detail.
        for row in reversed(above):
            if re.match(_STATUS_ROW, row.text):
                return True
            if starts_at_edge(row) and not re.match(_QUEUE_HEADING, row.text):
                return False
        return False

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        return bool(re.match(r"\[ . \] Action Required", screen.title))

    def is_placeholder(self, text: str) -> bool:
        return text == "Ask Codex to do anything"


def _is_padding(row: Row) -> bool:
    return not row.text.strip(" ↑↓")
