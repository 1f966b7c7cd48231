"""Who worked, waited or failed during a run, and when, from the swarm's events."""

from datetime import datetime

from swarm_bus.model import Activity, AlertKind, Event, Lane, Span, State, Timeline, moment
from swarm_bus.runs import records, texts
from swarm_bus.store import Database, event_table, run_table
from swarm_bus.store.run_table import StoredRun
from swarm_bus.util.secrets import Mask
from swarm_bus.util.text import excerpt

_TYPES = ("state", "alert", "cleared", "outage", "recovery", "exit", "restart", "join", "leave")
_FALLBACK = "fallback"
_DETAIL = 200  # characters
_FOR_PERSON = (AlertKind.APPROVAL, AlertKind.QUESTION, AlertKind.DIALOG)

_Doing = tuple[Activity, str]
_WORKING = Activity.WORKING, ""
_AT_DIALOG = Activity.WAITING, "at a dialog"
_BY_STATE: dict[object, _Doing] = {
    State.BUSY: _WORKING,
    State.BLOCKED: _AT_DIALOG,
    State.FAILED: (Activity.FAILED, "its turn failed"),
}


def of_run(db: Database, run: StoredRun, mask: Mask) -> Timeline:
    """A run has no lanes until it has left the queue. What `prune` has taken shows as idle."""
    start, end = moment(run.started_at), moment(records.latest_end(db, run))
    types = *_TYPES, _FALLBACK
    events = event_table.between(db, run.swarm_id, types, run.started_at, end.timestamp())
    if not run.ended_at and records.has_ended(run):  # it was killed, at a time that nobody knows
        end = max((event.at for event in events), default=start)
    changes = [event.data for event in reversed(events) if event.type == _FALLBACK]
    first = {change["name"]: change["previous"] for change in changes}
    members = [_Member(name, first.get(name), mask) for name in run_table.answers(db, run.id)]
    for event in events:
        for member in members:
            member.follow(event)
    return Timeline(start, end, tuple(member.lane(end) for member in members))


class _Member:
    """One member, as far as the events so far have told of it."""

    def __init__(self, name: str, agent: object, mask: Mask) -> None:
        self._name = name
        self._agent = agent
        """The one that it is now, if it has had several."""
        self._mask = mask
        self._state: _Doing | None = None
        self._outage: _Doing | None = None
        self._requests: dict[object, _Doing] = {}
        """Its open alerts that wait for the person, by id."""
        self._budgets: dict[object, _Doing] = {}
        """The open alerts that say that the team has reached a limit."""
        self._changes: list[tuple[datetime, _Doing | None]] = []

    def follow(self, event: Event) -> None:
        if event.type in ("alert", "cleared"):
            self._follow_alert(event)
        elif event.data.get("name") == self._name:
            self._follow_own(event)
        request = next(iter(self._requests.values()), None)
        budget = next(iter(self._budgets.values()), None)
        doing = request or self._outage or self._state or budget
        if doing == _WORKING and self._agent:
            doing = Activity.WORKING, f"as {texts.title_of(str(self._agent))}"
        if not self._changes:
            self._changes.append((event.at, doing))
        elif doing != self._changes[-1][1]:  # a clock may have been set back
            self._changes.append((max(event.at, self._changes[-1][0]), doing))

    def lane(self, end: datetime) -> Lane:
        ends = [at for at, _ in self._changes[1:]] + [end]
        spans = (
            Span(doing[0], start, until, doing[1])
            for (start, doing), until in zip(self._changes, ends, strict=False)
            if doing and start < until
        )
        return Lane(self._name, tuple(spans))

    def _follow_alert(self, event: Event) -> None:
        data = event.data
        alert = data["alert"]
        if event.type == "cleared":
            self._budgets.pop(alert, None)
            if self._requests.pop(alert, None) and self._state == _AT_DIALOG:
                self._state = _WORKING  # no hook says so until the tool has ended
        elif data["agent"] == self._name and data["kind"] in _FOR_PERSON:
            request = str(data["text"]).partition("\nAnswer with")[0]
            self._requests[alert] = Activity.WAITING, self._detail(request)
        elif data["agent"] == self._name and data["kind"] == AlertKind.DIED:
            self._state = Activity.FAILED, self._detail(data["text"])
        elif not data["agent"] and data["kind"] == AlertKind.BUDGET:
            self._budgets[alert] = Activity.LIMITED, self._detail(data["text"])

    def _follow_own(self, event: Event) -> None:
        match event.type, event.data:
            case "state", {"state": state}:
                self._state = _BY_STATE.get(state)
                if state == State.BUSY:  # it goes on, though a question of its may stay open
                    self._requests.clear()
            case "outage", {"reason": reason, "is_limit": is_limit}:
                activity = Activity.LIMITED if is_limit else Activity.FAILED
                self._outage = activity, self._detail(reason)
            case "recovery", _:
                self._outage = None
            case _:  # its program has begun or ended
                if event.type == _FALLBACK:
                    self._agent = event.data["agent"]
                status = event.data.get("status") if event.type == "exit" else None
                self._state = (Activity.FAILED, f"exited with status {status}") if status else None
                self._outage = None
                self._requests.clear()

    def _detail(self, text: object) -> str:
        return excerpt(self._mask(str(text)), _DETAIL)
