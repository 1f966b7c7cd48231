"""Using a terminal as its program would. Nothing that is written here is input."""

import os

# A program that is killed leaves the terminal as it had set it.
PLAIN_INPUT = (
    "\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l"  # no mouse reports
    "\x1b[?1004l\x1b[?2004l\x1b[?2031l"  # none of focus, pastes or colours
    "\x1b[<99u\x1b[>4m"  # plain keys
    "\x1b[?2026l\x1b[m\x1b[?25h"  # and output that shows
)
MAIN_SCREEN = "\x1b[?1049l"
BLANK_SCREEN = "\x1b[r\x1b[H\x1b[2J\x1b]2;\x07"  # with no title


def write(path: str, text: str) -> None:
    """Print on a terminal, without waiting for one that is held up."""
    terminal = os.open(path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        os.write(terminal, text.encode())
    finally:
        os.close(terminal)


def is_raw(path: str) -> bool:
    """Whether a terminal's program takes each key as it comes, and not whole lines."""
    import termios

    terminal = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        _, _, _, local_modes, *_ = termios.tcgetattr(terminal)
    except termios.error as error:
        raise OSError(*error.args) from error
    finally:
        os.close(terminal)
    return not local_modes & termios.ICANON
