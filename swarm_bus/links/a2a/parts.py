"""The parts of an A2A message or artifact, as the text that the bus carries."""

import json
from collections.abc import Iterable

from a2a import types
from google.protobuf.json_format import MessageToDict


def text_of(parts: Iterable[types.Part]) -> str:
    """Parts as one text. A part that has no form as text is named in its place."""
    lines = []
    for part in parts:
        text = _as_text(part)
        lines.append(_mention(part) if text is None else text)
    return "\n".join(lines)


def is_carried(part: types.Part) -> bool:
    """Whether the part has a form as text."""
    return _as_text(part) is not None


def _as_text(part: types.Part) -> str | None:
    match part.WhichOneof("content"):
        case "text":
            return str(part.text)
        case "data":
            return json.dumps(MessageToDict(part.data), ensure_ascii=False)
        case "url":
            return f"(file, not fetched: {part.url})"
        case "raw" if part.media_type.lower().startswith(("text/", "application/json")):
            try:
                return f"(file: {part.filename or 'unnamed'})\n{part.raw.decode()}"
            except UnicodeDecodeError:
                return None
    return None


def _mention(part: types.Part) -> str:
    """The line that stands in for a part that is left out."""
    if part.HasField("raw"):
        name = part.filename or "unnamed"
        return f"(file, not kept, as swarm carries only text: {name}, {len(part.raw)} bytes)"
    return "(a part of an unknown kind, not kept)"
