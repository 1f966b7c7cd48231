"""Running a shell command line of the user's, so that nothing of it outlives its caller."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Self

from swarm_bus.util.text import printable

# The input is a pipe from the caller, and so ends even if that is killed. A guard waits for this.
_GUARDED = """
exec 3<&0 </dev/null
( (trap '' TERM; read -r _ <&3; kill -KILL 0) & )
exec /bin/sh -c "$1" 3<&-
"""
_GRACE = 3.0
_END_BYTES = 4000
_END_LINES = 40
Pulse = Callable[[], None]
"""Called over and over while scripts run. It pauses for a moment, and may raise to end them."""


def pause() -> None:
    """The pulse of a caller that has nothing else to do."""
    time.sleep(0.02)


class Script:
    """A command line that runs during a `with` block, with no input and no terminal."""

    def __init__(self, line: str, folder: str, env: Mapping[str, str], timeout: float) -> None:
        self._timeout = timeout
        self._began = time.monotonic()
        self._output = TemporaryFile()  # noqa: SIM115
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDED, "sh", line],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            cwd=folder,
            env=env,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._output, self._shell:
            self._signal(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._shell.wait(_GRACE)
            self._signal(signal.SIGKILL)

    @property
    def seconds(self) -> float:
        """How long ago it began."""
        return time.monotonic() - self._began

    def is_over(self) -> bool:
        """Whether it has ended, or has used up its time."""
        return self._shell.poll() is not None or self.seconds >= self._timeout

    def wait(self, pulse: Pulse = pause) -> None:
        """Return once it is over."""
        while not self.is_over():
            pulse()

    def failure(self) -> str | None:
        """Once it is over, what went wrong, as in "exited with status 2". None if it succeeded."""
        status = self._shell.poll()
        if status is None:
            return f"did not end within {self._timeout:g} s"
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}" if status else None

    def last_output(self) -> str:
        """The end of what it has written so far, safe to print."""
        size = os.fstat(self._output.fileno()).st_size
        end = os.pread(self._output.fileno(), _END_BYTES, max(0, size - _END_BYTES))
        lines = end.decode(errors="replace").rstrip().splitlines()
        if size > _END_BYTES and len(lines) > 1:
            del lines[0]  # it has lost its start
        return printable("\n".join(lines[-_END_LINES:]))

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of zombies
            os.killpg(self._shell.pid, number)
