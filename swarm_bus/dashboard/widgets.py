"""The dashboard's own widgets: the list of alerts, one alert in full, and the line to write on."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.events import Key
from textual.message import Message
from textual.widgets import OptionList, Static, TextArea

from swarm_bus.dashboard import render
from swarm_bus.model import Alert


class AlertList(OptionList):
    """It takes no room while there are none."""

    def __init__(self) -> None:
        super().__init__(id="alerts")
        self.border_subtitle = "press a to deal with one"
        self.display = False
        self._alerts: Sequence[Alert] = ()

    @property
    def selected(self) -> Alert | None:
        return self._alerts[self.highlighted or 0] if self._alerts else None

    def show(self, alerts: Sequence[Alert], swarm: str) -> None:
        before = self.selected
        self._alerts = alerts
        self.display = bool(alerts)
        self.border_title = f"Alerts ({len(alerts)})"
        self.set_options(render.alert_rows(alerts, swarm))
        ids = [alert.id for alert in alerts]
        if ids:
            self.highlighted = ids.index(before.id) if before and before.id in ids else 0

    def select_after(self, alert: Alert) -> None:
        later = (row for row, other in enumerate(self._alerts) if other.id > alert.id)
        self.highlighted = next(later, 0)


class AlertPanel(VerticalScroll):
    def __init__(self) -> None:
        super().__init__(id="alert-panel")
        self._text = Static()
        self._alert: Alert | None = None
        self._drawn: Alert | None = None

    def compose(self) -> ComposeResult:
        yield self._text

    @property
    def shows_end(self) -> bool:
        """Whether the alert is on the screen, down to its last line."""
        return self._drawn == self._alert and self.scroll_y >= self.max_scroll_y

    def open(self, alert: Alert) -> None:
        self._alert = alert
        self._drawn = None
        self.border_title = render.alert_title(alert)
        self.add_evidence(None)
        self.scroll_home(animate=False, immediate=True)
        self.call_after_refresh(self._note_drawn, alert)

    def add_evidence(self, evidence: tuple[int, str] | None) -> None:
        """Put a screen under the alert, unless it was read for another."""
        if self._alert:
            alert_id, screen = evidence or (None, "")
            own = screen if alert_id == self._alert.id else ""
            self._text.update(render.alert_in_full(self._alert, own))

    def _note_drawn(self, alert: Alert) -> None:
        self._drawn = alert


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
