"""Putting an agent's dialog before the person, wherever they are: a request, or a question.

The host's permission hook raises an alert, and waits for the answer to that alert alone. So an
answer cannot reach any other dialog, and no key is pressed. During a run, the wait has an end.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from hashlib import sha256

from swarm_bus import terminals
from swarm_bus.delivery import dispatch, mailbox, message_texts, probes
from swarm_bus.errors import TransportError, WaitTimeout
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.events import HookEvent, Question, ToolCall
from swarm_bus.model import Alert, AlertKind, Stage, State
from swarm_bus.model.agent import Agent
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    delivery_table,
    event_table,
    launch_table,
    run_table,
    task_table,
    team_table,
)
from swarm_bus.store.alert_table import Concern, Sameness, Verdict, Waiting
from swarm_bus.store.delivery_table import Wait
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.store.run_table import Place
from swarm_bus.system import locks, processes
from swarm_bus.terminals.base import Focuses
from swarm_bus.util.text import one_line, visible

MAX_SHOWN = 100_000  # characters. A request that is not shown in full is left to its dialog.
_DIALOG_WAIT = 3.0  # a host opens its dialog just after it has started the hook
_LOOK_EVERY = 0.5
_LOCK_WAIT = 0.1
_HANDOVER_WAIT = 10.0
_REMARKS = ("description", "timeout")  # a model words these anew for the same command
_UNANSWERED = Verdict(False, "nobody answered within approval_timeout")
_GO_ON = "Carry on without it, and say in your answer what is left undone or was assumed."


class Dialog:
    """One dialog, in the hook that may answer it."""

    def __init__(
        self,
        db: Database,
        agent: Agent,
        host: Host,
        event: HookEvent,
        is_heard: Callable[[], bool],
        reply: Callable[[str], None],
    ) -> None:
        """`is_heard` tells whether the host still waits for this hook, and `reply` answers it."""
        assert event.request
        self._db = db
        self._agent = agent
        self._host = host
        self._event = event
        self._request = event.request
        self._is_heard = is_heard
        self._reply = reply
        self._holds_back = host.events.holds_dialog_back(event, os.environ)
        self._asked_at = time.time()
        self._launch = _own_launch(db, agent)
        self._timeout = team_table.load(db, agent.swarm_id).approval_timeout
        self._same = _sameness(db, agent, event.request)

    def settle(self) -> None:
        """Reply for the person, or return once the host is to decide."""
        if self._is_allowed():
            self._reply(self._host.events.grant(self._event))
            return
        is_open = self._watch()
        hook = processes.look(os.getpid())
        if not is_open or not hook:
            return

        def is_awaited() -> bool:
            return self._is_heard() and is_open()

        shown = _in_words(self._request)
        with locks.holding(probes.approval_lock(self._db.home, self._agent), _LOCK_WAIT):
            if self._event.needs_dialog or len(shown) > MAX_SHOWN:
                self._leave_to_tab(is_awaited)
            elif self._event.questions:
                self._seek_answers(hook.key, is_awaited)
            else:
                self._seek_verdict(shown, hook.key, is_awaited)

    def _is_allowed(self) -> bool:
        """Whether this is the team's check, or a request that the person has allowed always."""
        spec = self._launch.settings.spec if self._launch else {}
        check = None if spec.get("read_only") else spec.get("check")
        if check and self._event.command.strip() == check.strip():
            return True
        agent = self._agent
        return alert_table.is_always_allowed(self._db, agent.swarm_id, agent.name, self._same)

    # Waiting

    def _is_timed(self) -> bool:
        """Whether the member is at work on a run that the person can be asked about."""
        run = run_table.running_in(self._db, self._agent.swarm_id) if self._launch else None
        return bool(run and run.request.place != Place.FOREGROUND)

    def _is_overdue(self) -> bool:
        return time.time() >= self._asked_at + self._timeout and self._is_timed()

    def _looks(self, is_awaited: Callable[[], bool]) -> Iterator[None]:
        """Yield after each change to the store, and now and then, for as long as the host waits."""
        while is_awaited():
            for _ in self._db.changes(_LOOK_EVERY):
                yield

    def _refuse_as_overdue(self) -> None:
        reason = f"The user did not answer within approval_timeout ({self._timeout:g} s). {_GO_ON}"
        self._reply(self._host.events.refuse(self._event, reason))

    def _watch(self) -> Callable[[], bool] | None:
        """A test of whether to go on waiting, or None if there is no call to begin."""
        if self._holds_back:
            return self._may_hold_back if self._may_hold_back() else None
        if self._host.events.hangs_up_on_answer:
            return lambda: True
        deadline = time.monotonic() + _DIALOG_WAIT
        while time.monotonic() < deadline:
            dialog = self._dialog()
            if dialog:
                return partial(self._still_shows, dialog)
            time.sleep(0.05)
        return None

    def _may_hold_back(self) -> bool:
        """Whether swarm started the member, and nobody is looking at it who would miss a dialog.

        A window may be left on a tab all night, so during a run that counts for nothing.
        """
        if self._is_timed() or (self._launch and self._launch.settings.is_standing):
            return True
        binding = self._agent.binding
        started = {tab.process for tab in launch_table.tabs_in(self._db, self._agent.swarm_id)}
        if not binding.pane or binding.process not in started:
            return False
        try:
            return terminals.of(binding.pane).require(Focuses).is_watched(binding.pane) is False
        except TransportError:
            return False

    def _dialog(self) -> str | None:
        """What tells the member's open dialog from its next. None if there is none."""
        sessions = self._host.sessions
        if sessions.report(self._agent.binding):
            return sessions.dialog(self._agent.binding)
        view = probes.observe(self._db.home, self._agent).facts.view
        return "on the screen" if view and view.state is State.BLOCKED else None

    def _still_shows(self, dialog: str) -> bool:
        """The host does not tell the hook when its dialog has been answered.

        Dialogs that are queued look like one, but the call of one that was answered has a result.
        """
        if self._dialog() != dialog:
            return False
        return not self._host.sessions.has_result(
            self._agent.binding, self._request, self._asked_at
        )

    # What only the tab can show

    def _leave_to_tab(self, is_awaited: Callable[[], bool]) -> None:
        if self._holds_back or not self._is_timed():
            return
        for _ in self._looks(is_awaited):
            if self._is_overdue():
                self._refuse_as_overdue()
                return

    # A request for permission

    def _seek_verdict(self, shown: str, hook: str, is_awaited: Callable[[], bool]) -> None:
        db = self._db
        alert = self._raise(shown, hook)
        try:
            dispatch.revive(db)
            for _ in self._looks(is_awaited):
                # The first verdict to be stored counts, whether it is the person's or this one.
                is_late = self._is_overdue() and alert_table.decide(db, alert.id, _UNANSWERED)
                verdict = alert_table.verdict_on(db, alert.id)
                if verdict and is_awaited():
                    self._hand_over(alert, verdict, is_late=is_late)
                if verdict or not _is_open(db, alert):
                    return
        finally:
            alert_table.clear(db, self._agent.swarm_id, alert.kind, str(alert.id))

    def _raise(self, shown: str, hook: str) -> Alert:
        db = self._db
        name = self._agent.name
        unfinished = task_table.in_swarm(db, self._agent.swarm_id, finished=False)
        task = next((task.id for task in unfinished if task.owner == name), None)
        with db.write():
            alert_id = alert_table.next_id(db)
            held = message_texts.tasks_held_by(name, unfinished)
            text = f"{name} asks to use {shown}\n{_next_step(alert_id)}{held}"
            concern = Concern(AlertKind.APPROVAL, str(alert_id), text, name, task)
            alert = alert_table.raise_once(db, self._agent.swarm_id, concern)
            assert alert  # no other has that cause
            alert_table.add_approval(db, alert.id, hook, self._same, holds_back=self._holds_back)
            if alert.text != text:
                alert_table.set_masked(db, alert.id)
        return alert

    def _hand_over(self, alert: Alert, verdict: Verdict, *, is_late: bool) -> None:
        events = self._host.events
        if is_late:
            self._refuse_as_overdue()
        elif verdict.allowed:
            self._reply(events.grant(self._event))
        else:
            reason = f"The user has denied this. {verdict.reason}".rstrip()
            self._reply(events.refuse(self._event, reason))
        about = {"alert": alert.id, "name": alert.agent, "allowed": verdict.allowed}
        with self._db.write():
            alert_table.set_handed_over(self._db, alert.id)
            event_table.record(
                self._db, self._agent.swarm_id, "verdict", **about, timed_out=is_late
            )

    # The model's own questions

    def _seek_answers(self, hook: str, is_awaited: Callable[[], bool]) -> None:
        """Ask as `swarm ask` does. An answer that this cannot hand over arrives as mail."""
        db, agent = self._db, self._agent
        with ExitStack() as stack:
            stack.callback(dispatch.now, db, [agent.id])
            with db.write():
                waits = _ask(db, agent, self._event.questions)
                asked = [wait.question for wait in waits]
                alerts = [a for a in alert_table.open_in(db, agent.swarm_id) if a.message in asked]
                for wait, alert in zip(waits, alerts, strict=True):
                    stack.enter_context(delivery_table.announce_wait(db.home, wait))
                    stack.callback(
                        alert_table.clear, db, agent.swarm_id, alert.kind, str(wait.question)
                    )
                    alert_table.add_approval(
                        db, alert.id, hook, self._same, holds_back=self._holds_back
                    )
            dispatch.revive(db)
            for _ in self._looks(is_awaited):
                still_open = sum(_is_open(db, alert) for alert in alerts)
                answers = list(filter(None, (delivery_table.answer_to(db, wait) for wait in waits)))
                if len(answers) == len(waits) and is_awaited():
                    self._give_answers(answers)
                    return
                if still_open + len(answers) < len(waits):  # one has been withdrawn
                    return
                if self._is_overdue():
                    self._refuse_as_overdue()
                    return

    def _give_answers(self, ids: Sequence[int]) -> None:
        db, agent = self._db, self._agent
        answers = [mailbox.get(db, agent.swarm_id, each) for each in ids]
        texts = [message_texts.in_full(each) if each.remote else each.body for each in answers]
        self._reply(self._host.events.answer(self._event, texts))
        mailbox.advance(db, agent, answers, Stage.READ)


def pass_on(db: Database, agent: Agent, questions: Sequence[Question]) -> None:
    """Ask the person what a model has asked without waiting. Each answer arrives as mail.

    Nothing tells of an answer in the tab, so this is only for a member that swarm has started.
    """
    if _own_launch(db, agent):
        _ask(db, agent, questions)


def _ask(db: Database, agent: Agent, questions: Sequence[Question]) -> list[Wait]:
    waits = []
    with db.write():
        human = agent_table.human(db, agent.swarm_id)
        for text, options, detail in questions:
            question = mailbox.ask(db, agent, human, f"{text}\n{detail}".strip(), options)
            waits.append(Wait(question, agent.id, human.id))
    return waits


def _own_launch(db: Database, agent: Agent) -> LastLaunch | None:
    """How swarm started the member's program, if it did."""
    last = launch_table.find(db, agent)
    return last if last and last.process and last.process == agent.binding.process else None


def _sameness(db: Database, agent: Agent, request: ToolCall) -> Sameness:
    remarks = _REMARKS if request.tool.lower() == "bash" else ()
    arguments = {name: value for name, value in request.arguments.items() if name not in remarks}
    digest = sha256(json.dumps([request.tool, arguments], sort_keys=True).encode()).hexdigest()
    run = run_table.running_in(db, agent.swarm_id)
    program = f"program {agent.binding.process or agent.binding.session}"
    return Sameness(digest, f"run {run.id}" if run else program)


def request_in(alert: Alert) -> str:
    """An approval's text without its next step. No line of a request begins as that does."""
    return alert.text.partition(f"\n{_next_step(alert.id)}")[0]


def _next_step(alert_id: int) -> str:
    return f"Answer with `swarm approve {alert_id}` or `swarm deny {alert_id} REASON`."


def decide(db: Database, alert: Alert, verdict: Verdict) -> bool:
    """Give the waiting hook its verdict, and return once the host has it.

    Returns False if the request has been answered or withdrawn already.
    """
    clear_abandoned(db, None)
    if alert_table.decide(db, alert.id, verdict):
        for _ in db.changes(_HANDOVER_WAIT):
            if not _is_open(db, alert):
                break
        if alert_table.was_handed_over(db, alert.id):
            return True
        if _is_open(db, alert):
            raise WaitTimeout(
                f"The answer is stored, and {alert.agent} has yet to take it. "
                f"See: swarm read {alert.agent}"
            )
    return False


def clear_abandoned(db: Database, swarm_id: int | None) -> None:
    """End the alerts whose hooks were killed, in one swarm or in all."""
    for approval in _abandoned(db, swarm_id):
        _clear(db, approval)


def without_abandoned(db: Database, swarm_id: int, alerts: Sequence[Alert]) -> list[Alert]:
    """The alerts that `clear_abandoned` would leave, for a caller that changes nothing."""
    over = {approval.alert for approval in _abandoned(db, swarm_id)}
    return [alert for alert in alerts if alert.id not in over]


def _abandoned(db: Database, swarm_id: int | None) -> list[Waiting]:
    waiting = alert_table.waiting_approval(db, swarm_id)
    return [approval for approval in waiting if not processes.may_be_alive(approval.process)]


def withdraw(db: Database, agent: Agent) -> None:
    """End a member's alerts. Their hooks then let go, and leave each request to its dialog."""
    for approval in alert_table.waiting_approval(db, agent.swarm_id):
        if approval.agent == agent.name:
            _clear(db, approval)


def reveal_dialog(db: Database, agent: Agent) -> None:
    """For someone who is on their way to a member: let any dialog open that a hook holds back."""
    for approval in alert_table.waiting_approval(db, agent.swarm_id):
        if approval.agent == agent.name and approval.holds_back:
            _clear(db, approval)


def _clear(db: Database, approval: Waiting) -> None:
    alert_table.clear(db, approval.swarm_id, approval.kind, approval.cause)


def _is_open(db: Database, alert: Alert) -> bool:
    now = alert_table.by_id(db, alert.id)
    return bool(now and not now.cleared_at)


def _in_words(request: ToolCall) -> str:
    """The whole request. Indentation keeps a value's lines from passing for anything else."""
    lines = [f"{one_line(visible(request.tool))}:"]
    for name, value in request.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(
            f"  {one_line(visible(name))}: " + "\n    | ".join(map(visible, text.split("\n")))
        )
    return "\n".join(lines)
