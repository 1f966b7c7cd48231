"""Reading the files that a sender names, and the copies that a message has."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid, NotFound, StorageError
from swarm_bus.identity.files import Files
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Attachment, Message
from swarm_bus.store import attachments
from swarm_bus.store.attachments import CopiedFile
from swarm_bus.util import limits
from swarm_bus.util.limits import FileToAttach


def copied(scope: Scope, paths: Sequence[str]) -> AbstractContextManager[list[CopiedFile]]:
    """Copy the files for a message. All are checked before any is read."""
    if len(paths) > limits.MAX_FILES:
        raise Invalid(f"A message takes {limits.MAX_FILES} attachments. Send an archive instead.")
    allowed = Files(scope)
    for path in paths:
        with _opened(allowed, path):
            pass
    return attachments.drafted(scope.db.home, (_read(allowed, path) for path in paths))


def content(scope: Scope, message_id: int, which: str | int | None) -> bytes:
    """The bytes of a message's only attachment, or of the one with this name or number."""
    scope = scope.about_message(message_id)
    attachment = _chosen(mailbox.get(scope.db, scope.swarm().id, message_id), which)
    try:
        with open(attachment.path, "rb") as copy:
            return copy.read()
    except OSError as error:
        raise StorageError(
            f"Cannot read {attachment.path}: {error.strerror}. Ask for the file again."
        ) from error


def _chosen(message: Message, which: str | int | None) -> Attachment:
    attached = message.attachments
    if not attached:
        raise NotFound(f"#{message.id} has no attachment.")
    numbered = {str(number): each for number, each in enumerate(attached, 1)}
    matching = [each for each in attached if which in (None, each.name)]
    if len(matching) == 1:
        return matching[0]
    if str(which) in numbered:
        return numbered[str(which)]
    choices = ", ".join(f"{number} ({each.name})" for number, each in numbered.items())
    raise NotFound(f"Name one of #{message.id}'s attachments, or give its number: {choices}.")


def _read(allowed: Files, path: str) -> FileToAttach:
    with _opened(allowed, path) as source:
        data = source.read(limits.MAX_FILE_BYTES + 1)
    if len(data) > limits.MAX_FILE_BYTES:  # it has grown since it was checked
        raise _oversized(path)
    return FileToAttach(path, data)


@contextmanager
def _opened(allowed: Files, path: str) -> Iterator[BinaryIO]:
    """A plain file within the limit. A pipe or a device might never end."""
    if "\0" in path:
        raise Invalid("A path cannot hold a NUL character. Remove it.")
    source = os.path.expanduser(path)
    try:
        found = os.stat(source)
        if not stat.S_ISREG(found.st_mode):
            raise Invalid(f"{path} is not a plain file. Attach a file, or an archive of a folder.")
        if found.st_size > limits.MAX_FILE_BYTES:
            raise _oversized(path)
        with allowed.open(path) as stream:
            yield stream
    except OSError as error:
        raise Invalid(f"Cannot attach {path}: {error.strerror}.") from error


def _oversized(path: str) -> Invalid:
    return Invalid(f"{path} is over the 25 MiB limit, so nothing was sent. Send its path instead.")
