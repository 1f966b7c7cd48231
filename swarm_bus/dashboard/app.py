"""The screen's layout, and what each key does."""

from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from swarm_bus.dashboard import actions, render
from swarm_bus.dashboard.actions import Action, ActionThreads, Shortcut
from swarm_bus.dashboard.feed import Feed, Focus, Picture, Viewer
from swarm_bus.dashboard.widgets import AlertList, AlertPanel, Line
from swarm_bus.errors import SwarmError
from swarm_bus.model import Alert
from swarm_bus.util.text import one_line, printable

_KEYS_HELP = """\
a        open an alert, to see its keys; again for the next
↑ ↓      select a member
m        message the selected member, or answer their question
b        message everyone
c        post to a channel
p        peek at the selected member's screen
g        go to the selected member's tab
I  R     interrupt or restart the selected member
f        show only the selected member's messages
/        search the history, or show one #channel
s        switch to the next swarm, or to the open alert's
tab      move between panels, to scroll them
esc      cancel, close the alert, or clear filter, search and peek
q        quit"""
_HINT = "m message  b everyone  p peek  f filter  / search  s swarm  ? keys  q quit"
_BINDINGS = {
    "a": "next_alert",
    "b": "broadcast",
    "c": "post",
    "p": "peek",
    "f": "filter",
    "slash": "search",
    "s": "next_swarm",
    "escape": "clear",
    "question_mark": "keys",
    "q": "finish",
    "ctrl+c": "quit",
}
_BEHIND_AN_ALERT = ("broadcast", "post", "peek", "filter", "search")


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss")]

    def compose(self) -> ComposeResult:
        yield Static(Text(_KEYS_HELP), id="keys")


class Changed(Message):
    """From the feed's thread: there is something new to show."""

    def __init__(self, picture: Picture) -> None:
        super().__init__()
        self.picture = picture


class Ended(Message):
    """From an action's thread: it has been done, or refused."""

    def __init__(self, action: Action, outcome: str | SwarmError) -> None:
        super().__init__()
        self.action = action
        self.outcome = outcome


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    # With priority, a key acts before the next one is routed, so fast typing reaches the line.
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(key, action, priority=True) for key, action in _BINDINGS.items()),
        *(Binding(key, f"shortcut('{key}')", priority=True) for key in actions.KEYS),
    ]

    def __init__(self, swarm: str, acting: str | None = None, pid: int | None = None) -> None:
        super().__init__()
        viewer = Viewer(acting, pid)
        self._focus = Focus(swarm)
        self._picture = Picture()
        self._writing: Action | None = None  # None while the input line is a search
        self._returned: list[Ended] = []  # refused while the line was in use
        self._under_way = 0  # actions whose outcome is not yet known
        self._finishing = False
        self._feed = Feed(self._focus, viewer, lambda new: self.post_message(Changed(new)))
        self._threads = ActionThreads(viewer, lambda *ended: self.post_message(Ended(*ended)))
        self._alerts = AlertList()
        self._alert = AlertPanel()
        self._members = OptionList(id="members")
        self._line = Line()
        panels = ("runs", "work", "talk", "screen")
        self._texts = {name: Static(id=name) for name in ("title", "notice", "hint", *panels)}
        self._panels = {
            name: VerticalScroll(self._texts[name], id=f"{name}-panel") for name in panels
        }

    def compose(self) -> ComposeResult:
        yield self._texts["title"]
        yield self._alerts
        yield self._alert
        yield self._panels["runs"]
        yield Container(self._members, self._panels["work"], id="top")
        yield Container(self._panels["talk"], self._panels["screen"], id="bottom")
        yield self._texts["notice"]
        yield self._line
        yield self._texts["hint"]

    def on_mount(self) -> None:
        self._members.border_title = "Members"
        self._panels["runs"].border_title = "Runs"
        self._panels["work"].border_title = "Tasks and leases"
        self._texts["work"].update(render.work(*self._picture.work))
        self._texts["talk"].update(render.conversation(()))
        self._panels["talk"].anchor()
        self._panels["screen"].anchor()
        self._tell("")
        self._close_line()
        self._look_at(self._focus)
        self._feed.start()

    def on_unmount(self) -> None:
        self._feed.requests.put(None)

    # What the other threads report

    def on_changed(self, event: Changed) -> None:
        old, new = self._picture, event.picture
        member = self._selected()
        self._picture = new
        self._show_title()
        if new.runs != old.runs:
            self._show_runs()
        if new.work != old.work:
            self._texts["work"].update(render.work(*new.work))
        if new.screen != old.screen:
            self._texts["screen"].update(Text(printable(new.screen)))
        if new.messages != old.messages:
            self._texts["talk"].update(render.conversation(new.messages))
        if new.members != old.members:
            self._members.set_options(render.roster(new.members))
            names = [each.name for each in new.members]
            self._members.highlighted = names.index(member) if member in names else 0
        if new.evidence != old.evidence:
            self._alert.add_evidence(new.evidence)
        if new.alerts != old.alerts:
            self._alerts.show(new.alerts, self._focus.swarm)
            self._close_cleared_alert()

    def on_ended(self, event: Ended) -> None:
        self._under_way -= 1
        if isinstance(event.outcome, str):
            self._tell(event.outcome)
            if self._finishing:
                self.action_finish()
        elif event.action.prompt:
            self._tell("")
            self._returned.append(event)
            if not self._line.display:
                self._close_line()
        else:
            self._finishing = False
            self._tell(str(event.outcome))

    # What the user does

    def on_option_list_option_highlighted(self) -> None:
        selected = self._selected()
        if self._focus.peek and selected != self._focus.peek:
            self._look_at(self._focus._replace(peek=selected))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self._alerts and not self._line.display:
            self._open_alert(self._alerts.selected)

    def on_line_submitted(self) -> None:
        if self._writing is None:
            words = " ".join(self._line.text.split())
            self._look_at(self._focus._replace(search=words or None))
        elif self._line.text.strip() or self._writing.may_be_empty:
            self._start(self._writing._replace(text=self._line.text))
        self._close_line()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Letters are text while the line is open, and keys are the help's while that is."""
        if action == "quit" or action not in (*_BINDINGS.values(), "shortcut"):
            return True
        if self._focus.alert and action in _BEHIND_AN_ALERT:
            return False
        return not self.screen.is_modal and (action == "clear" or not self._line.display)

    def action_finish(self) -> None:
        """Quit, once it is known that what the user wrote has been stored."""
        self._finishing = True
        if not self._under_way:
            self.exit()

    def action_shortcut(self, key: str) -> None:
        shortcut = self._shortcuts().get(key)
        if not shortcut:
            return
        if key == actions.APPROVE and not self._alert.shows_end:
            self._tell("There is more to this request. Scroll to its end first.")
        elif shortcut.action.prompt:
            self._write_for(shortcut.action)
        else:
            self._start(shortcut.action)

    def action_next_alert(self) -> None:
        if self._focus.alert:
            self._alerts.select_after(self._focus.alert)
        self._open_alert(self._alerts.selected)

    def action_broadcast(self) -> None:
        self._write_for(actions.broadcast(self._focus.swarm))

    def action_post(self) -> None:
        self._write_for(actions.post(self._focus.swarm))

    def action_search(self) -> None:
        self._open_line(None, "Search. Enter applies, esc cancels.")

    def action_peek(self) -> None:
        self._look_at(self._focus._replace(peek=None if self._focus.peek else self._selected()))

    def action_filter(self) -> None:
        party = None if self._focus.party == self._selected() else self._selected()
        self._look_at(self._focus._replace(party=party))

    def action_next_swarm(self) -> None:
        names = self._picture.swarms
        alert = self._focus.alert
        if alert:
            self._open_alert(None)
            self._look_at(Focus(alert.swarm))
        elif names:
            after = names.index(self._focus.swarm) + 1 if self._focus.swarm in names else 0
            self._look_at(Focus(names[after % len(names)]))

    def action_clear(self) -> None:
        self._tell("")
        if self._line.display:
            self._close_line()
        elif self._focus.alert:
            self._open_alert(None)
        else:
            self._look_at(Focus(self._focus.swarm))

    def action_keys(self) -> None:
        self.push_screen(Help())

    # What is selected

    def _selected(self) -> str | None:
        """The name of the highlighted member."""
        members = self._picture.members
        row = self._members.highlighted or 0
        return members[row].name if row < len(members) else None

    def _shortcuts(self) -> dict[str, Shortcut]:
        """The keys for the open alert or, with none open, for the selected member."""
        if self._focus.alert:
            return actions.for_alert(self._focus.alert)
        members = self._picture.members
        name = self._selected()
        return actions.for_member(members[0].swarm, name) if name else {}

    # Changing the screen

    def _look_at(self, focus: Focus) -> None:
        """Have the feed show something else, and title the panels to match."""
        self._focus = focus
        self._feed.requests.put(focus)
        self._panels["talk"].border_title = render.conversation_title(focus.party, focus.search)
        self._panels["screen"].border_title = Text(f"{focus.peek}'s screen")
        self.query_one("#bottom").set_class(bool(focus.peek), "peeking")
        self._show_title()
        self._show_runs()
        self._alerts.show(self._picture.alerts, focus.swarm)

    def _show_runs(self) -> None:
        self._texts["runs"].update(render.runs(self._picture.runs, self._focus.swarm))
        self._panels["runs"].set_class(not self._picture.runs, "empty")

    def _show_title(self) -> None:
        picture = self._picture
        title = render.title(self._focus.swarm, picture.members, picture.unread, picture.error)
        self._texts["title"].update(title, layout=False)

    def _open_alert(self, alert: Alert | None) -> None:
        """Show an alert in full in place of the swarm or, with None, go back."""
        self._look_at(self._focus._replace(alert=alert))
        self.screen_stack[0].set_class(bool(alert), "reading")
        if alert:
            self._alert.open(alert)
            self._alert.add_evidence(self._picture.evidence)
        self._tell("")
        self._rest()

    def _close_cleared_alert(self) -> None:
        """The next is not opened in its place, since a key meant for this one would hit that."""
        opened = self._focus.alert
        if not opened or self._line.display:
            return
        if opened.id not in [alert.id for alert in self._picture.alerts]:
            self._open_alert(None)
            self._tell(f"Alert {opened.id} has cleared.")

    def _start(self, action: Action) -> None:
        self._open_alert(None)
        self._under_way += 1
        self._tell("" if action.speaks else "One moment…")
        self._threads.start(action)

    def _tell(self, notice: str) -> None:
        self._texts["notice"].update(Text(one_line(notice)))
        self._texts["notice"].display = bool(notice)

    def _write_for(self, action: Action) -> None:
        self._open_line(action, f"{action.prompt} Enter sends, esc cancels.")

    def _open_line(self, action: Action | None, hint: str) -> None:
        """Let the user write the text for an action or, with None, a search."""
        self._writing = action
        self._finishing = False
        self._texts["hint"].update(Text(one_line(hint)))
        self._line.open(action.text if action else "")

    def _close_line(self) -> None:
        """Put the line away, unless a refused text waits to be given back."""
        if self._returned:
            refused = self._returned.pop(0)
            self._open_line(refused.action, f"Not sent: {refused.outcome}")
            return
        self._line.display = False
        self._rest()
        self._close_cleared_alert()

    def _rest(self) -> None:
        """Give the keys to the open alert or to the members, and say which there are."""
        if not self._focus.alert:
            self._texts["hint"].update(Text(_HINT))
            self.screen_stack[0].set_focus(self._members)
            return
        keys = [f"{key} {shortcut.label}" for key, shortcut in self._shortcuts().items()]
        self._texts["hint"].update(Text("  ".join([*keys, "a next", "esc back"])))
        self.screen_stack[0].set_focus(self._alert)
