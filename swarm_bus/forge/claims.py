"""Taking on an issue or a pull request, and bringing the end of its run to the forge.

Each step compares the claim with the run and the forge, and does what is missing. So it can be
killed at any point and repeated, with nothing done twice.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from swarm_bus.errors import Conflict, Invalid, NotFound, StorageError, SwarmError
from swarm_bus.forge import access, claim_table, cleanup, pull_request, remote, texts
from swarm_bus.forge.access import Access
from swarm_bus.forge.claim_table import Claim, ClaimState
from swarm_bus.forge.client import Client
from swarm_bus.forge.items import Issue, Pull
from swarm_bus.identity.scope import Scope
from swarm_bus.launch.launcher import anonymous
from swarm_bus.model import RunState
from swarm_bus.runs import notification, records
from swarm_bus.runs.forge import Reopened
from swarm_bus.store import Database, run_table, secrets
from swarm_bus.store.run_table import RunRequest, RunResult, StoredRun
from swarm_bus.system import git, locks, programs
from swarm_bus.system.git import Repository
from swarm_bus.teams import Team, TeamSource, team_file
from swarm_bus.teams.values import JOB
from swarm_bus.util.secrets import Mask

MAX_ISSUE = 20_000  # characters
_MAX_SOURCE = 10 * MAX_ISSUE  # with its markup


def environment_of(db: Database, claim: Claim) -> dict[str, str]:
    """The person's variables, with the token."""
    try:
        return secrets.load_variables(db, claim.env_file)
    except NotFound:
        raise NotFound(f"The token for {claim.repository} is no longer kept.") from None


def access_of(db: Database, claim: Claim) -> Access:
    return _same_access(claim, environment_of(db, claim))


def client_of(db: Database, claim: Claim) -> Client:
    return Client(access_of(db, claim))


def mask_of(db: Database, client: Client) -> Mask:
    return secrets.mask(db.home, {"FORGE_TOKEN": client.access.token})


def _same_access(claim: Claim, env: Mapping[str, str]) -> Access:
    found = access.find(claim.forge, claim.folder, env)
    if found.url.casefold() != claim.repository.casefold():
        raise Conflict(
            f"Run {claim.run_id} is for {claim.repository}, but origin or GH_REPO now names "
            f"{found.url}. Put that back."
        )
    return found


# Taking it on


def take(
    scope: Scope,
    request: RunRequest,
    values: Mapping[str, str],
    issue: int | Issue | None,
    *,
    label_event: str | None = None,
    backlog_id: int | None = None,
) -> tuple[StoredRun, Team]:
    """Record a run that is to end in a pull request, once nothing is known to be in its way."""
    db = scope.db
    number = issue.number if isinstance(issue, Issue) else issue
    if number is not None:
        own = request.prompt or values.get(JOB)
        job = f"Resolve issue #{number}." + (f"\n\n{own}" if own else "")
        request = request._replace(prompt=job)
    team, stated_base = team_and_base(scope, request, values)
    folder = Repository(records.folder_of(team)).root
    with Client(access.find(team.settings.forge, folder, scope.caller.env)) as client:
        base = fetch_base(client, folder, stated_base)
        kind, url = client.access.kind, client.access.url
        claim = Claim(0, 0, kind, url, folder, base, team.settings.auto_merge, time.time())
        claim = claim._replace(label_event=label_event, backlog_id=backlog_id)
        if issue is not None:
            claim = _with_issue(db, client, claim, issue)
            request = request._replace(material=texts.material(claim.title or "", claim.text or ""))
        request = request._replace(base=remote.tracking_ref(client.access, base), merge=True)

    def store(run: StoredRun) -> None:
        _require_free(db, claim)
        claim_table.add(db, claim._replace(run_id=run.id, env_file=keep_environment(scope)))

    team = records.team_for(scope, request, values)
    return records.begin(scope, team, request, values, store), team


def team_and_base(
    scope: Scope, request: RunRequest, values: Mapping[str, str]
) -> tuple[Team, str | None]:
    """The team, if it can make a pull request, and its file's base, which may not be here yet."""
    if request.read_only:
        raise Invalid("Read-only members change nothing, so there would be no pull request.")
    team = records.team_for(scope, request._replace(base="HEAD", merge=False), values)
    if not any(spec.worktree and not spec.read_only for spec in team.agents):
        raise Invalid(
            "No member of this team commits on a branch, so there would be no pull request. "
            "Give a member that may write `worktree = true`."
        )
    given = {**values, JOB: request.prompt} if request.prompt else values
    source = TeamSource(request.file, request.template, given)
    return team, team_file.rules(source, scope.caller.env).base


def fetch_base(client: Client, folder: str, stated: str | None) -> str:
    """Fetch the branch to aim at, and return its name, if the work could be pushed."""
    found, where = client.repository(), client.access
    if found.can_push is False:
        raise Conflict(f"This token may not push to {where.url}. {where.how_to_log_in}")
    base = (stated or found.default_branch).removeprefix("refs/heads/")
    base = base.removeprefix("refs/remotes/").removeprefix("origin/")
    if not remote.head(folder, where, base):
        raise NotFound(
            f'{where.url} has no branch "{base[:80]}" for a pull request to aim at. '
            'Push it, or name another as "base" in the team file.'
        )
    remote.fetch(folder, where, base)
    # The forge tells what the account may do, and only git what this token or key may.
    trial = f"swarm-run/{os.urandom(8).hex()}"
    remote.push(folder, where, remote.tracking_ref(where, base), trial, dry_run=True)
    return base


def _with_issue(db: Database, client: Client, claim: Claim, given: int | Issue) -> Claim:
    issue = _open_issue(client, given)
    title, text = copy_of(issue)
    claim = claim._replace(issue=issue.number, issue_url=issue.url, title=title, text=text)
    _require_no_other(db, client, claim, issue.number)
    return claim


def _require_no_other(db: Database, client: Client, claim: Claim, number: int) -> None:
    """No other run or pull request may have the issue. The job may not have looked at it lately."""
    holder = claim_table.of_issue(db, claim.repository, number)
    if holder and holder.is_live and holder.id != claim.id:
        holder = publish(db, holder, client)
        known = client.pull(holder.pr) if holder.is_live and holder.pr else None
        if known and known.state != "open":
            cleanup.end(db, client, holder, known)
    _require_free(db, claim)
    pull = open_pull_for(client, number)
    if pull:
        raise Conflict(f"Issue {number} has a pull request: {pull.url}. Close it first.")


def copy_of(issue: Issue) -> tuple[str, str]:
    """Its visible title and text, unless they are too long."""
    title = " ".join(texts.visible(issue.title, is_markdown=False).split())
    text = texts.visible(issue.body) if len(issue.body) <= _MAX_SOURCE else issue.body
    if len(title) + len(text) > MAX_ISSUE:
        raise Invalid(
            f"Issue {issue.number} is over {MAX_ISSUE:,} characters long. Shorten it, or split it."
        )
    return title, text


def open_pull_for(client: Client, number: int) -> Pull | None:
    """One that any state folder has opened. That may have been lost before it could comment."""
    marked = {texts.pull_marked_in(each.body) for each in client.own_comments(number)}
    for pull in client.open_pulls():
        if pull.number in marked or texts.is_for_issue(pull.body, number):
            return pull
    return None


def _open_issue(client: Client, given: int | Issue) -> Issue:
    issue = given if isinstance(given, Issue) else client.issue(given)
    if issue.is_pull:
        raise Invalid(f"{issue.url} is a pull request. Give the number of an issue.")
    if issue.state != "open":
        raise Conflict(f"Issue {issue.number} is closed. Reopen it first: {issue.url}")
    return issue


def _require_free(db: Database, claim: Claim) -> None:
    holder = claim_table.of_issue(db, claim.repository, claim.issue) if claim.issue else None
    if not holder or not holder.is_live or holder.id == claim.id:
        return
    if holder.pr:
        raise Conflict(f"Issue {claim.issue} has a pull request: {holder.pr_url}. Close it first.")
    raise Conflict(
        f"Run {holder.run_id} has taken issue {claim.issue}. See: swarm report --run "
        f"{holder.run_id}"
    )


def keep_environment(scope: Scope, more: Mapping[str, str] = {}) -> str | None:
    """Call this in the transaction that records the name which it returns."""
    env = anonymous(scope.caller.env)
    env.pop(programs.MARK, None)
    return secrets.keep_variables(scope.db, {**env, **more})


@contextmanager
def reopened(scope: Scope, run_id: int) -> Iterator[Reopened]:
    """Around the resuming of a run: its end will go to the forge again, with today's token."""
    db = scope.db
    claim = claim_table.of_run(db, run_id)
    if not claim:
        raise Conflict(f"Run {run_id} came from another state folder. Start a new run.")
    with _alone(db, claim), Client(_same_access(claim, scope.caller.env)) as client:
        claim = claim_table.get(db, claim.id)  # it may just have been delivered
        pull = pull_request.find(client, claim)
        if pull and pull.state != "open":
            raise Conflict(f"{pull.url} is {pull.state}. For more work, start a new run.")
        if pull:
            claim = claim._replace(pr=pull.number, pr_url=pull.url)
        if claim.issue:
            _open_issue(client, claim.issue)
        if claim.issue and not pull:
            _require_no_other(db, client, claim, claim.issue)
        base = pull.base if pull else claim.base
        remote.fetch(claim.folder, client.access, base)
        pushed = pull_request.build_on_branch(client, claim, run_table.get(db, run_id))

        def store() -> None:
            _require_free(db, claim)
            claim_table.update(
                db,
                claim.id,
                state=ClaimState.OPEN if pull else ClaimState.WORKING,
                pushed=pushed,
                pr=claim.pr,
                pr_url=claim.pr_url,
                env_file=keep_environment(scope),
                trouble=None,
                tries=0,
            )

        yield Reopened(remote.tracking_ref(client.access, base), store)
    secrets.forget_unused_variables(db)


# The end of its run


def is_due(db: Database, claim: Claim) -> bool:
    """Whether `publish` has anything to do."""
    run = claim_table.run_of(db, claim)
    if not run:
        return claim.state is ClaimState.WORKING
    is_new = not run.ended_at or run.ended_at != claim.reported
    return claim.is_live and records.has_ended(run) and is_new


def publish_run(db: Database, run_id: int) -> None:
    claim = claim_table.of_run(db, run_id)
    if claim:
        publish(db, claim)


def publish(db: Database, claim: Claim, client: Client | None = None) -> Claim:
    """Push a run's work and open its pull request, or say why there is none. Then tell the person.

    What goes wrong becomes the claim's `trouble`. After one that may pass, this is still due, as
    it is after a full disk, which is raised.
    """
    with _alone(db, claim):
        claim = claim_table.get(db, claim.id)
        if not is_due(db, claim):
            return claim
        run = claim_table.run_of(db, claim)
        if not run:  # its swarm was reset or deleted
            claim_table.update(db, claim.id, state=ClaimState.FAILED)
        else:
            if not run.ended_at:
                records.end(db, run, RunResult(RunState.FAILED, records.in_brief(db, run).error))
            _publish(db, claim, run_table.get(db, run.id), client)
    secrets.forget_unused_variables(db)
    return claim_table.get(db, claim.id)


def _publish(db: Database, claim: Claim, run: StoredRun, client: Client | None) -> None:
    mask = secrets.mask(db.home)
    is_cancelled = run.outcome.state is RunState.CANCELLED
    trouble, is_over, end = None, True, None
    may_be_open = bool(claim.pushed and not claim.pr)  # then it is not given up without a look
    try:
        with ExitStack() as stack:
            if claim.pushed or not is_cancelled:
                client = client or stack.enter_context(client_of(db, claim))
                mask = mask_of(db, client)
                pull, may_be_open = pull_request.find(client, claim), False
                if pull and not claim.pr:
                    claim = pull_request.record(db, claim, pull)
                if pull and pull.state != "open":
                    cleanup.remove_merged(db, client, claim, run, pull)
                    end, trouble = ClaimState(pull.state), _left_unpushed(claim, run, pull)
                elif not is_cancelled:
                    pull_request.Publication(db, claim, run, client, mask).complete()
    except StorageError:
        raise
    except pull_request.Final as error:
        trouble = mask(str(error))
    except SwarmError as error:
        is_over = isinstance(error, pull_request.LASTING) and not may_be_open
        if claim.trouble and not is_over:
            return
        step = f"To try again, use `swarm run --resume {run.id}`."
        trouble = f"{mask(str(error)).rstrip()} {step if is_over else 'swarm keeps trying.'}"
    earlier = records.earlier_branch(db, run)
    with db.write():
        claim = claim_table.update(db, claim.id, trouble=trouble)
        if is_over:
            state = ClaimState.FAILED if claim.state is ClaimState.WORKING else claim.state
            claim_table.update(db, claim.id, state=state, reported=run.ended_at)
        if end:
            cleanup.let_go(db, claim, end)
        sender = records.store_news(db, run, earlier)
    if sender:
        notification.send(db, sender)


def _left_unpushed(claim: Claim, run: StoredRun, pull: Pull) -> str | None:
    """What the person is to know, if a pull request has ended before the run's result was in it."""
    outcome = run.outcome
    has_result = outcome.state is RunState.DONE and outcome.branch
    if has_result and outcome.commit not in (claim.pushed, pull.head):
        return f"{pull.url} is {pull.state}, so the run's latest work was not pushed."
    return None


@contextmanager
def _alone(db: Database, claim: Claim) -> Iterator[None]:
    with locks.holding(db.home.lock(f"claim-{claim.id}"), git.PATIENCE) as held:
        if not held:
            raise Conflict(f"Another process is still pushing run {claim.run_id}. Try again.")
        yield
