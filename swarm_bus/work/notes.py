"""`Bus.notes`: what a team has agreed on, by key."""

from collections.abc import Sequence

from swarm_bus import plugins
from swarm_bus.errors import Conflict, Invalid, NotFound, suggest
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Note
from swarm_bus.store import note_table
from swarm_bus.util.limits import valid_note_key, valid_text


class Notes:
    """With `if_version`, a change raises `Conflict` unless the note is at that version.

    A note that does not exist is at version 0.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    @plugins.retried
    def set(self, key: str, text: str, *, if_version: int | None = None) -> Note:
        """Write a note's next version. Nobody is told."""
        valid_note_key(key)
        if not valid_text(text, "note").strip():
            raise Invalid("The note is empty. Give some text, or use `swarm note delete`.")
        me = self._scope.me_or_human()
        with plugins.decider(self._db, me.swarm_id).change():
            _require_version(key, note_table.find(self._db, me.swarm_id, key), if_version)
            return note_table.write(self._db, me, key, text)

    def get(self, key: str) -> Note:
        note = note_table.find(self._db, self._scope.swarm().id, valid_note_key(key))
        if note:
            return note
        [last] = self.history(key, limit=1)
        raise NotFound(
            f'There is no note "{key}" now: {last.by} has deleted it. '
            f"`swarm note history {key}` has its earlier texts."
        )

    def history(self, key: str, *, limit: int | None = None) -> Sequence[Note]:
        """A note's versions, the newest first. One that has deleted the note has no text."""
        valid_note_key(key)
        if limit is not None and limit < 1:
            raise Invalid("Make the limit 1 or more.")
        swarm = self._scope.swarm()
        versions = note_table.history(self._db, swarm.id, key, limit)
        if versions:
            return versions
        near = suggest(key, [each.key for each in self.list()])
        raise NotFound(
            f'There is no note "{key}" in swarm "{swarm.name}".{near} `swarm note list` has them.'
        )

    @plugins.retried
    def delete(self, key: str, *, if_version: int | None = None) -> Note:
        """Delete a note, and return it as it was. It stays in `history`."""
        self._scope.refuse_empty_names()
        me = self._scope.me_or_human()
        with plugins.decider(self._db, me.swarm_id).change():
            note = self.get(key)
            _require_version(key, note, if_version)
            note_table.write(self._db, me, key, None)
        return note

    def list(self) -> list[Note]:
        """The swarm's notes by key, without their texts."""
        return note_table.every(self._db, self._scope.swarm().id)


def _require_version(key: str, note: Note | None, expected: int | None) -> None:
    if expected is None or expected == (note.version if note else 0):
        return
    if not note:
        raise Conflict(f'There is no note "{key}" now. To make it anew, give version 0.')
    raise Conflict(
        f'Note "{note.key}" is at version {note.version}, by {note.by}, and not {expected}. '
        f"Nothing was changed. Run `swarm note get {note.key}`, and build on that."
    )
