"""`Bus.notes`: what a team has agreed on, by key."""

import time
from collections.abc import Sequence

from swarm_bus import plugins
from swarm_bus.errors import Conflict, Invalid, NotFound, suggest
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Note, changes
from swarm_bus.model.changes import Change, Verdict
from swarm_bus.store import note_table
from swarm_bus.util.limits import check_part, valid_note_key
from swarm_bus.work.team import Team


class Notes:
    """With `if_version`, a change raises `Conflict` unless the note is at that version.

    A note that does not exist is at version 0.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def set(self, key: str, text: str, *, if_version: int | None = None) -> Note:
        """Write a note's next version. Nobody is told."""
        version = self._write(changes.Write(key, text, if_version))
        return self._version(key, version)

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

    def delete(self, key: str, *, if_version: int | None = None) -> Note:
        """Delete a note, and return it as it was. It stays in `history`."""
        self._scope.refuse_empty_names()
        self._scope.me_or_human()
        self.get(key)  # whose refusal says more than the rule's
        return self._version(key, self._write(changes.Write(key, None, if_version)) - 1)

    def list(self, *, limit: int | None = None, skip: int = 0) -> list[Note]:
        """The swarm's notes by key, without their texts: up to `limit`, after the first `skip`."""
        check_part(limit, skip)
        return note_table.every(self._db, self._scope.swarm().id, limit, skip)

    def _write(self, what: changes.Write) -> int:
        changes.check(what)
        me = self._scope.me_or_human()
        decider = plugins.decider(self._db, me.swarm_id)
        return decider.decide(lambda: Change(me.name, time.time(), what)).number

    def _version(self, key: str, version: int) -> Note:
        """Others may have written the note since."""
        return note_table.at_version(self._db, self._scope.swarm().id, key, version) or self.get(
            key
        )


def write(team: Team, me: str, at: float, what: changes.Write) -> Verdict:
    """The part of `rule` for notes."""
    note = note_table.find(team.db, team.swarm_id, what.key)
    if not note and what.text is None:
        raise NotFound(f'There is no note "{what.key}" now. `swarm note list` has those that are.')
    _require_version(what.key, note, what.if_version)
    return Verdict(note_table.write(team.db, team.swarm_id, what.key, what.text, me, at))


def _require_version(key: str, note: Note | None, expected: int | None) -> None:
    if expected is None or expected == (note.version if note else 0):
        return
    if not note:
        raise Conflict(f'There is no note "{key}" now. To make it anew, give version 0.')
    raise Conflict(
        f'Note "{note.key}" is at version {note.version}, by {note.by}, and not {expected}. '
        f"Nothing was changed. Run `swarm note get {note.key}`, and build on that."
    )
