"""The screen's layout, and what each key does."""

from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from swarm_bus.core.text import one_line, printable
from swarm_bus.dashboard import render
from swarm_bus.dashboard.line import Line
from swarm_bus.dashboard.source import Focus, Letter, Picture, Source
from swarm_bus.errors import SwarmError
from swarm_bus.model import Receipt

KEYS = """\
↑ ↓      select a member
m        message the selected member, or answer their question
b        message everyone
p        peek at the selected member's screen
f        show only the selected member's messages
/        search the history
s        switch to the next swarm
tab      move between panels, to scroll them
esc      cancel, or clear the filter, search and peek
q        quit"""
HINT = "m message  b everyone  p peek  f filter  / search  s swarm  ? keys  q quit"
_ACTIONS = {
    "m": "write",
    "b": "broadcast",
    "p": "peek",
    "f": "filter",
    "slash": "search",
    "s": "next_swarm",
    "escape": "clear",
    "question_mark": "keys",
    "q": "finish",
    "ctrl+c": "quit",
}


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss")]

    def compose(self) -> ComposeResult:
        yield Static(Text(KEYS), id="keys")


class Changed(Message):
    """From the source's thread: there is something new to show."""

    def __init__(self, picture: Picture) -> None:
        super().__init__()
        self.picture = picture


class Sent(Message):
    """From the source's thread: a letter has been stored, or refused."""

    def __init__(self, letter: Letter, result: Receipt | SwarmError) -> None:
        super().__init__()
        self.letter = letter
        self.result = result


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    # With priority, a key acts before the next one is routed, so fast typing reaches the line.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, action, priority=True) for key, action in _ACTIONS.items()
    ]

    def __init__(self, swarm: str, acting: str | None = None) -> None:
        super().__init__()
        self._focus = Focus(swarm)
        self._picture = Picture()
        self._writing: Letter | None = None  # None while the input line is a search
        self._returned: list[Sent] = []  # refused while the line was in use
        self._sending = 0  # letters that are not yet known to be stored
        self._finishing = False
        self._source = Source(
            self._focus,
            acting,
            lambda picture: self.post_message(Changed(picture)),
            lambda letter, result: self.post_message(Sent(letter, result)),
        )
        self._members = OptionList(id="members")
        self._line = Line()
        self._texts = {
            name: Static(id=name) for name in ("title", "work", "talk", "screen", "hint")
        }
        self._panels = {
            name: VerticalScroll(self._texts[name], id=f"{name}-panel")
            for name in ("work", "talk", "screen")
        }

    def compose(self) -> ComposeResult:
        yield self._texts["title"]
        yield Container(self._members, self._panels["work"], id="top")
        yield Container(self._panels["talk"], self._panels["screen"], id="bottom")
        yield self._line
        yield self._texts["hint"]

    def on_mount(self) -> None:
        self._members.border_title = "Members"
        self._panels["work"].border_title = "Tasks and leases"
        self._texts["work"].update(render.work((), ()))
        self._texts["talk"].update(render.conversation(()))
        self._panels["talk"].anchor()
        self._panels["screen"].anchor()
        self._close_line()
        self._look_at(self._focus)
        self._source.start()

    def on_unmount(self) -> None:
        self._source.orders.put(None)

    def on_changed(self, event: Changed) -> None:
        old, new = self._picture, event.picture
        selected = self._selected()
        self._picture = new
        title = render.title(self._focus.swarm, new.members, new.error)
        self._texts["title"].update(title, layout=False)
        if (new.tasks, new.leases) != (old.tasks, old.leases):
            self._texts["work"].update(render.work(new.tasks, new.leases))
        if new.screen != old.screen:
            self._texts["screen"].update(Text(printable(new.screen)))
        if new.messages != old.messages:
            self._texts["talk"].update(render.conversation(new.messages))
        if new.members != old.members:
            self._members.set_options(render.roster(new.members))
            names = [member.name for member in new.members]
            self._members.highlighted = names.index(selected) if selected in names else 0

    def on_option_list_option_highlighted(self) -> None:
        selected = self._selected()
        if self._focus.peek and selected != self._focus.peek:
            self._look_at(self._focus._replace(peek=selected))

    def on_line_submitted(self) -> None:
        if self._writing is None:
            words = " ".join(self._line.text.split())
            self._look_at(self._focus._replace(search=words or None))
        elif self._line.text.strip():
            self._sending += 1
            self._source.orders.put(self._writing._replace(body=self._line.text))
        self._close_line()

    def on_sent(self, event: Sent) -> None:
        self._sending -= 1
        if isinstance(event.result, SwarmError):
            self._returned.append(event)
            if not self._line.display:
                self._close_line()
        elif self._finishing:
            self.action_finish()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Letters are text while the line is open, and keys are the help's while that is."""
        if action == "quit" or action not in _ACTIONS.values():
            return True
        return not self.screen.is_modal and (action == "clear" or not self._line.display)

    def action_finish(self) -> None:
        """Quit, once it is known that what the user wrote has been stored."""
        self._finishing = True
        if not self._sending:
            self.exit()

    def action_write(self) -> None:
        to = self._selected()
        if to:
            self._open_line(Letter(to, ""), f"To {to}. Enter sends, esc cancels.")

    def action_broadcast(self) -> None:
        self._open_line(Letter(None, ""), "To everyone. Enter sends, esc cancels.")

    def action_search(self) -> None:
        self._open_line(None, "Search. Enter applies, esc cancels.")

    def action_peek(self) -> None:
        self._look_at(self._focus._replace(peek=None if self._focus.peek else self._selected()))

    def action_filter(self) -> None:
        party = None if self._focus.party == self._selected() else self._selected()
        self._look_at(self._focus._replace(party=party))

    def action_next_swarm(self) -> None:
        names = self._picture.swarms
        if names:
            after = names.index(self._focus.swarm) + 1 if self._focus.swarm in names else 0
            self._look_at(Focus(names[after % len(names)]))

    def action_clear(self) -> None:
        if self._line.display:
            self._close_line()
        else:
            self._look_at(Focus(self._focus.swarm))

    def action_keys(self) -> None:
        self.push_screen(Help())

    def _selected(self) -> str | None:
        """The name of the highlighted member."""
        members = self._picture.members
        row = self._members.highlighted or 0
        return members[row].name if row < len(members) else None

    def _look_at(self, focus: Focus) -> None:
        """Have the source show something else, and title the panels to match."""
        self._focus = focus
        self._source.orders.put(focus)
        self._panels["talk"].border_title = render.conversation_title(focus.party, focus.search)
        self._panels["screen"].border_title = Text(f"{focus.peek}'s screen")
        self.query_one("#bottom").set_class(bool(focus.peek), "peeking")
        self.post_message(Changed(self._picture))

    def _open_line(self, letter: Letter | None, hint: str) -> None:
        """Let the user write a letter or, with None, a search."""
        self._writing = letter
        self._finishing = False
        self._texts["hint"].update(Text(one_line(hint)))
        self._line.open(letter.body if letter else "")

    def _close_line(self) -> None:
        """Go back to the members, unless a refused message waits to be given back."""
        if self._returned:
            refused = self._returned.pop(0)
            self._open_line(refused.letter, f"Not sent: {refused.result}")
            return
        self._line.display = False
        self._texts["hint"].update(Text(HINT))
        self.set_focus(self._members)
