"""OpenCode's screens. The input box has a bar down its left, and ends in a row for the agent."""

import re
from itertools import takewhile
from unicodedata import east_asian_width

from swarm_bus.core.screen import Screen, rows
from swarm_bus.hosts.base.screens import BaseScreens, View
from swarm_bus.model import State

_BAR = "┃"
_BOTTOM = r"( +)╹▀+"
_MARGIN = 3
_LEAST_FULL_HEIGHT = 6  # a longer draft may scroll, with nothing to show that it has
_PLACEHOLDER = r'Ask anything(…|\.\.\.)\s+"[^"]*"'
_SPINNER = r" *([■⬝]|\[⋯\])"
_AT_WORK = rf"^{_SPINNER}|esc (again to )?interrupt"
# A request or a question takes the place of the box.
_REQUEST_KEYS = r"\benter (confirm|submit|toggle)|\besc (dismiss|cancel)|Allow once"
# Any other dialog is drawn over the conversation. Its title row ends in the key that closes it.
_DIALOG_TITLE = r"\S {2,}esc(/enter)?( {2}|$)"
_PIECE = 150  # in UTF-16 units. It folds a longer paste, which then cannot be checked.
_BEFORE_EXTENSION = r"(?i)(?<=\.)(?=a?png|avif|gif|jpe?g|pdf|svg|webp)"


class Screens(BaseScreens):
    escapes = 2

    def read(self, screen: Screen) -> View:
        lines = [row.text for row in rows(screen)]
        titles = (line for line in lines if not re.match(_SPINNER, line))
        if screen.dialog or any(re.search(_DIALOG_TITLE, line) for line in titles):
            return View(State.BLOCKED)
        bottoms = [index for index, line in enumerate(lines) if re.match(_BOTTOM, line)]
        footer = lines[bottoms[-1] + 1 :] if bottoms else lines
        if not bottoms or any(line.lstrip().startswith(_BAR) for line in footer):
            is_asking = re.search(_REQUEST_KEYS, " ".join(footer[-6:]))
            return View(State.BLOCKED if is_asking else State.UNKNOWN)
        box = _box(lines[: bottoms[-1] + 1])
        # Whatever follows a box that a dead OpenCode has left behind starts at the left edge.
        if len(box) < 4 or " ·" not in box[-1] or any(line[:1].strip() for line in footer):
            return View(State.UNKNOWN)
        typed = box[1:-2]
        draft = "\n".join(typed)
        if re.fullmatch(_PLACEHOLDER, draft):
            draft = ""
        is_clipped = len(typed) >= _LEAST_FULL_HEIGHT
        if re.search(_AT_WORK, "\n".join(footer)):
            return View(State.BUSY, draft, is_clipped)
        if "commands" not in " ".join(footer):
            return View(State.UNKNOWN)
        return View(State.IDLE, draft, is_clipped)

    def pieces(self, line: str) -> list[str]:
        """None is blank, which would paste the clipboard, or names a file that it would attach."""
        most = _PIECE if max(line) <= "\uffff" else _PIECE // 2
        parts = re.split(_BEFORE_EXTENSION, line)
        return [
            piece for part in parts for piece in re.findall(rf"(?s)\s*\S.{{0,{most - 1}}}", part)
        ]


def _box(lines: list[str]) -> list[str]:
    """The rows of the box whose bottom is the last line, without any sidebar beside them."""
    *above, bottom = lines
    left = bottom.index("╹")
    right = bottom.rindex("▀")
    barred = takewhile(lambda line: line[left : left + 1] == _BAR, reversed(above))
    inside = [_within(line, right)[left + _MARGIN :].rstrip() for line in barred]
    return inside[::-1]


def _within(line: str, columns: int) -> str:
    """The start of a line, where a wide character takes two columns."""
    for index, character in enumerate(line):
        columns -= 2 if east_asian_width(character) in "WF" else 1
        if columns < 0:
            return line[:index]
    return line
