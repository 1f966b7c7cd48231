"""What users may hand in: names, text, files and durations."""

import re
import time
from typing import NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.util.text import one_line

MAX_BODY_BYTES = 1024 * 1024
MAX_NAME = 64
MAX_KEY = 200
MAX_LABEL = 500
MAX_MEMBERS = 1000  # in a team file
LEASE_MINUTES = 30  # unless its holder says how long
MAX_SECONDS = 100 * 365 * 86400
MAX_FILE_BYTES = 25 * 1024 * 1024
MAX_FILES = 20  # in one message
MAX_PRUNED = 10_000  # steps of tasks, and versions of notes, that a swarm remembers having pruned
MAX_LINKED_BYTES = 2 * MAX_FILE_BYTES  # of one message's files, where they travel in one record
NO_TEXT = "(files only)"
"""The body of a message that has only files."""
VALUE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLACEHOLDER = rf"\$(?P<escape>\$)?\{{(?P<name>{VALUE_NAME})\}}"
"""A `${NAME}` in a team file, or a `$${NAME}`, which stays text."""
_MAX_FILE_NAME = 255
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class FileToAttach(NamedTuple):
    name: str
    content: bytes


def name_key(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return _composed(name.strip().casefold())


def valid_name(name: str) -> str:
    """A member's or swarm's name, in the form in which it is stored."""
    name = _composed(name.strip())
    if not 0 < len(name) <= MAX_NAME:
        raise Invalid(f"A name has 1 to {MAX_NAME} characters; this one has {len(name)}.")
    starts_well = name[0].isalnum() or name[0] == "_"
    if not starts_well or not all(map(is_name_character, name)):
        raise Invalid(
            f"{name!r} is not a valid name. Use letters, digits, '-', '_' and '.', "
            "not starting with '-' or '.'."
        )
    return name


def is_name_character(character: str) -> bool:
    if character.isalnum() or character in "-_.":
        return True
    from unicodedata import category

    # Marks count as letters: many scripts cannot spell a word without them.
    return category(character).startswith("M")


def valid_channel(name: str) -> str:
    """A channel's name, without the `#` that it may be given with."""
    return valid_name(name.strip().removeprefix("#"))


def valid_note_key(key: str) -> str:
    is_plain = all(is_name_character(each) or each in "/:" for each in key)
    if not (0 < len(key) <= MAX_KEY and is_plain) or key.startswith("-"):
        raise Invalid(
            f"{key[:80]!r} is not a valid key. Use 1 to {MAX_KEY} letters, digits and any of "
            "-_./: and do not start with '-'."
        )
    return key


def require_name(name: str, what: str) -> str:
    """For commands that delete. An unset shell variable must not come to mean the default."""
    if not name.strip():
        raise Invalid(f"{what} is empty, so nothing was changed. Check the variable behind it.")
    return name


def valid_body(body: str) -> str:
    if not valid_text(body, "message").strip():
        raise Invalid("The message is empty. Give some text to send.")
    return body


def valid_text(text: str, what: str) -> str:
    """Check a text that may be long, such as a message or a task's body."""
    if len(text) > MAX_BODY_BYTES or len(_utf8(text, what)) > MAX_BODY_BYTES:
        raise oversized(what)
    return text


def oversized(what: str) -> Invalid:
    return Invalid(f"The {what} is over the 1 MiB limit. Save it to a file and send the path.")


def valid_label(text: str, what: str) -> str:
    """Check a short text, such as a status or a title."""
    if len(text) > MAX_LABEL:
        raise Invalid(f"The {what} has {len(text)} characters. Shorten it to {MAX_LABEL}.")
    _utf8(text, what)
    return text


def check_part(limit: int | None, skip: int) -> None:
    """Check which part of a list is asked for."""
    if limit is not None and limit < 1:
        raise Invalid("The limit must be at least 1.")
    if skip < 0:
        raise Invalid("The number to skip must be at least 0.")


def file_label(name: str) -> str:
    """What readers are told that a file is called: its last part, as one printable line."""
    last = one_line(re.split(r"[/\\]", name)[-1])[-_MAX_FILE_NAME:]
    return last if last.strip(".") else "unnamed"


def seconds(duration: str) -> float:
    """The length of a duration such as 90 or 5m."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", duration.strip().lower())
    if found:
        total = float(found[1]) * _UNITS[found[2]]
        if total <= MAX_SECONDS:
            return total
    raise Invalid(f"{duration!r} is not a duration. Write it like 90, 30s, 5m, 2h, 1d or 1w.")


def long_seconds(duration: str) -> float:
    """A duration that may well run to months, which is how many people would mean `6M`."""
    total = seconds(duration)
    if duration.strip().endswith("M"):
        raise Invalid(
            f"{duration!r} could be minutes or months. Write minutes as m, or use d or w."
        )
    return total


def from_now(duration: float) -> float:
    """The time that lies so many seconds ahead."""
    if not abs(duration) <= MAX_SECONDS:
        raise Invalid("That duration is over a hundred years. Give it in seconds.")
    return time.time() + duration


def _utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Invalid(f"The {what} is not valid UTF-8. Convert it and try again.") from None


def _composed(text: str) -> str:
    if text.isascii():
        return text
    from unicodedata import normalize

    return normalize("NFC", text)
