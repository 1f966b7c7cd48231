"""Codex's screens."""

import re

from swarm_bus.core.screen import Row, Screen
from swarm_bus.hosts.claude_like.screens import BoxedScreens, has_spinner_in_title, starts_at_edge

_STATUS_ROW = r"[•◦] .*\((\d+[hms] ?)+(•|…)|[•◦] Working\b.*…$"
_QUEUE_HEADING = "• (Messages to be|Queued )"


class Screens(BoxedScreens):
    prompt_mark = "›( |$)"

    def edges(self, lines: list[Row]) -> list[int]:
        """Where a terminal tells its colours, the box is shaded, with a blank row for each rule."""
        rules = super().edges(lines)
        shaded = [index for index, row in enumerate(lines) if row.shaded]
        if not shaded or (rules and rules[-1] > shaded[-1]):
            return rules
        top = bottom = shaded[-1]
        while top and lines[top - 1].shaded:
            top -= 1
        is_padded = not (lines[top].text + lines[bottom].text).strip(" ↑↓")
        return [top, bottom] if is_padded else rules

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
