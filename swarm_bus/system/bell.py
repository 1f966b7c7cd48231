"""A runner's bell: a named pipe that cuts its wait for mail short. Nothing is lost without it."""

import os
import select
from contextlib import suppress


class Bell:
    def __init__(self, start_file: str) -> None:
        path = _path(start_file)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with suppress(FileExistsError):  # from a runner that was killed
            os.mkfifo(path, 0o600)
        self._pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> None:
        if select.select([self._pipe], [], [], seconds)[0]:
            os.read(self._pipe, 4096)


def ring(start_file: str) -> None:
    with suppress(OSError):  # its runner has gone, or has yet to start
        pipe = os.open(_path(start_file), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            os.write(pipe, b"\n")
        finally:
            os.close(pipe)


def _path(start_file: str) -> str:
    """Among the runner's files, with which it is removed."""
    return os.path.join(f"{os.path.splitext(start_file)[0]}.kit", "bell")
