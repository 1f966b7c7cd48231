"""What each change does to the tasks. It is a part of `rule`, and reads no more than that may."""

from swarm_bus.errors import Conflict, NotFound
from swarm_bus.model import Task, TaskState, changes
from swarm_bus.model.agent import names_person
from swarm_bus.model.changes import Change, Verdict
from swarm_bus.store import task_table
from swarm_bus.util.text import plural
from swarm_bus.work import task_texts
from swarm_bus.work.task_changes import FINISHED, Editor
from swarm_bus.work.team import Team


def apply(team: Team, me: str | None, change: Change) -> Verdict:
    """`me` is None for swarm itself."""
    editor = Editor(team, me, change)
    task_id = 0
    what = change.what
    match what:
        case changes.Add():
            task_id = _add(editor, what)
        case changes.Edit():
            _edit(editor, what)
        case changes.Comment():
            _comment(editor, what)
        case changes.Reorder():
            _reorder(editor, what)
        case changes.Claim():
            task_id = _claim(editor, what)
        case changes.Release(number, reason):
            action = "released" if reason is None else "rejected"
            editor.put_back(editor.owned(number), action, reason)
        case changes.Handoff():
            _hand_off(editor, what)
        case changes.Finish():
            _finish(editor, what)
        case changes.Cancel():
            _cancel(editor, what)
        case changes.Reopen():
            _reopen(editor, what)
        case changes.Give():
            editor.give(what.task, team.local(what.to))
        case changes.Abandon():
            _abandon(editor, what)
        case changes.Resume():
            _resume(editor, what)
    editor.place_by_skill()  # the change may have made room
    return Verdict(task_id or getattr(what, "task", 0), tuple(editor.told))


# Describing


def _add(editor: Editor, add: changes.Add) -> int:
    db, team = editor.db, editor.team
    limit = team.max_tasks()
    if limit and task_table.count_unfinished(db, team.swarm_id) >= limit:
        raise Conflict(
            f"The team may have {plural(limit, 'unfinished task')} at once (max_tasks in its "
            "file). Finish or cancel one first."
        )
    for earlier in add.after:
        editor.get(earlier)
    task_id = task_table.add(
        db,
        team.swarm_id,
        add.title,
        priority=add.priority,
        deadline=add.deadline,
        creator=team.row(editor.me).id,
        skill=add.skill,
        task_id=team.next_task_id(),
    )
    task_table.set_body(db, editor.row(task_id), add.body)
    for earlier in set(add.after):
        task_table.add_order(db, editor.row(task_id), editor.row(earlier))
    task = editor.step(task_id, "added")
    if add.to is not None:
        editor.assign(task, _worker(editor, add.to, task))
    elif add.skill:
        _require_reach(editor, add.skill)
    return task_id


def _require_reach(editor: Editor, skill: str) -> None:
    """Refuse a task that only members beyond its creator's reach could be given."""
    able = [each.name for each in editor.skilled if skill in each.profile.skills]
    topology = editor.team.topology()
    if able and not any(topology.allows(editor.me, name) for name in able):
        raise topology.refusal(editor.me, able[0])


def _edit(editor: Editor, edit: changes.Edit) -> None:
    db = editor.db
    task = editor.unfinished(edit.task)
    row = editor.row(task.id)
    old = task_table.description(db, row)
    if edit.title is not None or edit.body is not None:
        # Whoever gets a task of the person's takes its words for theirs.
        if names_person(task.creator) and not editor.is_me(task.creator):
            raise Conflict(
                f"Task {task.id} is in the user's words, which only they may change. "
                f"Add yours with: swarm task comment {task.id} TEXT"
            )
        body = old["body"] if edit.body is None else edit.body
        task_table.reword(db, row, edit.title or task.title, body, editor.at)
    if edit.priority is not None:
        task_table.set_priority(db, row, edit.priority)
    if edit.deadline is not None or edit.no_deadline:
        task_table.set_deadline(db, row, edit.deadline)
    new = task_table.description(db, row)
    changed = ", ".join(field for field in old if old[field] != new[field])
    if changed:
        task = editor.step(task.id, task_table.EDITED, changed)
        news = f"was edited ({changed}). See `swarm task show {task.id}`."
        editor.tell(task, news, task.owner, quiet=bool(task.blocked_by))


def _comment(editor: Editor, comment: changes.Comment) -> None:
    task = editor.step(editor.get(comment.task).id, task_table.COMMENTED, comment.text)
    if editor.team.makes_notices:
        readers = [task.owner, task.creator, *task_table.commenters(editor.db, editor.row(task.id))]
        notice = f"Comment on task {task.id}: {task_texts.quote(task, comment.text)}"
        editor.post(task, notice, readers, are_own_words=True)


def _reorder(editor: Editor, order: changes.Reorder) -> None:
    db = editor.db
    old = editor.unfinished(order.task)
    row, earlier = editor.row(old.id), editor.row(editor.get(order.earlier).id)
    if order.drop:
        task_table.drop_order(db, row, earlier)
    elif task_table.comes_after(db, earlier, row):
        raise Conflict(f"That would be a cycle: task {old.id} would wait for itself.")
    else:
        task_table.add_order(db, row, earlier)
    task = editor.get(old.id)
    if task.after != old.after or task.blocked_by != old.blocked_by:
        task_table.add_step(db, row, editor.me, task_table.REORDERED, None, editor.at)
    if task.blocked_by != old.blocked_by:
        editor.record_event(task, editor.me, task_table.REORDERED)
        editor.announce_if_ready(task)


# Taking, and giving up


def _claim(editor: Editor, claim: changes.Claim) -> int:
    task = editor.unfinished(_best(editor) if claim.task is None else claim.task)
    if task.owner and not claim.steal:
        editor.require_owner(task)
    _require_ready(task)
    editor.require_room(editor.me, task)
    if task.owner and not editor.is_me(task.owner):
        _steal(editor, task, claim)
    elif task.state is not TaskState.CLAIMED:
        editor.move(task.id, "claimed", TaskState.CLAIMED, editor.me)
    return task.id


def _best(editor: Editor) -> int:
    team = editor.team
    skills = team.profile(editor.me).skills
    best = task_table.best_ready(editor.db, team.swarm_id, team.row(editor.me).id, skills)
    if best is None:
        raise NotFound("No task is ready. `swarm task list` shows what they wait for.")
    return best


def _steal(editor: Editor, task: Task, claim: changes.Claim) -> None:
    team, me = editor.team, editor.me
    if not claim.trouble or not team.is_same(team.local(claim.trouble[0]), task.owner):
        raise Conflict(
            f"Task {task.id} is {task.owner}'s, who has neither stalled nor gone. "
            f"They or its creator can pass it on: swarm task handoff {task.id} {me}"
        )
    owner, trouble = claim.trouble
    how = f"from {team.shared(team.local(owner))}, who {changes.TROUBLES[trouble]}"
    editor.move(task.id, "claimed", TaskState.CLAIMED, me, how)
    editor.tell(task, f"has passed to {me}. Stop work on it.", task.owner)
    if task.creator != task.owner:
        editor.tell(task, f"was taken by {me} {how}.", task.creator)


def _hand_off(editor: Editor, handoff: changes.Handoff) -> None:
    task = editor.unfinished(handoff.task)
    if task.owner and not editor.is_me(task.creator) and not editor.by_user:
        editor.require_owner(task)
    worker = _worker(editor, handoff.to, task)
    if not editor.team.is_same(task.owner, worker):
        editor.tell(task, f"has passed to {worker}. Stop work on it.", task.owner)
    editor.assign(task, worker)


def _worker(editor: Editor, name: str, task: Task) -> str:
    """The name of a member in the change, if the sender may give it the task."""
    found = editor.team.workers([name])
    if not found:
        raise NotFound(f'"{name}" has left the swarm. `swarm members` lists who is there.')
    name = found[0].name
    topology = editor.team.topology()
    if not topology.allows(editor.me, name):
        raise topology.refusal(editor.me, name)
    editor.require_room(name, task)
    return name


def _require_ready(task: Task) -> None:
    if task.blocked_by:
        raise Conflict(
            f"Task {task.id} waits for task {task_texts.listed(task.blocked_by)} to be done. "
            f"If it need not: swarm task after {task.id} {task.blocked_by[0]} --drop"
        )


# Finishing, and undoing that


def _finish(editor: Editor, finish: changes.Finish) -> None:
    task = editor.owned(finish.task)
    _require_ready(task)
    note = finish.note
    waiting = {later.id for later in editor.followers(task) if task.id in later.blocked_by}
    if finish.work:
        task_table.set_work(editor.db, editor.row(task.id), *finish.work)
    task = editor.move(task.id, "done", TaskState.DONE, editor.me, note)
    editor.tell(task, task_texts.done(task, note), task.creator, has_reason=bool(note))
    for later in editor.followers(task):
        if later.id in waiting:
            editor.announce_if_ready(later)
        else:
            news = f"builds on task {task.id}, which is done again{task_texts.place(task)}."
            editor.tell(later, news, later.owner)


def _cancel(editor: Editor, cancel: changes.Cancel) -> None:
    task = editor.unfinished(cancel.task)
    if not cancel.why:
        editor.tell(task, "is cancelled.", task.owner, task.creator)
        for later in editor.followers(task):
            if task.id in later.blocked_by:
                way_out = f"To free it: swarm task after {later.id} {task.id} --drop"
                editor.tell(later, f"waits for a cancelled task. {way_out}", later.creator)
    editor.move(task.id, "cancelled", TaskState.CANCELLED, None, cancel.why)


def _reopen(editor: Editor, reopen: changes.Reopen) -> None:
    task, reason = editor.get(reopen.task), reopen.reason
    if task.state not in FINISHED:
        raise Conflict(f"Task {task.id} is still {task.state}, so it cannot be reopened.")
    if task.state is TaskState.DONE:
        _hold_back_followers(editor, task)
    task_table.set_work(editor.db, editor.row(task.id), None, None, None)
    task_table.clear_overtaken(editor.db, editor.row(task.id))
    author = editor.team.worker(task.owner) if task.owner else None
    owner = author.name if author and not editor.obstacle(author.name, task) else None
    state = TaskState.ASSIGNED if owner else TaskState.OPEN
    task = editor.move(task.id, "reopened", state, owner, reason or None)
    why = f" Reason: {task_texts.quote(task, reason)}" if reason else ""
    yours = f"is reopened, and yours again. {task_texts.next_step(task)}"
    editor.tell(task, yours + why, task.owner, has_reason=bool(reason), quiet=bool(task.blocked_by))
    if task.creator != task.owner:
        news = f"is reopened, and {task.owner or 'nobody'} has it.{why}"
        editor.tell(task, news, task.creator, has_reason=bool(reason))


def _hold_back_followers(editor: Editor, task: Task) -> None:
    """As a done task is reopened, deal with those that counted on it."""
    for later in editor.followers(task):
        if later.state is TaskState.CLAIMED:
            task_table.set_overtaken(editor.db, editor.row(later.id), editor.row(task.id))
            news = f"builds on task {task.id}, which is reopened. You may go on."
            editor.tell(later, news, later.owner)
            continue
        task_table.add_order(editor.db, editor.row(later.id), editor.row(task.id))
        if not later.blocked_by:
            news = f"waits for task {task.id} again; you will be told when it is ready."
            editor.tell(later, news, later.owner or later.creator, quiet=True)


# When their owners go, or come back


def _abandon(editor: Editor, gone: changes.Abandon) -> None:
    from swarm_bus.store import launch_table

    team = editor.team
    owner = team.local(gone.owner)
    dropped = []
    for task_id in gone.tasks:
        task = editor.find(task_id)
        if task and task.state not in FINISHED and team.is_same(task.owner, owner):
            editor.put_back(task, "released", task_texts.gone(team.shared(owner), gone.why))
            dropped.append(launch_table.Dropped(task.id, task.state, editor.notices.get(task.id)))
    if dropped:
        launch_table.add_dropped(editor.db, team.row(owner), dropped)


def _resume(editor: Editor, resume: changes.Resume) -> None:
    task = editor.find(resume.task)
    if task and task.state is TaskState.OPEN:
        editor.move(task.id, "resumed", resume.state, editor.me)
        if resume.is_news:
            editor.tell(task, f"is {editor.me}'s again.", task.creator)
