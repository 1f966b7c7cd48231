"""The one rule that judges every change to tasks, notes and votes.

In a linked swarm every machine runs it on the same changes in the same order, and has to come to
the same rows. So it reads only those rows, the `Team` and the change: never the clock, a probe, or
what a row's id or place happens to be here. Notices alone may differ, and one machine makes them.
"""

from swarm_bus.errors import Invalid
from swarm_bus.model import changes
from swarm_bus.model.agent import Limits
from swarm_bus.model.changes import Change, Verdict
from swarm_bus.store import Database, note_table, task_table
from swarm_bus.work.team import Team


def apply(team: Team, change: Change) -> Verdict:
    """Change the rows, or raise the refusal, upon which the caller undoes what was written.

    The caller holds the write lock, and the change has passed `changes.check`.
    """
    what = change.what
    match what:
        case Limits():
            team.set_limits(what)
            return Verdict()
        case changes.Prune():
            return Verdict(task_table.delete_spent(team.db, team.swarm_id, what.before, what.tasks))
        case changes.PruneNotes(before):
            spent = note_table.spent_ids(team.db, team.swarm_id, before)
            return Verdict(note_table.delete_spent(team.db, team.swarm_id, before, spent))
        case changes.Write():
            from swarm_bus.work import notes

            return notes.write(team, _actor(team, change), change.at, what)
        case changes.OpenVote():
            from swarm_bus.work import votes

            return votes.add(team, _actor(team, change), change, what)
        case changes.Cast():
            from swarm_bus.work import votes

            return votes.add_ballot(team, _actor(team, change), change.at, what)
        case changes.CloseVote():
            from swarm_bus.work import votes

            return votes.count(team, change.at, what)
    from swarm_bus.work import task_rule

    if isinstance(what, changes.Abandon):
        owner = team.local(what.owner)
        return task_rule.apply(team, owner if team.speaks_for(owner) else None, change)
    if isinstance(what, changes.Give):
        return task_rule.apply(team, None, change)
    return task_rule.apply(team, _actor(team, change), change)


def apply_here(db: Database, swarm_id: int, change: Change) -> Verdict:
    """In a swarm that is not linked."""
    return apply(Team(db, swarm_id), change)


def _actor(team: Team, change: Change) -> str:
    if not change.by:
        raise Invalid("That change needs a member to make it.")
    name = team.local(change.by)
    team.require_actor(name)
    return name
