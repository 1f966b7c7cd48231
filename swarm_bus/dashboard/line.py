"""The line on which the user writes."""

from textual.events import Key
from textual.message import Message
from textual.widgets import TextArea


class Line(TextArea):
    """Enter submits. It is a text area so that a paste keeps all of its lines."""

    class Submitted(Message):
        pass

    def __init__(self) -> None:
        super().__init__(id="line", compact=True, highlight_cursor_line=False)
        self.cursor_blink = False  # an idle dashboard draws nothing

    def on_key(self, event: Key) -> None:
        if event.key == "enter":
            event.prevent_default().stop()
            self.post_message(self.Submitted())

    def open(self, text: str) -> None:
        self.text = text
        self.display = True
        self.move_cursor(self.document.end)
        self.screen.set_focus(self)
