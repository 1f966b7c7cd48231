"""The real hosts in panes, with a dummy key and a scripted model on loopback."""

import re

from swarm_bus.hosts import HOSTS
from tests.support import wait_for
from tests.support.host_drivers import HOST_DRIVERS


class Hosts:
    """Every program, set up in a world. Make this before any terminal, which inherits its env."""

    def __init__(self, world):
        self.world = world
        # Whatever else they might fetch goes to a closed port on this machine.
        world.env |= {"HTTPS_PROXY": "http://127.0.0.1:9", "NO_PROXY": "127.0.0.1,localhost"}
        self.drivers = {kind: driver(world) for kind, driver in HOST_DRIVERS.items()}
        self.models = {kind: driver.model for kind, driver in self.drivers.items()}

    def claude_settings(self, settings):
        self.drivers["claude"].write_settings(settings)

    def allow_swarm(self):
        """Let them all run swarm unasked, with no hooks or skills."""
        for driver in self.drivers.values():
            driver.allow_swarm()

    def start(self, kind, pane, *args, env=()):
        pane.run("env", *env, kind, *args)
        agent = self.running_in(kind, pane)
        agent.review_hooks()
        agent.await_box()
        return agent

    def running_in(self, kind, pane):
        """An agent that something else has started."""
        return RealAgent(self.drivers[kind], pane)


class RealAgent:
    def __init__(self, driver, pane):
        self.driver = driver
        self.kind = driver.name
        self.model = driver.model
        self.pane = pane
        self.submit_key = "\r"

    def review_hooks(self):
        self.driver.review_hooks(self)

    def await_box(self):
        self.pane.shows(self.driver.ready_text, 60)

    def join(self, name):
        said = self.run(f"swarm join {name}")
        assert f'as "{name}"' in said, said
        return self

    def draft(self, text):
        after = self.driver.after_command if re.fullmatch(r"/\w+", text) else " "
        for piece in HOSTS[self.kind].screens.pieces(f"{text}{after}"):
            self.pane.type(f"\x1b[200~{piece}\x1b[201~")
            tail = "".join(piece.split())[-12:]
            self.until(lambda tail=tail: tail in self.box())

    def box(self):
        """The input box as it shows, without any white space."""
        return "".join("".join(self.driver.box(self.pane.screen())).split())

    def submit(self, text):
        self.draft(text)
        self.driver.submit_draft(self)

    def say(self, text):
        """Submit a prompt, and wait until the model has it."""
        before = self.heard().count(text)
        self.submit(text)
        self.until(lambda: self.heard().count(text) > before)

    def run(self, command, directive="RUN"):
        """Have the model call a tool, and return the result once the turn is over."""
        before = len(self.results())
        self.submit(f"{directive}{{{{{command}}}}}")
        self.until(lambda: len(self.results()) > before)
        self.await_rest()
        return self.results()[before]

    def await_rest(self):
        self.until(lambda: self.driver.has_finished(self.pane.screen()))

    def await_forgetting(self, command):
        """Wait until a /compact or a /clear has been carried out."""
        if command == "/compact":
            self.until(lambda: re.search(self.driver.compacted_text, self.pane.screen()))
        else:
            self.until(lambda: not re.search(r"ack \d", self.pane.screen()))
        self.await_box()

    def results(self):
        return [text for turn in self.model.turns() for role, text in turn.fresh if role == "tool"]

    def heard(self):
        """Everything that was new to the model, over all its requests."""
        return "\n".join(text for turn in self.model.turns() for _, text in turn.fresh)

    def hears(self, text, timeout=45):
        self.until(lambda: text in self.heard(), timeout)

    def hears_once(self, observer, body):
        """Wait until Bob, who this is, has had the mail and rests; no route may repeat it."""

        def has_settled():
            bob = observer.member("Bob")
            return bob.state == "idle" and not bob.unread

        self.hears(body)
        self.until(has_settled)
        assert "No new messages" in self.run("swarm inbox")
        assert self.heard().count(body) == 1

    def await_state(self, observer, state):
        """Wait until another member sees Bob, who this is, in that state."""
        self.until(lambda: observer.member("Bob").state == state)

    def hold_a_turn(self, observer):
        self.say("HOLD{{}}")
        self.await_state(observer, "busy")  # the model can have the prompt before the host shows it

    def until(self, check, timeout=45):
        return wait_for(check, timeout, self.pane.screen)
