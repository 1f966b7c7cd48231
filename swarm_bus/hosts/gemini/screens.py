"""Gemini CLI's screens. The input box looks like a past prompt, but only a footer follows it."""

import re
from itertools import takewhile

from swarm_bus.core.screen import Screen, rows
from swarm_bus.hosts.base.screens import BaseScreens, View
from swarm_bus.model import State

_MARK = r" [>*](?: |$)"  # the star shows that nothing needs approval
_INDENT = "   "
_EDGES = ("▀▀▀", "───")  # below the box, in true colour and in none
_PLACEHOLDERS = ("Type your message or @path/to/file", "Press 'Esc' for NORMAL mode.")
_BOX_HEIGHT = 10
_STATUS_HEIGHT = 8
_WORKING = r" ?[⠁-⣿] | [^ >].*\(esc to"
_BUSY_TITLES = ("✦  ", "⏲  ")
_LONGEST_PASTE = 250  # it folds one of over 500, and counts an emoji as two


class Screens(BaseScreens):
    active_text = r"@(?=\S)"  # it attaches a file even from the middle of a word
    enter_delay = 0.2  # Enter within 40 ms of a paste is a line break, and longer if it is busy

    def read(self, screen: Screen) -> View:
        lines = [row.text for row in rows(screen)]
        if screen.dialog or _ends_in_a_frame(lines):
            return View(State.BLOCKED)
        marks = [index for index, line in enumerate(lines) if re.match(_MARK, line)]
        if not marks:
            return View(State.UNKNOWN)
        top = marks[-1]
        rest = _rest_of_box(lines[top + 1 :])
        if not all(map(_may_be_footer, lines[top + 1 + len(rest) :])):
            return View(State.UNKNOWN)
        text = "\n".join(line[len(_INDENT) :] for line in [lines[top], *rest]).rstrip()
        is_empty = text.startswith("  ") and " ".join(text.split()) in _PLACEHOLDERS
        draft = "" if is_empty and screen.box_empty is not False else text or " "
        status = lines[max(top - _STATUS_HEIGHT, 0) : top]
        is_working = any(re.match(_WORKING, line) for line in status)
        state = State.BUSY if is_working or screen.title.startswith(_BUSY_TITLES) else State.IDLE
        return View(state, draft, clipped=draft.count("\n") + 1 >= _BOX_HEIGHT)

    def pieces(self, line: str) -> list[str]:
        """Pieces of even length, since a short one might be taken for a dropped file's path."""
        count = -(-len(line) // _LONGEST_PASTE)
        size = -(-len(line) // count)
        return [line[start : start + size] for start in range(0, len(line), size)]


def _rest_of_box(below: list[str]) -> list[str]:
    """It ends in a blank row or an edge. The footer's first row may be indented as its own are."""
    rest = list(takewhile(lambda line: not line or line.startswith(_INDENT), below))
    following = below[len(rest) :]
    if following and not following[0].startswith(_EDGES) and "" in rest:
        while rest[-1]:
            rest.pop()
    return rest


def _ends_in_a_frame(lines: list[str]) -> bool:
    """A dialog takes the place of the box, and may have a hint below it."""
    for line in reversed(lines[-3:]):
        if line.lstrip().startswith("╰─"):
            return True
        if line[:1].strip() or re.match(_MARK, line):
            break
    return False


def _may_be_footer(line: str) -> bool:
    """The conversation, a dialog's frame and a shell's prompt all start further left."""
    return line.startswith(_EDGES) or not re.match(r"\S| [╭│╰!]| \(r:\)", line)
