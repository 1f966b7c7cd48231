"""Where the phone plugs in: what is announced and never stored, and the line of `doctor`."""

import os

from swarm_bus import plugins
from swarm_bus.launch import deputy
from swarm_bus.members.alerts import title_of
from swarm_bus.model import Alert, Check, Health
from swarm_bus.phone import phone_table
from swarm_bus.phone.phone_table import Kind
from swarm_bus.store import Database, run_table, secrets, tokens
from swarm_bus.system import background


def announce(db: Database, alert: Alert, run_id: int | None) -> None:
    """The phone's process reads stored alerts for itself. Anything else is stored for it, once."""
    if not alert.id:
        forge = run_table.on_forge(db, run_id or 0)
        item = forge.pr or forge.issue
        text = secrets.mask(db.home)(alert.text)
        origin = f"{alert.swarm} {run_id} {alert.since.timestamp()}"
        link = item.url if item else None
        with db.write():
            phone_table.add(db, Kind.NEWS, title_of(alert), text, link=link, origin=origin)
    background.ensure(db.home, plugins.PHONE_JOB)


def check(db: Database) -> Check:
    """An agent may read this, so it never names the topic."""
    pairing = phone_table.pairing(db)
    if not pairing:
        return Check("phone", Health.OK, "not paired. `swarm phone` sends alerts to your phone.")
    if not os.path.exists(db.home.file(tokens.FOLDER, pairing.secrets_file)):
        fix = "Run `swarm phone --off`, and pair again."
        return Check("phone", Health.FAIL, "The file with its topic is lost.", fix)
    if deputy.variables(db.home, plugins.PHONE_JOB) is None:
        lost = "Nothing is sent, as the file with your variables is lost."
        return Check("phone", Health.FAIL, lost, "Run `swarm phone` again, which keeps the topic.")
    if pairing.trouble:
        fix = "swarm keeps trying, and nothing is lost. `swarm phone` sends a test."
        return Check("phone", Health.WARN, pairing.trouble, fix)
    return Check("phone", Health.OK, f"paired through {pairing.server}")
