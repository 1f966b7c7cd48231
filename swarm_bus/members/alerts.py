"""What waits for the person, and answering the requests among it."""

from collections.abc import Sequence

from swarm_bus.core.agent import HUMAN
from swarm_bus.core.limits import name_key, valid_label
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.members import approvals
from swarm_bus.model import Alert, AlertKind
from swarm_bus.store import agent_table, alert_table, swarm_table
from swarm_bus.store.approval_table import Verdict


class Alerts:
    """`Bus.alerts`. An alert's id is the same in every swarm."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def list(self, *, every_swarm: bool = False) -> Sequence[Alert]:
        """The open alerts, oldest first."""
        swarm_id = None if every_swarm else self._scope.swarm().id
        approvals.clear_abandoned(self._db, swarm_id)
        return alert_table.open_in(self._db, swarm_id)

    def unread(self) -> dict[str, int]:
        """How many messages wait for the person, by the name of each swarm that has some."""
        counts = {}
        for swarm in swarm_table.every(self._db):
            human = agent_table.by_name(self._db, swarm.id, HUMAN)
            count = mailbox.count(self._db, human) if human and human.is_human else 0
            if count:
                counts[swarm.name] = count
        return counts

    def approve(self, alert_id: int) -> Alert:
        """Allow, this once, the request that an alert shows. Only the person may."""
        return self._decide(alert_id, Verdict(allowed=True))

    def deny(self, alert_id: int, reason: str = "") -> Alert:
        """Refuse the request that an alert shows. The agent is told why, and its turn goes on."""
        return self._decide(alert_id, Verdict(False, valid_label(reason, "reason")))

    def _decide(self, alert_id: int, verdict: Verdict) -> Alert:
        sign = self._scope.sign_of_agent()
        if sign:
            raise Conflict(f"Only the user may answer a request, from a shell of theirs: {sign}.")
        alert = self._get(alert_id)
        if alert.machine:
            raise Conflict(f"Alert {alert.id} is from {alert.machine}. Answer it on that machine.")
        if alert.kind is not AlertKind.APPROVAL:
            raise Invalid(
                f"Alert {alert.id} ({alert.kind}) is no request for approval. "
                "`swarm alerts` gives its next step."
            )
        approvals.decide(self._db, alert, verdict)
        return self._get(alert_id)

    def _get(self, alert_id: int) -> Alert:
        alert = alert_table.by_id(self._db, alert_id)
        if not alert:
            raise NotFound(f"There is no alert {alert_id}. `swarm alerts --all` lists them.")
        chosen = self._scope.chosen
        if chosen is not None and name_key(chosen) != name_key(alert.swarm):
            raise NotFound(f'Alert {alert_id} is in swarm "{alert.swarm}", not in "{chosen}".')
        return alert
