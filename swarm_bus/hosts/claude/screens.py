"""Claude Code's screens."""

import re

from swarm_bus.core.screen import Row, Screen
from swarm_bus.hosts.base.screens import View
from swarm_bus.hosts.claude_like.screens import BoxedScreens, has_spinner_in_title, starts_at_edge

_SPINNER = r"[·✢✳✶✻✽*] [^·]*…"  # as in "✶ Thinking…"

_AWAITING_RESET = r"(Continuing (?:automatically|shortly).*) · esc to cancel"


class Screens(BoxedScreens):
    prompt_mark = "❯(\xa0|$)"  # history and menus follow the mark with a plain space

    def read(self, screen: Screen) -> View:
        # At a usage limit the footer names a key as a dialog's does, but the box takes a prompt.
        return super().read(screen._replace(text=re.sub(_AWAITING_RESET, r"\1", screen.text)))

    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        # A narrow pane cuts the footer short, but keeps the spinner.
        last = next((row.text for row in reversed(above) if starts_at_edge(row)), "")
        if re.match(_SPINNER, last) or has_spinner_in_title(screen):
            return True
        return any("esc to int" in row.text.lower() for row in below)

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        return any(row.text.startswith("  Send or clear your") for row in above[-3:])

    def is_placeholder(self, text: str) -> bool:
        return bool(re.fullmatch(r'Try "[^"\n]*["…]|Press up to edit queued messages', text))
