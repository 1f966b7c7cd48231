"""Alerts reach the person by every way that there is, and no way holds up another."""

import json
import sys

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.members import alerts
from swarm_bus.model import Alert, AlertKind, moment
from swarm_bus.system import config
from tests.support import wait_for
from tests.support.cmux_app import CmuxApp
from tests.support.puppet import Puppet

TEXT = "Bob has died; $(touch ran) <b>\nlast words"
DIED = Alert(4, "default", AlertKind.DIED, "Bob", TEXT, moment(0), None, None, None)


def set_notify(world, *argv):
    world.configure(f"notify = {json.dumps([str(word) for word in argv])}")


def test_notify_gets_the_alert_as_json_and_its_arguments_as_they_are(world, alice):
    kept = world.root / "kept"
    world.script("keep it", f'{{ echo "$1"; cat; }} > {kept}.new; mv {kept}.new {kept}')
    set_notify(world, "~/../bin/keep it", "$HOME; *")
    alerts.announce(world.database(), DIED)
    wait_for(kept.exists)
    argument, document = kept.read_text().splitlines()
    assert argument == "$HOME; *"
    wanted = {"id": 4, "swarm": "default", "kind": "died", "agent": "Bob", "text": TEXT}
    assert json.loads(document).items() >= wanted.items()


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["sleep", "600"], "sleep did not answer within 1 s"),
        (["sh", "-c", "echo no network >&2; exit 6"], "sh exited with status 6: no network"),
        (["no-such-program"], "Cannot run no-such-program"),
    ],
)
def test_a_notify_that_fails_is_logged_and_stops_nothing(
    world, alice, monkeypatch, argv, complaint
):
    monkeypatch.setattr(alerts, "NOTIFY_TIMEOUT", 1)
    set_notify(world, *argv)
    alerts.announce(world.database(), DIED)
    wait_for(lambda: f"announcing alert 4: {complaint}" in world.log(), explain=world.log)
    wait_for(lambda: "Bob has died" in world.desktop.read_text())


@pytest.mark.parametrize("value", ['"curl ntfy.sh"', '["curl", 5]', '["a\\u0000"]', "5"])
def test_a_notify_that_is_no_list_of_words_is_refused(world, value):
    world.configure(f"notify = {value}")
    with pytest.raises(Invalid, match='"notify" must be a list of words'):
        config.load(world.database().home)


def test_tmux_and_the_desktop_both_show_it(world, tmux, puppet):
    shown = tmux.watch_notifications()
    alerts.announce(world.database(), DIED)
    line = "Bob has died; $(touch ran) <b> last words"
    wait_for(lambda: f"swarm default: died: {line}" in shown(), explain=shown)
    if sys.platform == "linux":
        line = line.replace("<b>", "&lt;b&gt;")
    wait_for(lambda: world.desktop.read_text().endswith(f"--\nswarm default: died\n{line}\n"))


def test_the_cmux_app_alone_shows_it_even_once_the_member_has_left(world):
    app = CmuxApp(world)
    Puppet(world, app.open()).join("Bob").run("swarm", "leave")
    alerts.announce(world.database(), DIED)
    wait_for(lambda: app.notifications)
    assert world.desktop.read_text() == ""
