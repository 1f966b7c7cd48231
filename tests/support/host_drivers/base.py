"""What a test has to know of a real host, to use it as a person would."""

import os
import shlex
import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from tests.support import CACHE, need
from tests.support.model import MockModel


class Launch(NamedTuple):
    """A way in which people start a host."""

    args: tuple[str, ...] = ()
    in_pane: bool = True
    """False puts it in a terminal that swarm cannot see."""


class Driver(ABC):
    """Making one puts the program on a world's PATH, with a dummy key and a scripted model."""

    name: str
    model_class = MockModel
    is_slow = True
    """It takes seconds of processor time to start."""
    flags = ""
    """Given at every start."""
    launches: dict[str, Launch]
    """Those that reach it by different routes. Events and replies are tested in each."""
    pane_args = ()
    """With these, swarm knows it by its pane."""
    edit_args = ()
    """With these, it edits the project's files unasked."""
    edit_tool = "Write"
    shell_tool = "Bash"
    """These two are for `allowed_tools`."""
    skill_prefix: str
    ready_text: str
    """Shows once it takes a prompt."""
    dialog_text: str
    """Shows while it asks for a permission."""
    tells_reset = True
    """It says when a usage limit ends."""
    exit_command = "/exit"
    compacted_text = "ompacted"
    after_command = " "
    """What follows a command such as /clear, for Enter to run it."""
    needs_install = False
    """Only what `swarm install` adds tells swarm of its session, or can wake it."""
    suspend_keys = "\x1a"
    passing_outage = "rate"
    """A kind of failure that ends its turn, and may pass."""
    takes_back_turns = False
    """A turn that is cut short is no longer in its conversation."""
    enter_delay = 0
    """Until this long after a paste, it takes Enter for a line break."""

    def __init__(self, world):
        self.world = world
        self.model = self.model_class()
        world.cleanup.callback(self.model.close)
        program = shlex.quote(need(self.name, str(CACHE / "node_modules" / ".bin")))
        world.script(self.name, f'exec {program} {self.flags} "$@"')
        world.env |= self.configure()
        os.environ.update(world.env)

    @abstractmethod
    def configure(self):
        """Write the settings that skip its first-run dialogs, and return its variables."""

    @abstractmethod
    def allow_swarm(self):
        """Let it run swarm unasked, with no hooks or skills."""

    @abstractmethod
    def allow_autonomy(self):
        """Clear whatever stands in the way of `spawn --autonomous`."""

    def interrupt(self, pane):
        """End its turn, as the user would."""
        pane.type("\x1b")

    def is_drawn(self, screen, width):
        """Whether it has drawn itself for a pane of this width."""
        return f"\n{'─' * width}\n" in screen

    def forget_conversations(self):
        for transcript in self.folder.rglob("*-*.jsonl"):
            transcript.unlink()

    def subscribe(self):
        """Have it act as it does with a subscription, whose limits have a time of reset."""
        return

    def submit_draft(self, agent):
        time.sleep(self.enter_delay)
        agent.pane.type(agent.submit_key)

    @abstractmethod
    def review_hooks(self, agent):
        """Answer, as the user would, any question that it asks about new hooks."""

    @abstractmethod
    def call_to_write(self, name):
        """What the model puts in `TOOL{{…}}` to make a file in the project."""

    def directive_to_read(self, name):
        """How the model reads a file of the project's, even if it is read-only."""
        return {"RUN": f"cat {name}"}

    @abstractmethod
    def call_to_delegate(self, prompt):
        """What the model puts in `TOOL{{…}}` to start a subagent."""

    @abstractmethod
    def box(self, screen):
        """The rows of the input box, if it shows."""

    @abstractmethod
    def has_finished(self, screen):
        """Whether it has had a turn, and is in none now."""


def between_last_rules(screen):
    """The rows from the last rule but one to the last."""
    rows = screen.split("\n")
    rules = [index for index, row in enumerate(rows) if row.startswith("───")]
    return rows[rules[-2] : rules[-1] + 1] if len(rules) > 1 else []
