"""Copilot CLI's screens: an input box at the very bottom, and under it a footer that tells all."""

import re

from swarm_bus.core.screen import Screen, rows
from swarm_bus.hosts.base.screens import BaseScreens, View
from swarm_bus.model import State

# The box's top, the start of its first row, and its bottom. It has the second look where the
# terminal has told it its colours.
_FRAMES = (("───", "❯", "───"), ("╻▄▄", "┃", "╹▀▀"))
_MARK_WIDTH = 2
_ASKS = r"(?i)\b(esc|enter) (to )?(cancel|select|accept|confirm|close)\b"
_WORKS = r"(?m)^ +[○◎◉●∙] \w|\besc (esc|again to|to|interrupt)\b"
_TAKES_A_PROMPT = r"(?m)^ +(← open sidebar · )?(Interactive|Plan|Autopilot)\b|^ ← use sidebar"
_IN_SHELL_MODE = r"(?m)^ +(← open sidebar · )?Shell\b|exit shell mode"


class Screens(BaseScreens):
    escapes = 2

    def read(self, screen: Screen) -> View:
        lines = _beside_sidebar([row.text for row in rows(screen)])
        box, footer = _box_and_footer(lines)
        last_words = " ".join(" ".join(footer if box else lines[-3:]).replace("│", "").split())
        if screen.dialog or re.search(_ASKS, last_words):
            return View(State.BLOCKED)
        hints = "\n".join(footer)
        if not box or re.search(_IN_SHELL_MODE, hints):
            return View(State.UNKNOWN)
        draft = "\n".join(row[_MARK_WIDTH:] for row in box)
        if screen.box_empty is False:
            draft = draft or " "
        clipped = len(box) * 4 >= len(lines)  # it scrolls at about a third, and shows no sign
        if re.search(_WORKS, hints):
            return View(State.BUSY, draft, clipped)
        if re.search(_TAKES_A_PROMPT, hints):
            return View(State.IDLE, draft, clipped)
        return View(State.UNKNOWN)


def _beside_sidebar(lines: list[str]) -> list[str]:
    """The rows without the list of sessions, if that is open on their left."""
    is_open = len(lines) > 3 and all(re.match(r"[^│]{10,}│", line) for line in lines[-4:])
    return [line.partition("│")[2] for line in lines] if is_open else lines


def _box_and_footer(lines: list[str]) -> tuple[list[str], list[str]]:
    """The rows in the input box and those below it, which never start at the left edge."""
    at_edge = [index for index, line in enumerate(lines) if line[:1].strip()]
    for top, mark, bottom in _FRAMES:
        if at_edge and lines[at_edge[-1]].startswith(bottom):
            end = at_edge[-1]
            start = max((index for index in range(end) if lines[index].startswith(top)), default=-1)
            if start >= 0 and lines[start + 1].startswith(mark):
                return lines[start + 1 : end], lines[end + 1 :]
    return [], []
