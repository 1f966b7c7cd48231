"""The desktop's own notifications."""

import sys
from html import escape
from shutil import which

from swarm_bus.errors import TransportError
from swarm_bus.system import programs

# The words are the script's arguments, and so never its code.
_APPLESCRIPT = """on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""


def notify(title: str, text: str) -> None:
    """Show a notification, if this machine has the program for it."""
    if sys.platform == "darwin":
        argv = ["osascript", "-e", _APPLESCRIPT, "--", title, text]
    else:  # the text is read as markup, and with backslash escapes
        argv = ["notify-send", "--", title, escape(text, quote=False).replace("\\", "\\\\")]
    if not which(argv[0]):
        return
    done = programs.run(argv)
    if done.returncode:
        raise TransportError(f"{argv[0]}: {done.stderr}")
