"""What must hold in the morning.

The evidence is a ledger, which the scripted members and the person write and swarm does not. An
entry is a name, a kind, and details. What swarm says of itself is only ever compared with that.
"""

import re
from collections import Counter
from typing import NamedTuple

TOKEN = r"[\w-]+x\d{19}"
# By how much the last third's peak may pass the first's: a factor, and then a number.
LEEWAY = {"processes": (1.25, 15), "files": (1.25, 15), "MB": (1.1, 3), "descriptors": (1, 8)}
MEASURED = ["processes", "files"]
MEASURED += [f"{who}'s {what}" for who in ("supervisor", "link") for what in ("MB", "descriptors")]
_MAIL = rf"\[SWARM from [\w@]+\]: (\([^)]*\) )?({TOKEN}): I have finished a task\."
_ANSWER = rf"\[SWARM from Human\]: (\([^)]*\) )?((?:left|right)-{TOKEN})"


def entries(ledger, wanted):
    return [(name, *details) for name, kind, *details in ledger if kind == wanted]


# The team


def of_tasks(boards, ledger):
    """`boards` has each machine's tasks."""
    board = boards[0]
    problems = [] if all(_alike(each) == _alike(board) for each in boards) else ["the tasks differ"]
    added = {task_id: sorted(after) for _, task_id, after in entries(ledger, "added")}
    if not added or added != {task.id: sorted(task.after) for task in board}:
        problems.append("lost task: the board is not what the person added")
    unfinished = [task.id for task in board if task.state != "done"]
    if unfinished:
        problems.append(f"silent stop: nobody finished tasks {unfinished[:10]}")
    told = Counter(task_id for _, task_id in entries(ledger, "done"))
    ended = {}
    for task in board:
        endings = [step.at for step in task.history if step.action == "done"]
        if len(endings) > 1 or told[task.id] > 1:
            problems.append(f"finished twice: task {task.id}")
        if told[task.id] and not endings:
            problems.append(f"lost: the end of task {task.id}")
        ended[task.id] = min(endings, default=None)
    for task in board:
        end = ended[task.id]
        if end and any(not ended.get(earlier) or ended[earlier] > end for earlier in task.after):
            problems.append(f"out of order: task {task.id}")
    return problems


def _alike(board):
    """Without the person's name, which is Human on only one machine."""
    return [
        (t.id, t.title, t.state, t.owner, t.commit, t.after, [step.action for step in t.history])
        for t in board
    ]


def of_work(board, ledger):
    """What the members did: each task by one at a time, after those that it follows."""
    problems, after, worker, made = [], {}, {}, {}
    for name, kind, *details in ledger:
        match kind, details:
            case "added", [task_id, earlier]:
                after[task_id] = earlier
            case "began", [task_id]:
                worker[task_id] = name
                if not made.keys() >= set(after.get(task_id, ())):
                    problems.append(f"begun too early: task {task_id}")
            case "commit", [task_id, commit]:
                made.setdefault(task_id, set()).add((name, commit))
                if worker[task_id] != name:
                    problems.append(f"two owners: task {task_id}")
    for task in board:
        if task.state == "done" and (task.owner, task.commit) not in made.get(task.id, ()):
            problems.append(f"done with no work: task {task.id}")
    return problems


def of_mail(name, seen, ledger):
    """`seen` is all that the member's model was shown. What only lies in its inbox is not that."""
    shown = re.findall(_MAIL, seen)
    tokens = {token for _, token in shown}
    sent, meant = (
        {token for _, reader, token in entries(ledger, kind) if reader == name}
        for kind in ("sent", "sending")
    )
    problems = [f"lost message: {token} to {name}" for token in sorted(sent - tokens)]
    problems += [f"wrong reader: {token} to {name}" for token in sorted(tokens - meant)]
    return problems + _unmarked_repeats(name, shown)


def _unmarked_repeats(name, shown):
    problems, earlier = [], set()
    for remarks, text in shown:
        if text in earlier and "possible repeat" not in remarks:
            problems.append(f"unmarked repeat: {text} to {name}")
        earlier.add(text)
    return problems


def repeats(seen):
    tokens = [token for _, token in re.findall(_MAIL, seen)]
    return len(tokens) - len(set(tokens))


def of_sends(ledger):
    """A send may be refused or killed now and then. If most are, no loss could show."""
    tried, sent = len(entries(ledger, "sending")), len(entries(ledger, "sent"))
    return [] if 2 * sent > tried else [f"refused mail: only {sent} of {tried} sends were taken"]


def of_commits(names, merged, board, ledger):
    """For the members of one machine. `merged` has the commits that `swarm merge` gathered."""
    made = {commit for name, _, commit in entries(ledger, "commit") if name in names}
    made |= {task.commit for task in board if task.state == "done" and task.owner in names}
    return [f"lost commit: {commit}" for commit in made - set(merged)]


def of_keys(ledger):
    return [f"stray key: {name} got {keys[:40]!r}" for name, keys in entries(ledger, "stray")]


def of_prompts(ledger):
    """A member fetches the text of a machine that is not trusted, and is never prompted with it."""
    return [f"untrusted prompt: {name}" for (name,) in dict.fromkeys(entries(ledger, "untrusted"))]


def of_starts(names, ledger):
    """A member in a tab starts once, and once more for each kill, however often Restart is hit."""
    starts, kills = Counter(entries(ledger, "start")), Counter(entries(ledger, "killed"))
    return [f"needless restart: {name}" for name in names if starts[name,] > 1 + kills[name,]]


def peaks(samples):
    """For each thing that is measured, its peak in the first third and in the last."""
    third = max(1, len(samples) // 3)
    parts = samples[:third], samples[-third:]
    return {
        key: [max((each[key] for each in part if key in each), default=None) for part in parts]
        for key in MEASURED
    }


def of_creep(samples):
    problems = []
    for key, (first, last) in peaks(samples).items():
        factor, more = LEEWAY[key.split()[-1]]
        if first is None or last is None:
            problems.append(f"not measured: {key}")
        elif last > first * factor + more:
            problems.append(f"creep: {key} from {first} to {last}")
    return problems


# The backlog


class Pull(NamedTuple):
    """As the forge has it."""

    number: int
    body: str
    is_merged: bool
    check: str | None
    """What the check said of its head."""
    commits: list[str]


def of_pulls(issues, pulls, merged, ledger):
    """`merged` has the commits of the forge's main branch."""
    problems = []
    by_issue = {issue: [] for issue in issues}
    for pull in pulls:
        closes = re.search(r"Closes #(\d+)", pull.body)
        if closes and int(closes[1]) in by_issue:
            by_issue[int(closes[1])].append(pull)
        else:
            problems.append(f"pull request for no issue: {pull.number}")
        if pull.is_merged and pull.check != "success":
            problems.append(f"merged unchecked: pull request {pull.number}")
    for issue, own in by_issue.items():
        made = {commit for _, number, commit in entries(ledger, "solved") if number == issue}
        if len(own) != 1:
            problems.append(f"not one pull request: issue {issue} has {len(own)}")
        elif not made or not made <= set(own[0].commits):
            problems.append(f"lost work: issue {issue}")
        elif not (own[0].is_merged and made <= set(merged)):
            problems.append(f"never merged: issue {issue}")
    return problems


def of_claims(issues, taken):
    """`taken` has the issue of each run."""
    return [f"not one run: issue {n} has {taken.count(n)}" for n in issues if taken.count(n) != 1]


def of_runs(runs, ledger):
    """Each is done, and that is the last that the phone has said of it."""
    last = {run_id: words for _, run_id, words in entries(ledger, "told")}
    problems = [f"unfinished run: {run.id} is {run.state}" for run in runs if run.state != "done"]
    return problems + [f"untold end: run {run.id}" for run in runs if last.get(run.id) != "is done"]


# The phone


def is_on_phone(alert, events):
    """Whether the alert has had a notification of its own, and not only an earlier one's."""
    token = re.search(TOKEN, alert.text)
    about = token[0] if token else alert.agent or ""
    return any(
        each.get("title") == f"swarm {alert.swarm}: {alert.kind}"
        and each["time"] >= int(alert.since.timestamp())
        and re.search(rf"\b{about}\b", each["message"])
        for each in events
    )


def of_alerts(open_for, patience):
    """An alert that ends sooner by itself has not needed the person."""
    late = [alert for alert, seconds in open_for.items() if seconds > patience / 2]
    return [f"not on the phone: alert {alert_id} of {machine}" for machine, alert_id in late]


def _choices(ledger):
    return {token: label for _, token, label in entries(ledger, "chose")}


def of_questions(ledger):
    """The members' own word for what they asked, so an alert that is never raised shows too."""
    unasked = {token for _, token in entries(ledger, "asked")} - _choices(ledger).keys()
    return [f"not on the phone: question {token}" for token in sorted(unasked)]


def of_answers(name, seen, ledger):
    """The asker has been shown the first button that was pressed, once, and no other."""
    shown = re.findall(_ANSWER, seen)
    got = {answer for _, answer in shown}
    given = {label for label in _choices(ledger).values() if f"-{name}x" in label}
    problems = [f"lost answer: {answer}" for answer in sorted(given - got)]
    problems += [f"wrong answer: {answer} to {name}" for answer in sorted(got - given)]
    return problems + _unmarked_repeats(name, shown)


def of_approvals(ledger):
    """A request ends as the person chose, or else with its agent, which then starts again."""
    problems, choices = [], _choices(ledger)
    for place, (name, kind, *details) in enumerate(ledger):
        if kind == "requested":
            later = [entry[1:] for entry in ledger[place + 1 :] if entry[0] == name]
            ends = [what for what, *about in later if about == details and what != "requested"]
            wanted = {"Allow": ["ran"], "Deny": ["refused"]}.get(choices.get(details[0]))
            if ends and ends != wanted:
                problems.append(f"wrong verdict: {details[0]} {ends}, and not {wanted}")
            elif not ends and ["start"] not in later:
                problems.append(f"lost verdict: {details[0]}")
    return problems


# Every machine


def of_processes(left):
    return [f"process left: {command[:200]}" for command in left]


def of_state(machine, integrity, log):
    """A background process may die of a full disk, as it may of a kill, but of nothing else."""
    problems = [] if integrity == "ok" else [f"corrupt: {machine} {integrity}"]
    logged = re.split(r"\d{4}-\d\d-\d\dT[\d:]+Z \[\d+\] ", log)  # one may be cut in mid-line
    errors = [entry.partition("\n")[0] for entry in logged if "Traceback" in entry]
    unexpected = [error for error in errors if not re.search("No space left|disk is full", error)]
    return problems + [f"traceback: {machine} {error}" for error in dict.fromkeys(unexpected)]
