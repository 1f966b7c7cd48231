"""`Bus.backlogs`: the issues that have a label, each taken as a run and a pull request of its own.

A backlog has no memory of its own. The claims say what was taken here, and swarm's comments on an
issue say what was taken with another state folder. So it can be killed and started anywhere.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager

from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, NotFound, SwarmError
from swarm_bus.forge import access, backlog_table, claim_table, claims, texts
from swarm_bus.forge.backlog_table import StoredBacklog
from swarm_bus.forge.claim_table import Claim, ClaimState
from swarm_bus.forge.client import Client
from swarm_bus.forge.connection import Outage
from swarm_bus.forge.items import Issue, Labelled
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.members import alerts
from swarm_bus.model import (
    Alert,
    AlertKind,
    Backlog,
    BacklogIssue,
    IssueState,
    RunState,
    moment,
)
from swarm_bus.runs import records
from swarm_bus.store import Database, run_table, secrets
from swarm_bus.store.run_table import Place, RunRequest
from swarm_bus.system import locks, log
from swarm_bus.system.git import Repository

_POLL = 0.2
_PATIENCE = 3700  # a rate limit lasts an hour at most
_SETTLING = 120  # after which no second change can have the time of an issue's last update
_VALUE = "="  # marks the team's values among the variables, in whose names it cannot be
_AGAIN = "To have it taken, remove the label and add it again."
_AGAIN_OR_CLOSE = "Close the issue or, if more is to be done, remove the label and add it again."


class Backlogs:
    """An issue that fails or is passed over is no error: its `state` and `reason` say so."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def take(
        self,
        path: str | None = None,
        *,
        label: str,
        template: str | None = None,
        values: Mapping[str, str] = {},
        parallel: int = 2,
        max_runs: int | None = None,
        follow: bool = False,
        dry_run: bool = False,
        progress: Callable[[str], None] = lambda _: None,
    ) -> list[BacklogIssue]:
        """Take the issues that have the label now, oldest first, and return once their runs end.

        With `follow` this returns at once, and issues are taken in the background until `stop`.
        """
        if not label.strip():
            raise Invalid("The label is empty. Name one that the repository has.")
        if parallel < 1 or (max_runs is not None and max_runs < 1):
            raise Invalid("parallel and max_runs have to be above 0.")
        scope = self._scope
        wish = StoredBacklog(
            "", label, os.getcwd(), path, template, scope.stated_swarm(), parallel, max_runs
        )
        with _connect(scope, wish, values, _PATIENCE, will_push=not dry_run) as client:
            client.require_label(label)
            client.can_write(client.access.repo.partition("/")[0])  # not every token may ask that
            issues = client.issues(label)
            backlog = wish._replace(repository=client.access.url)
            if follow and not dry_run:
                backlog = self._keep(backlog, values)
            taker = _Taker(scope, backlog, values, client, dry_run=dry_run)
            if follow or dry_run:
                found = taker.take(issues)
            else:
                found = taker.see_through(issues, lambda line: progress(self._masked(line)))
        dispatch.revive_supervisors_and_links(self._db)
        return secrets.mask(self._db.home, scope.caller.env).record(found)

    def stop(self, label: str | None = None) -> list[Backlog]:
        """Take no more issues in the background, for one label or for any. Runs go on."""
        found = [
            each
            for each in backlog_table.every(self._db)
            if label is None or each.label.casefold() == label.casefold()
        ]
        if label is not None and not found:
            raise NotFound(f'The label "{label}" is not followed. See: swarm backlog --list')
        for each in found:
            _forget(self._db, each)
        return [_describe(self._db, each) for each in found]

    def list(self) -> list[Backlog]:
        """Those that are followed in the background."""
        dispatch.revive_plugins(self._db)
        return [_describe(self._db, each) for each in backlog_table.every(self._db)]

    def _masked(self, text: str) -> str:
        return secrets.mask(self._db.home, self._scope.caller.env)(text)

    def _keep(self, backlog: StoredBacklog, values: Mapping[str, str]) -> StoredBacklog:
        marked = {_VALUE + key: value for key, value in values.items()}
        with self._db.write():
            kept = backlog._replace(env_file=claims.keep_environment(self._scope, marked))
            kept = backlog_table.put(self._db, kept)
        secrets.forget_unused_variables(self._db)
        return kept


def take_for_all(db: Database) -> None:
    """One look at each followed backlog. This changes the environment of its process."""
    for backlog in backlog_table.every(db):
        try:
            backlog, trouble = _look(db, backlog)
        except (SwarmError, OSError) as error:
            if isinstance(error, Outage) and error.retry_at:  # a rate limit passes by itself
                continue
            trouble = str(error)
        trouble = trouble and secrets.mask(db.home)(trouble)
        backlog_table.save(db, backlog._replace(trouble=trouble))
        if trouble and not backlog.trouble:
            _tell(db, f'Issues labelled "{backlog.label}" in {backlog.repository} wait. {trouble}')


def _tell(db: Database, text: str) -> None:
    """A backlog has no swarm, so this is announced as an alert is, and kept only in the log."""
    log.write(db.home, text)
    now = moment(time.time())
    alerts.announce(db, Alert(0, "backlog", AlertKind.FORGE, None, text, now, None, None, None))


def _look(db: Database, backlog: StoredBacklog) -> tuple[StoredBacklog, str | None]:
    """Take what is due. Return the backlog as it is then, and what has gone wrong."""
    kept = secrets.load_variables(db, backlog.env_file)
    env = {name: text for name, text in kept.items() if not name.startswith(_VALUE)}
    values = {name.removeprefix(_VALUE): text for name, text in kept.items() if name not in env}
    os.environ.clear()
    os.environ.update(env)
    scope = Scope(db, Caller(env, os.getpid()), None)
    with chdir(backlog.folder), _connect(scope, backlog, values, 0) as client:
        issues = client.issues(backlog.label)
        due = [each for each in issues if (each.number, each.updated_at) not in backlog.settled]
        taker = _Taker(scope, backlog, values, client)
        found = taker.take(due)
    for each in found:
        if each.number in taker.refused and each.number not in backlog.refused:
            _tell(db, f"{each.url} is passed over. {each.reason}")
    waiting = {each.number for each in issues} - {each.number for each in found if each.run}
    refused = tuple(sorted(waiting & {*backlog.refused, *taker.refused}))
    unsettled = {each.number for each in found if each.state is not IssueState.PASSED_OVER}
    settled = tuple(
        (each.number, each.updated_at)
        for each in issues
        if each.number not in unsettled and each.updated_at < time.time() - _SETTLING
    )
    errors = (f"#{x.number}: {x.reason}" for x in found if x.state is IssueState.NOT_STARTED)
    return backlog._replace(refused=refused, settled=settled), next(errors, None)


@contextmanager
def _connect(
    scope: Scope,
    backlog: StoredBacklog,
    values: Mapping[str, str],
    patience: float,
    *,
    will_push: bool = False,
) -> Iterator[Client]:
    """The client for a backlog, once its team is known to be fit for issues."""
    request = _request(backlog)._replace(prompt="Resolve an issue.")
    team, base = claims.team_and_base(scope, request, values)
    folder = Repository(records.folder_of(team)).root
    with Client(access.find(team.settings.forge, folder, scope.caller.env), patience) as client:
        if backlog.id and client.access.url != backlog.repository:
            raise Invalid(
                f"{folder} now belongs to {client.access.url}. Put its remote back, or stop with: "
                "swarm backlog --off"
            )
        if will_push:
            claims.fetch_base(client, folder, base)
        yield client


class _PassedOver(Exception):
    """Its text is the reason."""


class _Untrusted(_PassedOver):
    """Nobody with write access is known to have asked for the issue as it is now."""


class _Taker:
    """Takes one backlog's issues."""

    def __init__(
        self,
        scope: Scope,
        backlog: StoredBacklog,
        values: Mapping[str, str],
        client: Client,
        *,
        dry_run: bool = False,
    ) -> None:
        self._scope = scope
        self._db = scope.db
        self._backlog = backlog
        self._values = values
        self._client = client
        self._dry_run = dry_run
        self._taken = 0
        self.refused: set[int] = set()

    def take(self, issues: Iterable[Issue]) -> list[BacklogIssue]:
        """Start as many runs as there is room for. The other issues are `queued`."""
        found: list[BacklogIssue] = []
        behind = []
        for issue in issues:
            if found and found[-1].state is IssueState.QUEUED:
                behind.append(self._under_way(issue) or _outcome(issue, IssueState.QUEUED))
            else:
                found.append(self._take(issue))
        return found + behind

    def see_through(
        self, issues: list[Issue], progress: Callable[[str], None]
    ) -> list[BacklogIssue]:
        """Take each issue in its turn, and wait for the runs, also those of an earlier start."""
        found = {each.number: _outcome(each, IssueState.QUEUED) for each in issues}
        while True:
            dispatch.revive_supervisors_and_links(self._db)
            ended = [self._now(each) for each in found.values() if each.state is IssueState.RUNNING]
            queued = (each for each in issues if found[each.number].state is IssueState.QUEUED)
            for each in [*ended, *self.take(queued)]:
                if each.state is not found[each.number].state:
                    progress(f"#{each.number} {each.state.replace('_', ' ')}: {each.reason}")
                found[each.number] = each
            if not {IssueState.QUEUED, IssueState.RUNNING} & {x.state for x in found.values()}:
                return list(found.values())
            time.sleep(_POLL)

    def _take(self, listed: Issue) -> BacklogIssue:
        """The lock keeps two backlogs from filling one free place, or from judging one issue."""
        digest = hashlib.sha256(self._backlog.repository.casefold().encode()).hexdigest()
        with locks.holding(self._db.home.lock(f"backlog-{digest[:16]}"), wait=float("inf")):
            under_way = self._under_way(listed)
            if under_way:
                return under_way
            try:
                self._require_runs_left()
                if not self._dry_run and self._running() >= self._backlog.parallel:
                    return _outcome(listed, IssueState.QUEUED)
                issue, labelled = self._accept(listed.number)
                if self._dry_run:
                    claims.copy_of(issue)
                    self._taken += 1
                    return _outcome(issue, IssueState.WOULD_TAKE, f"{labelled.by} has labelled it.")
                return self._start(issue, labelled)
            except _PassedOver as reason:
                if isinstance(reason, _Untrusted):
                    self.refused.add(listed.number)
                return _outcome(listed, IssueState.PASSED_OVER, str(reason))
            except SwarmError as error:
                return _outcome(listed, IssueState.NOT_STARTED, str(error))

    def _under_way(self, issue: Issue) -> BacklogIssue | None:
        """A run that an earlier start has left is waited for, but not one of `run --issue`."""
        claim = claim_table.of_issue(self._db, self._backlog.repository, issue.number)
        if not claim or claim.state is not ClaimState.WORKING:
            return None
        is_awaited = claim.label_event and not self._dry_run
        state = IssueState.RUNNING if is_awaited else IssueState.PASSED_OVER
        return _of_claim(self._db, _outcome(issue, state), claim)

    def _accept(self, number: int) -> tuple[Issue, Labelled]:
        """The issue as it is to be copied, if it may be taken.

        It is read after its label and before its edits, so no change can slip in between.
        """
        client, label = self._client, self._backlog.label
        labelled = client.labelled(number, label)
        issue = client.issue(number)
        if issue.state != "open" or label.casefold() not in map(str.casefold, issue.labels):
            raise _PassedOver("It has been closed, or has lost the label.")
        if not labelled:
            raise _Untrusted(f"The forge does not say who has labelled it. {_AGAIN}")
        self._require_untaken(number, labelled)
        if not client.can_write(labelled.by):
            raise _Untrusted(
                f"It was labelled by {labelled.by or 'a deleted account'}, who has no write "
                "access. Someone who has must remove the label and add it again."
            )
        if not client.can_write(issue.author) and self._is_updated(issue, labelled):
            raise _Untrusted(
                "Its author has no write access, and it was updated after it was labelled. "
                f"Read it as it is now. {_AGAIN}"
            )
        return issue, labelled

    def _is_updated(self, issue: Issue, labelled: Labelled) -> bool:
        """Labelling is an update too, so another in the same second shows only in the history.

        The forge may note that update a second late. Only the history can tell it from an edit.
        """
        edited_at = self._client.edited_at(issue.number)
        return (
            issue.updated_at > (labelled.at if edited_at is None else labelled.at + 1)
            or (edited_at or 0) >= labelled.at
            or labelled.renamed_since
            or self._client.labelled(issue.number, self._backlog.label) != labelled
        )

    def _require_untaken(self, number: int, labelled: Labelled) -> None:
        """An issue is taken again only for a label that was added after its last attempt ended."""
        claim = claim_table.of_issue(self._db, self._backlog.repository, number)
        said = [x for x in self._client.own_comments(number) if x.body.startswith(texts.ISSUE_MARK)]
        pulls = {texts.pull_marked_in(each.body) for each in said} | {claim and claim.pr}
        self._require_closed_before(filter(None, pulls), labelled)
        if claim and int(claim.label_event or 0) >= labelled.id:
            raise _PassedOver(f"Run {claim.run_id} has had it. {_AGAIN}")
        # Only a claim can tell that a comment of the label's own second was for an earlier label.
        since = labelled.at + 1 if claim else labelled.at
        if any(each.created_at >= since for each in said):
            raise _PassedOver(f"swarm has had it, and has commented on it. {_AGAIN}")
        unmarked = claims.open_pull_for(self._client, number)
        if unmarked:
            raise _PassedOver(f"It has pull request #{unmarked.number}, which is open.")
        recent = self._client.pulls_since(labelled.at)
        unsaid = [each.number for each in recent if texts.is_for_issue(each.body, number)]
        self._require_closed_before(unsaid, labelled)

    def _require_closed_before(self, pulls: Iterable[int], labelled: Labelled) -> None:
        for pull in map(self._client.issue, pulls):
            if pull.state == "open":
                raise _PassedOver(f"It has pull request #{pull.number}, which is open.")
            if (pull.closed_at or 0) > labelled.at:
                end = self._client.pull(pull.number).state
                step = _AGAIN_OR_CLOSE if end == "merged" else _AGAIN
                raise _PassedOver(f"Its pull request #{pull.number} has been {end}. {step}")

    def _start(self, issue: Issue, labelled: Labelled) -> BacklogIssue:
        db, backlog = self._db, self._backlog
        swarm = backlog.swarm and f"{backlog.swarm}-{run_table.next_id(db)}"
        scope = Scope(db, self._scope.caller, swarm)
        run, _ = claims.take(
            scope,
            _request(backlog),
            self._values,
            issue,
            label_event=str(labelled.latest),
            backlog_id=backlog.id,
        )
        self._taken += 1
        if backlog.id and _taken_by(db, backlog) == backlog.max_runs:
            _forget(db, backlog)
        dispatch.revive_supervisors_and_links(db)
        return _outcome(issue, IssueState.RUNNING, f"Run {run.id} has it.")._replace(run=run.id)

    def _require_runs_left(self) -> None:
        backlog = self._backlog
        taken = _taken_by(self._db, backlog) if backlog.id else self._taken
        if backlog.max_runs is not None and taken >= backlog.max_runs:
            if backlog.id:
                _forget(self._db, backlog)
            raise _PassedOver(f"--max-runs {backlog.max_runs} is reached.")
        if backlog.id and backlog.id not in [each.id for each in backlog_table.every(self._db)]:
            raise _PassedOver("The label is no longer followed.")

    def _running(self) -> int:
        """How many runs are going on that any backlog has started in the repository."""
        count = 0
        for claim in claim_table.live(self._db):
            if claim.label_event and claim.repository == self._backlog.repository:
                run = claim_table.run_of(self._db, claim)
                if run and not records.has_ended(run):
                    count += 1
        return count

    def _now(self, running: BacklogIssue) -> BacklogIssue:
        """What has become of an issue that had a run. One that has ended is published first."""
        claim = claim_table.of_run(self._db, running.run or 0)
        assert claim  # none is ever deleted
        if claim.state is ClaimState.WORKING and claims.is_due(self._db, claim):
            claim = claims.publish(self._db, claim, self._client)
            if claim.state is ClaimState.WORKING and claim.trouble:
                return running._replace(state=IssueState.UNPUBLISHED, reason=claim.trouble)
        return _of_claim(self._db, running, claim)


def _request(backlog: StoredBacklog) -> RunRequest:
    return RunRequest(backlog.folder, backlog.file, backlog.template, place=Place.BACKGROUND)


def _outcome(issue: Issue, state: IssueState, reason: str = "It waits its turn.") -> BacklogIssue:
    return BacklogIssue(issue.number, issue.url, state, reason)


def _of_claim(db: Database, issue: BacklogIssue, claim: Claim) -> BacklogIssue:
    issue = issue._replace(run=claim.run_id)
    pr = run_table.on_forge(db, claim.run_id).pr
    if pr:
        return issue._replace(
            state=IssueState.OPENED, reason=f"{pr.url} {claim.trouble or ''}".strip(), pr=pr
        )
    if claim.state is ClaimState.WORKING:
        return issue._replace(reason=f"Run {claim.run_id} has it.")
    try:
        ended = run_table.get(db, claim.run_id).outcome
        is_cancelled = ended.state is RunState.CANCELLED
        why = ended.error or ("It was cancelled." if is_cancelled else "It has changed nothing.")
    except NotFound:
        why = "It has been deleted."
    if claim.state is ClaimState.ISSUE_CLOSED:
        why = "The issue has been closed."
    reason = f"Run {claim.run_id}: {claim.trouble or why}"
    return issue._replace(state=IssueState.FAILED, reason=reason)


def _taken_by(db: Database, backlog: StoredBacklog) -> int:
    found = claim_table.in_repository(db, backlog.repository)
    return sum(claim.backlog_id == backlog.id for claim in found)


def _forget(db: Database, backlog: StoredBacklog) -> None:
    backlog_table.remove(db, backlog)
    secrets.forget_unused_variables(db)


def _describe(db: Database, backlog: StoredBacklog) -> Backlog:
    return Backlog(
        repository=backlog.repository,
        label=backlog.label,
        folder=backlog.folder,
        parallel=backlog.parallel,
        max_runs=backlog.max_runs,
        taken=_taken_by(db, backlog),
        error=backlog.trouble,
    )
