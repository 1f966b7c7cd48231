"""Zellij's layouts: reading the one that a session dumps, and writing one for a new tab."""

import re
from collections.abc import Sequence

_EMPTY_PANE = re.compile(r"(?m)^ *pane( focus=true)?$")
_USUAL_TAB = """\
pane size=1 borderless=true { plugin location="zellij:tab-bar"; }
pane
pane size=1 borderless=true { plugin location="zellij:status-bar"; }
"""


def tab_count(dump: str) -> int:
    return len(_tabs(dump))


def focused_tab(dump: str) -> int | None:
    """The position, from 1, of the tab that a window shows."""
    numbered = enumerate(_tabs(dump), 1)
    return next((number for number, options in numbered if "focus=true" in options), None)


def tab_running(argv: Sequence[str], title: str, dump: str) -> str:
    """A tab that closes when the command ends, with the bars that the session gives any new one."""
    found = re.search(r"(?ms)^    new_tab_template \{\n(.*?)^    \}", dump)
    template = found[1] if found and _EMPTY_PANE.search(found[1]) else _USUAL_TAB
    # Zellij would fill in variables in the name of the command, though not in its arguments.
    arguments = " ".join(map(_quoted, ["-c", 'exec "$@"', "sh", *argv]))
    pane = f'pane name={_quoted(title)} command="/bin/sh" cwd="/" close_on_exit=true focus=true'
    body = _EMPTY_PANE.sub(lambda _: f"{pane} {{ args {arguments}; }}", template, count=1)
    return f"layout {{\n{body}}}\n"


def _tabs(dump: str) -> list[str]:
    """What follows each tab's name."""
    return re.findall(r'(?m)^    tab name="(?:[^"\\]|\\.)*"(.*)', dump)


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\u{{{ord(found[0]):x}}}", text)
    return f'"{escaped}"'
