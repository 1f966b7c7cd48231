"""What a tap does. Each is heard once, has one receipt, and answers at most one alert.

The first tap on a notification spends all of its buttons, in the transaction that records the tap.
Carrying it out may take a while, and comes afterwards.
"""

from swarm_bus.errors import SwarmError
from swarm_bus.phone import outbox, phone_table
from swarm_bus.phone.ntfy import Tap
from swarm_bus.phone.phone_table import Button, Kind, State
from swarm_bus.store import Database
from swarm_bus.supervisor.answers import Alerts

PROBE = "pairing"
"""What `swarm phone` posts, to see that a button could."""
_NOTHING = "swarm: that tap did nothing"


def hear(db: Database, alerts: Alerts, tap: Tap) -> bool:
    """Record a tap, and return whether it is now to be carried out."""
    digest = outbox.digest(tap.body)
    with db.write():
        if not phone_table.add_tap(db, tap.id, tap.at) or tap.body == PROBE:
            return False
        button = phone_table.button(db, digest)
        if not button or button.notice.state not in (State.SENDING, State.SHOWN):
            phone_table.add(db, Kind.RECEIPT, _NOTHING, _why_not(alerts, button))
            return False
        phone_table.move(db, button.notice.id, button.notice.state, State.TAPPED)
        if button.choice == outbox.SHOW_MORE:  # the alerts themselves are its receipt
            outbox.call_held(db)
            return False
        phone_table.set_pending(db, tap.id, digest)
    return True


def carry_out(db: Database, alerts: Alerts, tap_id: str, digest: str) -> None:
    """This is done again if its process is killed. An alert takes only one answer even so."""
    button = phone_table.button(db, digest)
    if not button or not button.notice.alert:  # the phone has been unpaired
        return
    notice = button.notice
    try:
        answered = alerts.answer(button.notice.alert, button.choice, button.text)
        title, text = f"swarm {answered.alert.swarm}: answered", answered.text
    except SwarmError as error:
        title, text = f"swarm: alert {notice.alert}", str(error)
    with db.write():
        phone_table.set_pending(db, tap_id, None)
        # If the alert is still open, it gets a new notice with new buttons.
        if phone_table.move(db, notice.id, State.TAPPED, State.OVER):
            phone_table.add(db, Kind.RECEIPT, title, text, replaces=notice.id)


def _why_not(alerts: Alerts, button: Button | None) -> str:
    if not button:
        return "That button is not one of this pairing's, or is over a week old."
    alert_id = button.notice.alert
    if not alert_id:
        return "That list of alerts is out of date."
    try:
        outcome = alerts.offer(alert_id).outcome
    except SwarmError as error:
        return str(error)
    if outcome:
        return f"Alert {alert_id} has ended already. {outcome}"
    return f"A button of that notification has been pressed already, for alert {alert_id}."
