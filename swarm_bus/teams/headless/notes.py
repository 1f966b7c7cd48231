"""What a runner tells its crew as it goes, a line of JSON each. Nothing depends on these."""

import json
from typing import NamedTuple


class Note(NamedTuple):
    news: str | None = None
    """For the person."""
    line: str | None = None
    """Of the agent's own output."""


def tell(note: Note) -> None:
    print(json.dumps(note), flush=True)


def read(line: bytes) -> Note:
    """Whatever is no note, such as an error's trace, is news too."""
    try:
        return Note(*json.loads(line))
    except (ValueError, TypeError):
        return Note(line.decode(errors="replace"))
