"""What must hold in the morning. A ledger's entry is a member's name, a kind, and details."""

import re
from collections import Counter

# By how much the last third's peak may pass the first's: a factor, and then a number.
LEEWAY = {"processes": (1.25, 15), "files": (1.25, 15), "MB": (1.1, 3), "descriptors": (1, 8)}


def entries(ledger, wanted):
    return [(name, *details) for name, kind, *details in ledger if kind == wanted]


def of_tasks(boards, ledger):
    """`boards` has each machine's tasks."""
    problems = (
        [] if all(_alike(board) == _alike(boards[0]) for board in boards) else ["the tasks differ"]
    )
    unfinished = [task.id for task in boards[0] if task.state != "done"]
    if unfinished:
        problems.append(f"silent stop: nobody finished tasks {unfinished[:10]}")
    told = Counter(task_id for _, task_id in entries(ledger, "done"))
    ended = {}
    for task in boards[0]:
        endings = [step.at for step in task.history if step.action == "done"]
        if len(endings) > 1 or told[task.id] > 1:
            problems.append(f"finished twice: task {task.id}")
        if told[task.id] and not endings:
            problems.append(f"lost: the end of task {task.id}")
        ended[task.id] = min(endings, default=None)
    for task in boards[0]:
        end = ended[task.id]
        if end and any(not ended[earlier] or ended[earlier] > end for earlier in task.after):
            problems.append(f"out of order: task {task.id}")
    return problems


def _alike(board):
    """Without the person's name, which is Human on only one machine."""
    return [(task.id, task.state, task.owner, task.commit, len(task.history)) for task in board]


def of_mail(name, seen, ledger):
    """`seen` is all that the member's model was shown, and what is still in its inbox."""
    shown = re.findall(r"\[SWARM from \w+\]: (\([^)]*\) )?(sM\d+-1): I have finished", seen)
    tokens = [token for _, token in shown]
    sent = [token for _, reader, token in entries(ledger, "sent") if reader == name]
    problems = [f"lost message: {token} to {name}" for token in sent if token not in tokens]
    for place, (notes, token) in enumerate(shown):
        if token in tokens[:place] and "possible repeat" not in notes:
            problems.append(f"unmarked repeat: {token} to {name}")
    return problems


def of_commits(names, reachable, board, ledger):
    """For the members of one machine, once their work is merged and their worktrees are gone."""
    made = {commit for name, commit in entries(ledger, "commit") if name in names}
    made |= {task.commit for task in board if task.state == "done" and task.owner in names}
    return [f"lost commit: {commit}" for commit in made - set(reachable)]


def of_keys(ledger):
    return [f"stray key: {name} got {keys[:40]!r}" for name, keys in entries(ledger, "stray")]


def peaks(samples):
    """For each thing that is measured, its peak in the first third and in the last."""
    third = max(1, len(samples) // 3)
    return {
        key: [
            max(each.get(key, 0) for each in part) for part in (samples[:third], samples[-third:])
        ]
        for key in (samples[0] if samples else ())
    }


def of_creep(samples):
    problems = []
    for key, (first, last) in peaks(samples).items():
        factor, more = LEEWAY[key.split()[-1]]
        if last > first * factor + more:
            problems.append(f"creep: {key} from {first} to {last}")
    return problems
