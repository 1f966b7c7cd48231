"""Telling a member why its work was left out, once for each of its commits."""

from swarm_bus.core.text import one_line
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Clash, FailedCheck, Kind, Merged
from swarm_bus.store import agent_table, message_table

_MOST_FILES = 30


def tell(scope: Scope, merged: Merged) -> tuple[str, ...]:
    """Return who has a notice, new or old. One that has left finds it when it is next started."""
    db = scope.db
    swarm_id = scope.swarm().id
    merger = scope.me_if_joined()
    left_out: list[Clash | FailedCheck] = [*merged.conflicts, *merged.failed]
    readers = {}
    with db.write():
        sent = message_table.keyed_notices(db, swarm_id)
        for work in left_out:
            reader = agent_table.by_name(db, swarm_id, work.name)
            if not reader or not reader.binding.is_local:
                continue
            if isinstance(work, Clash):
                key = f"conflict:{reader.id}:{work.commit}"
                text = _of_clash(work, merged.branch)
            else:
                key = f"check:{reader.id}:{work.commit}"
                text = _of_failure(work, merged.branch)
            if merger and merger.id != reader.id:
                text += f" Then tell {merger.name}, who merges."
            if key not in sent:
                mailbox.post(db, None, [reader], text, kind=Kind.NOTICE, key=key)
            readers[work.name] = reader.id
    dispatch.now(db, readers.values())
    return tuple(readers)


def _of_clash(clash: Clash, branch: str) -> str:
    others = " and ".join(clash.against) or "the base"
    files = ", ".join(map(one_line, clash.files[:_MOST_FILES]))
    if len(clash.files) > _MOST_FILES:
        files += f" and {len(clash.files) - _MOST_FILES} more"
    return (
        f"Your work was not merged: it is in conflict with {others} over {files}. "
        f"Run `git merge {branch}`, resolve the conflict, and commit."
    )


def _of_failure(failed: FailedCheck, branch: str) -> str:
    if failed.advice:
        return f"Your work was not merged: {failed.reason}. {failed.advice}"
    also = " It fails without your work too." if failed.base_fails else ""
    output = f" Its output ends:\n\n{failed.output}\n\n" if failed.output else " "
    return (
        f"Your work was not merged: it failed the check. {failed.reason}.{also}{output}"
        f"Run `git merge {branch}` to have what was checked, fix it, and commit."
    )
