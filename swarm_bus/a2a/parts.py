"""Between the parts of an A2A message or artifact, and the text and files that the bus carries."""

import json
import mimetypes
from collections.abc import Iterable
from typing import NamedTuple

from a2a import types
from google.protobuf.json_format import MessageToDict

from swarm_bus.model import Attachment
from swarm_bus.util import limits
from swarm_bus.util.limits import MAX_BODY_BYTES, FileToAttach

_ATTACHED = {"swarm": "attachment"}
"""A part's metadata, by which another swarm knows to leave the body as it was written."""


class Contents(NamedTuple):
    text: str
    files: list[FileToAttach]
    left_out: list[types.Part]
    """The text has a line in the place of each."""


def read(parts: Iterable[types.Part]) -> Contents:
    """Each inline file is an attachment. A text file that fits in the body is there as well."""
    lines = []
    kept: list[FileToAttach] = []
    left_out = []
    room = MAX_BODY_BYTES
    for part in parts:
        is_file = part.HasField("raw")
        is_kept = (
            is_file and len(part.raw) <= limits.MAX_FILE_BYTES and len(kept) < limits.MAX_FILES
        )
        if is_kept:
            kept.append(FileToAttach(part.filename, part.raw))
        text = _file_as_text(part, room) if is_file else _as_text(part)
        if text is None and not is_kept:
            left_out.append(part)
            text = _mention(part)
        if text is not None:
            lines.append(text)
            room -= len(text.encode()) + 1
    return Contents("\n".join(lines), kept, left_out)


def of_message(body: str, attachments: Iterable[Attachment]) -> list[types.Part]:
    return [types.Part(text=body), *map(_of_attachment, attachments)]


def _of_attachment(attachment: Attachment) -> types.Part:
    try:
        with open(attachment.path, "rb") as copy:
            content = copy.read()
    except OSError:
        return types.Part(text=f"(file, no longer stored: {attachment.name})")
    media_type, packing = mimetypes.guess_type(attachment.name)
    if packing or not media_type:
        media_type = "application/octet-stream"
    part = types.Part(raw=content, filename=attachment.name, media_type=media_type)
    part.metadata.update(_ATTACHED)
    return part


def _as_text(part: types.Part) -> str | None:
    match part.WhichOneof("content"):
        case "text":
            return str(part.text)
        case "data":
            return json.dumps(MessageToDict(part.data), ensure_ascii=False)
        case "url":
            return f"(file, not fetched: {part.url})"
    return None


def _file_as_text(part: types.Part, room: int) -> str | None:
    head = f"(file: {part.filename or 'unnamed'})\n"
    is_text = part.media_type.lower().startswith(("text/", "application/json"))
    fits = len(head.encode()) + len(part.raw) <= room
    if not (is_text and fits) or MessageToDict(part.metadata) == _ATTACHED:
        return None
    try:
        return head + str(part.raw.decode())
    except UnicodeDecodeError:
        return None


def _mention(part: types.Part) -> str:
    """The line that stands in for a part that is left out."""
    if part.HasField("raw"):
        name = limits.file_label(part.filename)
        return f"(file, not kept, as it is past swarm's limits: {name}, {len(part.raw)} bytes)"
    return "(a part of an unknown kind, not kept)"
