"""What the phone should show, and bringing it up to date.

Each pass compares the open alerts with the stored notices, and sends what is missing. A notice is
marked only once the server has it, and a repeat takes the place of the first. So a pass can be
killed or refused at any point, and made again.
"""

import os
import time
from collections.abc import Mapping, Sequence
from hashlib import sha256

from swarm_bus.errors import Conflict
from swarm_bus.members.alerts import title_of
from swarm_bus.model import Alert, AlertKind, Choice, Offer
from swarm_bus.phone import phone_table
from swarm_bus.phone.ntfy import MAX_BUTTONS, Notification, Rejected, Server
from swarm_bus.phone.phone_table import Kind, Notice, Pairing, State
from swarm_bus.store import Database, alert_table, run_table, secrets
from swarm_bus.store.run_table import Place, StoredRun
from swarm_bus.supervisor.answers import Alerts
from swarm_bus.system import log, processes
from swarm_bus.util.secrets import Mask
from swarm_bus.util.text import excerpt, one_line, plural, printable

MAX_BYTES = 3000  # Google's and Apple's push services cut at 4,000, with the title and buttons
CROWD = 5  # more notices than this at once become one
STORM_PERIOD = 60.0  # seconds within which alerts count as at once
SETTLE = 0.5  # how long an alert waits for others that may come with it
SWITCH = "quiet"
SWITCH_DELAY = 1800
SWITCH_RENEWAL = 1200.0  # 72 times a day, of the 250 messages that ntfy.sh allows
SHOW_MORE = "more"
_ASKING = (AlertKind.APPROVAL, AlertKind.QUESTION)
_UNSENT = (State.DUE, State.CALLED, State.SENDING)
_LABEL = 40  # characters
_CUT = "…\n(Cut short. `swarm alerts --all` and `swarm report` have the rest.)"
_NO_ALLOW = "There is no Allow, as {}. Answer at your computer with `swarm approve {}`.\n\n"


def digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


class Unpaired(Conflict):
    """The pairing has ended, or another has taken its place."""


class Outbox:
    def __init__(self, db: Database, alerts: Alerts, server: Server, pairing: Pairing) -> None:
        self._db = db
        self._alerts = alerts
        self._server = server
        self._secrets_file = pairing.secrets_file

    def send(self) -> float:
        """Make one pass. Returns the seconds after which another is due, if nothing changes."""
        self._require_paired()
        alerts = {alert.id: alert for alert in self._alerts.list(every_swarm=True)}
        self._note(alerts)
        waits = [self._send_alerts(alerts), self._send_storm(alerts)]
        self._send_plain(Kind.RECEIPT)
        self._send_plain(Kind.NEWS)
        self._withdraw(alerts)
        return min(*waits, self._tend_switch())

    def _require_paired(self) -> None:
        """A pass may outlast its pairing, whose topic may be that of a lost phone."""
        now = phone_table.pairing(self._db)
        if not now or now.secrets_file != self._secrets_file:
            raise Unpaired("The phone has been unpaired.")

    def _notices(self, kind: Kind, *states: State) -> list[Notice]:
        live = phone_table.live(self._db)
        return [each for each in live if each.kind is kind and (not states or each.state in states)]

    def _move(self, notices: Sequence[Notice], state: State) -> None:
        if notices:
            with self._db.write():
                self._require_paired()
                for notice in notices:
                    phone_table.move(self._db, notice.id, notice.state, state)

    # Alerts

    def _note(self, alerts: Mapping[int, Alert]) -> None:
        """Give each open alert a notice, and hold back those that come as a storm."""
        new = alerts.keys() - {notice.alert for notice in self._notices(Kind.ALERT)}
        if new:
            with self._db.write():
                self._require_paired()
                for alert_id in sorted(new):
                    phone_table.add(self._db, Kind.ALERT, alert=alert_id)
        unseen = self._notices(Kind.ALERT, State.DUE, State.HELD, State.CALLED)
        self._move([each for each in unseen if each.alert not in alerts], State.OVER)
        start = time.time() - STORM_PERIOD
        standing = [each for each in self._notices(Kind.ALERT) if each.alert in alerts]
        recent = [each for each in standing if each.at > start or each.state is State.DUE]
        if len(recent) > CROWD:
            self._move([each for each in recent if each.state is State.DUE], State.HELD)

    def _send_alerts(self, alerts: Mapping[int, Alert]) -> float:
        unsent = [each for each in self._notices(Kind.ALERT, *_UNSENT) if each.alert in alerts]
        left = max((each.at for each in unsent), default=0) + SETTLE - time.time()
        if 0 < left <= SETTLE:
            return left
        for notice in unsent:
            offer = self._alerts.offer(notice.alert or 0)
            if not offer.outcome:
                self._show(notice, *self._word(notice, offer))
        return STORM_PERIOD

    def _word(self, notice: Notice, offer: Offer) -> tuple[Notification, list[tuple[str, ...]]]:
        """An alert's notification, and each button's label, choice and text."""
        alert = offer.alert
        text = printable(offer.request)
        buttons: list[tuple[str, ...]] = []
        if Choice.ALLOW in offer.choices:
            if len(text.encode()) > MAX_BYTES:
                text = _NO_ALLOW.format("the request is too long to show", alert.id) + text
            elif self._hides_a_part(alert):
                text = _NO_ALLOW.format("a secret in the request is masked", alert.id) + text
            else:
                buttons.append(("Allow", Choice.ALLOW, ""))
        if Choice.DENY in offer.choices:
            buttons.append(("Deny", Choice.DENY, ""))
        if Choice.RESTART in offer.choices:
            buttons.append(("Restart", Choice.RESTART, ""))
        if Choice.REPLY in offer.choices:
            text, labels = _question(alert, text)
            buttons += [(label, Choice.REPLY, alert.options[n]) for n, label in enumerate(labels)]
        priority = 4 if alert.kind in _ASKING else 3
        return Notification(_sequence(notice), title_of(alert), text, priority), buttons

    def _hides_a_part(self, alert: Alert) -> bool:
        """Whether the request was masked as it was stored, or has been since."""
        stored = alert_table.by_id(self._db, alert.id)
        is_same = stored and secrets.mask(self._db.home)(stored.text) == stored.text
        return not is_same or alert_table.is_masked(self._db, alert.id)

    def _send_storm(self, alerts: Mapping[int, Alert]) -> float:
        """One notice stands for all that are held. If they grow, it is renewed once a period."""
        db = self._db
        held = self._notices(Kind.ALERT, State.HELD)
        storm = next(reversed(self._notices(Kind.STORM)), None)
        if not held:
            return STORM_PERIOD
        if storm and storm.state is State.SHOWN:
            if held[-1].id < storm.id:
                return STORM_PERIOD
            left = storm.at + STORM_PERIOD - time.time()
            if 0 < left <= STORM_PERIOD:
                return left
        if not storm or storm.state not in _UNSENT:
            with db.write():
                self._move(self._notices(Kind.STORM), State.OVER)
                phone_table.add(db, Kind.STORM)
            [storm] = self._notices(Kind.STORM)
        listed = [alerts[each.alert] for each in held if each.alert and each.alert in alerts]
        mask = secrets.mask(db.home)
        lines = [f"{each.swarm}: {excerpt(mask(each.text), 100)}" for each in listed]
        title = f"swarm: {plural(len(held), 'alert')} for you"
        more = f"Show {min(len(held), CROWD)}", SHOW_MORE, ""
        self._show(storm, Notification(_sequence(storm), title, "\n".join(lines), 4), [more])
        return STORM_PERIOD

    def _show(self, notice: Notice, words: Notification, buttons: list[tuple[str, ...]]) -> None:
        """A button's hash is stored before anyone can press it, and its secret never is."""
        labelled = []
        with self._db.write():
            self._require_paired()
            if not phone_table.move(self._db, notice.id, notice.state, State.SENDING):
                return
            for label, choice, text in buttons:
                secret = os.urandom(16).hex()
                phone_table.add_button(self._db, digest(secret), notice.id, choice, text)
                labelled.append((label, secret))
        self._publish(words._replace(buttons=labelled))
        self._move([notice._replace(state=State.SENDING)], State.SHOWN)

    def _withdraw(self, alerts: Mapping[int, Alert]) -> None:
        """Take back what needs the person no longer. A tap's receipt does that by itself."""
        seen = State.SENDING, State.SHOWN
        spent = [each for each in self._notices(Kind.ALERT, *seen) if each.alert not in alerts]
        if not self._notices(Kind.ALERT, State.HELD):
            spent += self._notices(Kind.STORM)
        for notice in spent:
            self._take_back(_sequence(notice))
            self._move([notice], State.OVER)

    # News and receipts

    def _send_plain(self, kind: Kind) -> None:
        """Many at once are joined, but for a receipt that takes an alert's place."""
        priority = 2 if kind is Kind.RECEIPT else 3
        crowd = [each for each in self._notices(kind) if not each.replaces]
        for group in _in_groups(crowd) if len(crowd) > CROWD else ():
            title = f"swarm: {plural(len(group), 'receipt' if kind is Kind.RECEIPT else 'report')}"
            text = "\n".join(dict.fromkeys(map(_in_brief, group)))
            self._publish(Notification(_sequence(group[0]), title, text, priority))
            self._move(group, State.OVER)
        for each in self._notices(kind):
            self._publish(Notification(_sequence(each), each.title, each.text, priority, each.link))
            self._move([each], State.OVER)

    # The dead man's switch

    def _tend_switch(self) -> float:
        """During a run the server holds a warning back, for as long as this keeps renewing it."""
        db = self._db
        pairing = phone_table.pairing(db)
        set_at = pairing.switch_set_at if pairing else None
        if not any(map(_is_under_way, run_table.running(db))):
            if set_at:
                self._take_back(SWITCH)
                phone_table.set_switch(db, None)
        elif not set_at or not 0 <= time.time() - set_at < SWITCH_RENEWAL:
            phone_table.set_switch(db, set_at or 1)  # from now on the server may have it
            text = (
                f"{os.uname().nodename} has been silent for {SWITCH_DELAY // 60} minutes, in the "
                "middle of a run. It may be asleep, off or offline. Once it is back, any swarm "
                "command makes the run go on."
            )
            title = "swarm: a machine has gone quiet"
            self._publish(Notification(SWITCH, title, text, 4, delay=SWITCH_DELAY))
            phone_table.set_switch(db, time.time())
        return STORM_PERIOD

    # What leaves

    def _publish(self, words: Notification) -> None:
        self._require_paired()
        mask = secrets.mask(self._db.home)
        words = words._replace(title=mask(words.title), text=_fitted(mask, words.text))
        try:
            self._server.publish(words)
        except Rejected as error:  # trying again would hold up all the others for ever
            log.write(self._db.home, f'phone: "{words.title}" was not sent: {error}')

    def _take_back(self, sequence: str) -> None:
        try:
            self._server.withdraw(sequence)
        except Rejected as error:
            log.write(self._db.home, f"phone: a notification was not withdrawn: {error}")


def call_held(db: Database) -> None:
    """Have the next few of a storm's alerts sent by themselves, requests and questions first."""
    asking = {each.id for each in alert_table.open_in(db, None) if each.kind in _ASKING}
    held = [each for each in phone_table.live(db) if each.state is State.HELD]
    for notice in sorted(held, key=lambda each: each.alert not in asking)[:CROWD]:
        phone_table.move(db, notice.id, State.HELD, State.CALLED)


def _question(alert: Alert, asked: str) -> tuple[str, list[str]]:
    """Its text, and its buttons' labels. No button gives an answer that cannot be read whole."""
    labels = list(map(one_line, alert.options))
    if len(labels) > MAX_BUTTONS or any(len(each) > _LABEL for each in labels):
        labels = [f"{number}. {each}" for number, each in enumerate(labels, 1)]
        asked = "\n".join([asked, *labels])
    step = f"at your computer with `swarm reply {alert.message} TEXT`."
    text = f"{asked}\n\nGive {'any other' if labels else 'the'} answer {step}"
    if len(text.encode()) > MAX_BYTES:
        return f"This is too long to show. Answer it {step}\n\n{asked}", []
    return text, [excerpt(each, _LABEL) for each in labels[:MAX_BUTTONS]]


def _is_under_way(run: StoredRun) -> bool:
    """One in the foreground ends with its process, though it may not have said so."""
    return run.request.place is not Place.FOREGROUND or processes.may_be_alive(run.process)


def _sequence(notice: Notice) -> str:
    return "storm" if notice.kind is Kind.STORM else f"n{notice.replaces or notice.id}"


def _in_brief(notice: Notice) -> str:
    return f"{notice.title}: {excerpt(notice.text, 150)} {notice.link or ''}".rstrip()


def _in_groups(notices: Sequence[Notice]) -> list[list[Notice]]:
    """As many in each as fit into one notification. The same words count once."""
    groups: list[list[Notice]] = [[]]
    lines: set[str] = set()
    for notice in notices:
        lines.add(_in_brief(notice))
        if groups[-1] and len("\n".join(lines).encode()) > MAX_BYTES:
            groups.append([])
            lines = {_in_brief(notice)}
        groups[-1].append(notice)
    return groups


def _fitted(mask: Mask, text: str) -> str:
    """Masked before it is cut, so that no part of a secret is left."""
    whole = printable(mask(text)).encode()
    if len(whole) <= MAX_BYTES:
        return whole.decode()
    return whole[: MAX_BYTES - len(_CUT.encode())].decode(errors="ignore") + _CUT
