"""`Bus.alerts`: what needs the person, what they can answer, and making an answer count once."""

import builtins
from collections.abc import Sequence

from swarm_bus.delivery import probes, questions
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.mail import messages
from swarm_bus.members import approvals
from swarm_bus.model import Alert, AlertKind
from swarm_bus.model.agent import HUMAN, Agent
from swarm_bus.model.members import Answered, Choice, Offer, choices_for
from swarm_bus.store import (
    agent_table,
    alert_table,
    delivery_table,
    launch_table,
    message_table,
    secrets,
    swarm_table,
)
from swarm_bus.store.alert_table import Verdict
from swarm_bus.store.delivery_table import Wait
from swarm_bus.supervisor import texts
from swarm_bus.util.limits import name_key, valid_label
from swarm_bus.util.secrets import Mask
from swarm_bus.util.text import marked, printable


class Alerts:
    """An alert's id is the same in every swarm."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def list(self, *, every_swarm: bool = False) -> Sequence[Alert]:
        """The open alerts, oldest first."""
        swarm_id = None if every_swarm else self._scope.swarm().id
        approvals.clear_abandoned(self._db, swarm_id)
        return alert_table.open_in(self._db, swarm_id)

    def unread(self, *, up_to: int | None = None) -> dict[str, int]:
        """How many messages wait for the person, by the name of each swarm that has some.

        Counting stops at `up_to`, and then takes the same time however many there are.
        """
        counts = {}
        for swarm in swarm_table.every(self._db):
            human = agent_table.by_name(self._db, swarm.id, HUMAN)
            if human and human.is_human:
                counts[swarm.name] = delivery_table.count_unread(self._db, human, up_to)
        return {swarm: count for swarm, count in counts.items() if count}

    def offers(self, *, every_swarm: bool = False) -> builtins.list[Offer]:
        """Like `list`, with each alert's whole request and the answers that it takes."""
        mask = self._mask()
        return [self._offer(alert, mask) for alert in self.list(every_swarm=every_swarm)]

    def offer(self, alert_id: int) -> Offer:
        """One alert, which may have ended, as `offers` has it."""
        approvals.clear_abandoned(self._db, None)
        return self._offer(self._get(alert_id), self._mask())

    def answer(self, alert_id: int, choice: Choice | str, text: str = "") -> Answered:
        """Give one of the answers that an alert offers. Only the person may.

        `text` is the reply, or the reason for a denial. Only an alert's first answer counts. Any
        other raises `Conflict`, which says what became of the alert.
        """
        if choice not in tuple(Choice):
            raise Invalid(f'"{choice[:80]}" is no answer. Give one of: {", ".join(Choice)}.')
        choice = Choice(choice)
        alert = self._to_answer(alert_id, choice)
        match choice:
            case Choice.ALLOW | Choice.ALWAYS:
                always = choice is Choice.ALWAYS
                self._decide(alert, Verdict(allowed=True, always=always))
                again = ", and may do the same again unasked" if always else ""
                said = f"Approved. {alert.agent} goes ahead{again}."
            case Choice.DENY:
                self._decide(alert, Verdict(False, valid_label(text, "reason")))
                said = f"Denied. {alert.agent} is told so, and carries on without it."
            case Choice.REPLY:
                self._reply(alert, text)
                said = f"Answered {alert.agent}."
            case Choice.RESTART:
                said = self._restart(alert)
        return Answered(self._mask().record(self._get(alert_id)), said)

    def approve(self, alert_id: int, *, always: bool = False) -> Alert:
        """Allow the request that an alert shows. Only the person may.

        `always` allows that member the same request for the rest of the run or, outside a run,
        until its program ends.
        """
        return self.answer(alert_id, Choice.ALWAYS if always else Choice.ALLOW).alert

    def deny(self, alert_id: int, reason: str = "") -> Alert:
        """Refuse the request that an alert shows. The agent is told why, and its turn goes on."""
        return self.answer(alert_id, Choice.DENY, reason).alert

    # Answering

    def _to_answer(self, alert_id: int, choice: Choice) -> Alert:
        sign = self._scope.sign_of_agent()
        if sign:
            raise Conflict(f"Only the user may answer a request, from a shell of theirs: {sign}.")
        alert = self._get(alert_id)
        if alert.machine:
            raise Conflict(f"Alert {alert.id} is from {alert.machine}. Answer it on that machine.")
        if choice not in choices_for(alert):
            kinds = {Choice.REPLY: "question", Choice.RESTART: "report of a dead member"}
            wanted = kinds.get(choice, "request for approval")
            raise Invalid(
                f"Alert {alert.id} ({alert.kind}) is no {wanted}. "
                "`swarm alerts` gives its next step."
            )
        return alert

    def _decide(self, alert: Alert, verdict: Verdict) -> None:
        if not approvals.decide(self._db, alert, verdict):
            raise self._too_late(self._outcome(self._get(alert.id)) or "", alert)

    def _reply(self, alert: Alert, text: str) -> None:
        assert alert.message
        caller = self._scope.caller
        scope = Scope(self._db, Caller(caller.env, caller.pid, HUMAN), alert.swarm)
        self._require_open(alert)  # its question may have been pruned
        messages.reply(
            scope,
            alert.message,
            text,
            quiet=False,
            attach=(),
            require=lambda: self._require_open(alert),
        )

    def _restart(self, alert: Alert) -> str:
        from swarm_bus.launch import spawn

        # `restart` refuses if the member is no longer as it was read here.
        agent = self._subject(alert)
        self._require_open(alert)
        assert agent
        try:
            started = spawn.restart(self._db, agent, own_pane=self._scope.caller.binding().pane)
        except Conflict:
            self._require_open(alert)
            raise
        return spawn.await_outcome(self._db, started).as_restart

    def _require_open(self, alert: Alert) -> None:
        outcome = self._outcome(self._get(alert.id))
        if outcome:
            raise self._too_late(outcome, alert)

    def _too_late(self, outcome: str, alert: Alert) -> Conflict:
        start = f"Alert {alert.id} has been answered or withdrawn already, so this did nothing."
        return Conflict(f"{start} {self._mask()(outcome)}")

    # Looking

    def _offer(self, alert: Alert, mask: Mask) -> Offer:
        outcome = self._outcome(alert)
        choices = () if outcome else choices_for(alert)
        if Choice.RESTART in choices:
            agent = self._subject(alert)
            choices = choices if agent and launch_table.find(self._db, agent) else ()
        request = self._request(alert, mask)
        return Offer(mask.record(alert), request, choices, outcome and mask(outcome))

    def _request(self, alert: Alert, mask: Mask) -> str:
        if alert.kind is AlertKind.APPROVAL and not alert.machine:
            return mask(approvals.request_in(alert))
        swarm_id = swarm_table.get(self._db, alert.swarm).id
        is_question = Choice.REPLY in choices_for(alert)
        question = is_question and message_table.find(self._db, swarm_id, alert.message or 0)
        if not question:
            return mask(alert.text)
        options = questions.with_options("", [*map(mask, alert.options)])
        body = printable(mask(question.body).removesuffix(options))
        return f"{alert.agent} asks: {marked(body, question.remote)}"

    def _outcome(self, alert: Alert) -> str | None:
        """What has become of an alert, unless it still waits. Its row may have yet to clear."""
        choices = choices_for(alert)
        answered = None
        if Choice.ALLOW in choices:
            verdict = alert_table.verdict_on(self._db, alert.id)
            if verdict and (
                not alert.cleared_at or alert_table.was_handed_over(self._db, alert.id)
            ):
                answered = texts.decided(verdict, alert.cleared_at)
        elif Choice.REPLY in choices and alert.cleared_at:
            answered = self._reply_to(alert)
        elif Choice.RESTART in choices:
            answered = self._return_of(alert)
        return answered or (texts.cleared(alert.cleared_at) if alert.cleared_at else None)

    def _reply_to(self, alert: Alert) -> str | None:
        db = self._db
        asker = message_table.sender_id_of(db, alert.message or 0)
        human = agent_table.find(db, alert.swarm, HUMAN)
        if not (alert.message and asker and human):
            return None
        reply_id = delivery_table.answer_to(db, Wait(alert.message, asker, human.id))
        reply = reply_id and message_table.find(db, human.swarm_id, reply_id)
        return texts.replied(self._mask()(reply.body), reply.created_at) if reply else None

    def _return_of(self, alert: Alert) -> str | None:
        agent = self._subject(alert)
        if not agent or agent.left_at:
            return f"{alert.agent} has left the swarm."
        if agent.reserved_at > alert.since.timestamp():
            return texts.started_again(agent.name, agent.reserved_at)
        return None if probes.dead_among(self._db, [agent]) else f"{agent.name} is running again."

    def _subject(self, alert: Alert) -> Agent | None:
        return agent_table.find(self._db, alert.swarm, alert.agent or "")

    def _get(self, alert_id: int) -> Alert:
        alert = alert_table.by_id(self._db, alert_id)
        if not alert:
            raise NotFound(f"There is no alert {alert_id}. `swarm alerts --all` lists them.")
        chosen = self._scope.chosen
        if chosen is not None and name_key(chosen) != name_key(alert.swarm):
            raise NotFound(f'Alert {alert_id} is in swarm "{alert.swarm}", not in "{chosen}".')
        return alert

    def _mask(self) -> Mask:
        return secrets.mask(self._db.home, self._scope.caller.env)
