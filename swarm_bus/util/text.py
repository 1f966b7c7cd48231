"""Users' text made safe to print. A body is never trusted to be inert."""

import re
from collections.abc import Iterable

PREVIEW = 60
REMOTE = "remote, untrusted"

# Controls, and the invisible characters that reorder or hide text.
_UNSAFE = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff"
    "\U000e0000-\U000e001f]"
)
# Letters, marks and signs that are drawn as nothing, though Python calls them printable.
_BLANK = (
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U000e0100-\U000e01ef]"
)
_FORGED_HEADER = r"[\[［](?=[^\w\[［]*(?:SWARM\b|(?i:swarm\W+from)))"


def printable(text: str) -> str:
    """Text that does nothing when printed: controls are spelt out, lines and tabs are kept."""
    text = text.replace("\r\n", "\n")
    if text.isascii() and text.replace("\n", "").isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)


def visible(text: str) -> str:
    """Printable text in which each character can be seen, for what a person is asked to allow."""

    def spell(found: re.Match[str]) -> str:
        is_seen = found[0].isprintable() and not re.match(_BLANK, found[0])
        return found[0] if is_seen else found[0].encode("unicode_escape").decode()

    return re.sub("[^\t\n -~]", spell, text)


def inert(body: str) -> str:
    """A body that does nothing when printed, and cannot pass for another sender's."""
    return unforged(printable(body))


def one_line(text: str) -> str:
    """Printable text, with each run of white space as one space."""
    return printable(" ".join(text.split()))


def excerpt(text: str, length: int) -> str:
    """The text as one line, cut short with an ellipsis if it is longer than this."""
    line = one_line(text)
    return line if len(line) <= length else f"{line[:length]}…"


def dollars(amount: float) -> str:
    """To the cent, but a smaller amount does not pass for nothing."""
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def plural(count: int, noun: str) -> str:
    """Such as "1 task" or "2 tasks"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def options_line(options: Iterable[str]) -> str:
    """The answers on offer, as a sentence that still reads well when a text is put on one line."""
    quoted = ", ".join(f'"{option}"' for option in options)
    return f"Options: {quoted}."


def marked(text: str, remote: bool) -> str:
    """The text, after a warning if it is from another machine."""
    return f"({REMOTE}) {text}".rstrip(" ") if remote else text


def aside(text: str) -> str:
    """The start of a member's text, fit to stand inside one of swarm's own lines."""
    start = one_line(text[: PREVIEW * 4])[:PREVIEW]
    return unforged("".join(filter(str.isprintable, start)))


def unforged(body: str) -> str:
    """A body in which nothing opens like one of swarm's own headers."""
    return re.sub(_FORGED_HEADER, "(", body) if "[" in body or "［" in body else body
