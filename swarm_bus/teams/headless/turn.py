"""One process of an agent's program: a prompt goes in, and lines come out."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from tempfile import TemporaryFile
from typing import NamedTuple

from swarm_bus.system import pipes

_POLL = 0.05
_COMPLAINT_BYTES = 1000


class Exit(NamedTuple):
    status: int
    complaint: str
    """The end of its stderr, or what comes before a help text there."""


def take(
    argv: Sequence[str],
    env: Mapping[str, str],
    prompt: str,
    hear: Callable[[str], None],
    meanwhile: Callable[[], None] = lambda: None,
) -> Exit:
    """Run it to its end. If this is cut short, ending the program is left to the caller."""
    with TemporaryFile() as stdin, TemporaryFile() as stderr:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        agent = subprocess.Popen(
            argv, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=env, bufsize=0
        )
        assert agent.stdout
        with agent.stdout:
            output = pipes.Lines(agent.stdout)
            while not output.has_ended and agent.poll() is None:
                pipes.await_any([output], _POLL)
                for line in output.take():
                    hear(line.decode(errors="replace"))
                meanwhile()
            status = agent.wait()
            for line in output.rest():
                hear(line.decode(errors="replace"))
        size = os.fstat(stderr.fileno()).st_size
        end = os.pread(stderr.fileno(), _COMPLAINT_BYTES, max(0, size - _COMPLAINT_BYTES))
        start, usage, _ = os.pread(stderr.fileno(), _COMPLAINT_BYTES, 0).partition(b"\nUsage: ")
        return Exit(status, (start if usage else end).decode(errors="replace").strip())
