"""The next version of the tasks, notes and votes.

A task or a vote that was here before the link keeps its id, unless the log has another with that
id. It then gets a new one, and is owed to the log.
"""

from swarm_bus.core.agent import HUMAN, names_human
from swarm_bus.errors import Invalid
from swarm_bus.machines.applying import mail
from swarm_bus.machines.applying.origin import Origin
from swarm_bus.model import Note, VoteState, moment
from swarm_bus.sharing import records
from swarm_bus.store import link_table, note_table, task_table, vote_table
from swarm_bus.work.tasks import change
from swarm_bus.work.votes import closing


def take(origin: Origin, board: records.Board) -> bool:
    db = origin.db
    link = origin.link
    if board.version <= link.version:
        return False
    has_their_text = link.has_their_text or not origin.is_here
    link_table.update(db, link.swarm_id, version=board.version, has_their_text=has_their_text)
    if board.is_whole and origin.is_here and not origin.is_history:
        link_table.update(db, link.swarm_id, owes_board=False)
    _take_tasks(origin, board.tasks)
    for note in board.notes:
        _take_note(origin, note)
    for vote in board.votes:
        _take_vote(origin, vote)
    for notice in board.notices:
        # A notice from here may quote a task from there, unless it is in the user's own words.
        if has_their_text and not (link.is_trusted or notice.from_user):
            notice.is_outside_text = True
        if notice.sender and not (names_human(notice.sender) or origin.holds(notice.sender)):
            notice.sender = None  # any machine may reopen the tasks of a member who has left
        mail.take(origin, notice)
    return True


def _take_tasks(origin: Origin, tasks: list[records.Task]) -> None:
    """All must be stored before any can come after another."""
    new_steps = [_store_task(origin, task) for task in tasks]
    for task in tasks:
        _store_order(origin, task)
    for task, steps in zip(tasks, new_steps, strict=True):
        stored = change.get(origin.db, origin.swarm_id, task.id)
        for step in steps:
            change.record_event(
                origin.db, origin.swarm_id, stored, origin.author(step.by), step.action
            )


def _store_task(origin: Origin, task: records.Task) -> list[records.Step]:
    """Return the steps that are new here."""
    db = origin.db
    row = _row_for(origin, task)
    before = change.get(db, origin.swarm_id, task.id)
    if origin.is_here or not names_human(before.creator):  # else it is in the user's words
        task_table.reword(db, row, task.title, task.body)
    task_table.set_priority(db, row, task.priority)
    owner = origin.row(origin.participant(task.owner)) if task.owner else None
    task_table.set_state(db, row, task.state, owner.id if owner else None)
    task_table.set_deadline(db, row, task.deadline)
    task_table.set_skill(db, row, task.skill)
    task_table.set_work(db, row, task.commit, task.branch, task.uncommitted)
    if origin.is_history:  # what was done to a copy, between two links, has had no effect
        task_table.drop_moves_after(db, row, max(step.at for step in task.steps))
    known = {(at, action) for at, _, action, _ in task_table.as_stored(db, row).steps}
    steps = [step for step in task.steps if (step.at, step.action) not in known]
    for step in steps:
        task_table.add_step(db, row, origin.author(step.by), step.action, step.note, step.at)
    return steps


def _row_for(origin: Origin, task: records.Task) -> task_table.Row:
    """Two tasks with one id are the same if they were added at the same moment."""
    db = origin.db
    if task_table.find(db, origin.swarm_id, task.id):
        row = task_table.row_of(db, origin.swarm_id, task.id)
        added_at, *_ = task_table.as_stored(db, row).steps[0]
        if added_at == task.steps[0].at:
            return row
        task_table.renumber(db, row)
        link_table.update(db, origin.swarm_id, owes_board=True)
    task_table.add_shared(db, origin.swarm_id, task.id, origin.row(origin.author(task.creator)).id)
    return task_table.row_of(db, origin.swarm_id, task.id)


def _store_order(origin: Origin, task: records.Task) -> None:
    db = origin.db
    row = task_table.row_of(db, origin.swarm_id, task.id)
    had = task_table.as_stored(db, row).after
    for earlier_id in had.keys() - task.after.keys():
        task_table.drop_order(db, row, task_table.row_of(db, origin.swarm_id, earlier_id))
    for earlier_id, is_overtaken in task.after.items():
        if not task_table.find(db, origin.swarm_id, earlier_id):
            continue  # it has been pruned here
        earlier = task_table.row_of(db, origin.swarm_id, earlier_id)
        if earlier_id not in had and task_table.comes_after(db, earlier, row):
            raise Invalid("its tasks wait for each other")
        task_table.add_order(db, row, earlier)
        if is_overtaken:
            task_table.set_overtaken(db, row, earlier)


def _take_note(origin: Origin, note: records.Note) -> None:
    """A machine that joins sends back all that it has read, which is no news."""
    had = note_table.find(origin.db, origin.swarm_id, note.key)
    if not had or (had.version, had.text) != (note.version, note.text):
        new = Note(note.key, note.text, note.version, origin.author(note.by), moment(note.at))
        note_table.put(origin.db, origin.swarm_id, new)


def _take_vote(origin: Origin, vote: records.Vote) -> None:
    db = origin.db
    swarm_id = origin.swarm_id
    had = None
    if vote_table.find(db, swarm_id, vote.id):
        had = vote_table.as_stored(db, swarm_id, vote.id)
    if had and had.deadline != vote.deadline:
        vote_table.renumber(db, swarm_id, vote.id)
        link_table.update(db, swarm_id, owes_board=True)
        had = None
    if not had:
        opener = origin.row(origin.author(vote.opener))
        vote_table.add(
            db,
            opener,
            vote.question,
            vote.options,
            voters=[],
            quorum=vote.quorum,
            deadline=vote.deadline,
            vote_id=vote.id,
        )
    ballots = _ballots(origin, vote, had.ballots if had else None)
    vote_table.set_ballots(
        db, swarm_id, vote.id, {origin.row(name).id: ballots[name] for name in ballots}
    )
    vote_table.set_outcome(db, swarm_id, vote.id, vote.state, vote.winner)
    stored = vote_table.find(db, swarm_id, vote.id)
    assert stored
    if vote.state is not VoteState.OPEN:
        closing.record_event(db, swarm_id, stored, "swarm", "closed")
    elif not had:
        closing.record_event(db, swarm_id, stored, stored.opener, "opened")
    for name in stored.ballots:
        if had and had.ballots.get(name) is None:
            closing.record_event(db, swarm_id, stored, name, "cast")


def _ballots(
    origin: Origin, vote: records.Vote, had: dict[str, str | None] | None
) -> dict[str, str | None]:
    """In a vote that is known here, a machine casts only its own ballots, and changes none."""
    ballots = {}
    for shared_name, choice in vote.ballots.items():
        name = origin.participant(shared_name)
        is_its_own = origin.holds(name) or shared_name == f"{HUMAN}@{origin.machine}"
        ballots[name] = choice if had is None or is_its_own else None
    return ballots | {name: choice for name, choice in (had or {}).items() if choice is not None}
