"""A claim's branch and pull request on the forge: finding them, pushing, opening and explaining."""

from contextlib import suppress
from itertools import count

from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.forge import claim_table, remote, texts
from swarm_bus.forge.access import Refused
from swarm_bus.forge.claim_table import Claim, ClaimState
from swarm_bus.forge.client import Client
from swarm_bus.forge.items import Pull
from swarm_bus.model import Run, RunState
from swarm_bus.runs import records, report
from swarm_bus.store import Database
from swarm_bus.store.run_table import Place, StoredRun
from swarm_bus.system.git import Repository
from swarm_bus.util.secrets import Mask
from swarm_bus.worktrees import Worktrees, own_work

REWRITTEN = (
    "Someone has rewritten its branch, and swarm would bring old commits back. "
    "Finish it on the forge, or close it and start a new run."
)
LASTING = Refused, Conflict, Invalid, NotFound
"""Any other error may pass by itself, such as an outage or a git that has died."""


class Final(Conflict):
    """Resuming the run would not help."""


def public(claim: Claim, mask: Mask, text: str) -> str:
    """A text for the forge, without secrets or the place of the user's checkout."""
    return mask(text).replace(claim.folder, ".")


def find(client: Client, claim: Claim) -> Pull | None:
    """A kill or a full disk may have come between opening it and recording that."""
    if claim.pr:
        return client.pull(claim.pr)
    return client.find_pull(claim.branch) if claim.branch and claim.pushed else None


def record(db: Database, claim: Claim, pull: Pull) -> Claim:
    return claim_table.update(db, claim.id, pr=pull.number, pr_url=pull.url, state=ClaimState.OPEN)


def _tip_of(client: Client, claim: Claim, repo: Repository) -> str:
    """The commit of its branch on the forge, which this fetches, or nothing."""
    head = claim.branch and remote.head(claim.folder, client.access, claim.branch)
    if claim.branch and head and not repo.resolve(f"{head}^{{commit}}"):
        remote.fetch(claim.folder, client.access, claim.branch)
    return head or ""


def build_on_branch(client: Client, claim: Claim, run: StoredRun) -> str | None:
    """Bring the worktrees up to what is on the forge, and return what swarm has pushed of that."""
    if not (claim.branch and records.has_ended(run)):
        return claim.pushed
    trees = Worktrees(claim.folder, run.swarm)
    head = _tip_of(client, claim, trees.repo)
    result = run.outcome.branch and run.outcome.commit
    for pushed in (result, claim.pushed):  # a kill may have come before a push was recorded
        if pushed and trees.repo.contains(head, pushed):
            remote.bring_up_to(trees, head)
            return pushed
    if claim.pr:
        raise Conflict(f"Run {run.id} cannot add to {claim.pr_url}. {REWRITTEN}")
    return claim.pushed


class Publication:
    """One try at bringing one end of a run to the forge."""

    def __init__(
        self, db: Database, claim: Claim, run: StoredRun, client: Client, mask: Mask
    ) -> None:
        self._db = db
        self._claim = claim
        self._stored = run
        self._client = client
        self._mask = mask
        self._run: Run = mask.record(report.of_run(db, run))

    def complete(self) -> None:
        claim, outcome = self._claim, self._stored.outcome
        if not claim.pr and claim.issue and self._client.issue(claim.issue).state != "open":
            self._set(state=ClaimState.ISSUE_CLOSED)
            raise Conflict(f"Issue {claim.issue} has been closed, so no pull request was opened.")
        if outcome.state is not RunState.DONE or not (outcome.branch and outcome.commit):
            self._explain()
            return
        try:
            if self._push(outcome.branch, outcome.commit):
                self._open(outcome.commit)
        except LASTING as error:
            with suppress(*LASTING):  # the person hears of the first
                self._explain(self._mask(str(error)))
            raise

    def _push(self, own: str, commit: str) -> bool:
        """False if the pull request has lost commits, or has some that the work lacks."""
        claim, where = self._claim, self._client.access
        repo = Repository(claim.folder)
        branch, head = claim.branch or "", _tip_of(self._client, claim, repo)
        if not claim.pushed and not repo.contains(head, commit):
            branch, head = self._name_branch(own), ""  # one that was only chosen may be taken now
        if claim.pushed and (head or claim.pr) and not repo.contains(head, claim.pushed):
            self._hold_back(Final(f"Nothing was pushed to {branch}. {REWRITTEN}"))
            return False
        if head and not repo.contains(commit, head) and not repo.contains(head, commit):
            if claim.pr:
                lack = "Nothing was pushed, as the pull request has commits that the work lacks."
                self._hold_back(Conflict(f"{lack} Ask the team to merge {head}."))
                return False
            branch, head = self._name_branch(own), ""  # someone else is at work on it
        if not repo.contains(head, commit):
            self._require_none_of_users(repo, commit, head)
            remote.push(claim.folder, where, commit, branch)
        self._set(pushed=commit)
        return True

    def _hold_back(self, why: Conflict) -> None:
        """Tell a person who waits. In the background, following the pull request sees to it."""
        if self._stored.request.place is not Place.BACKGROUND or not self._claim.pr:
            raise why

    def _require_none_of_users(self, repo: Repository, commit: str, head: str) -> None:
        """A member may have merged the user's own branch, with what they have not pushed."""
        published = f"--glob={remote.tracking_ref(self._client.access, '*')}", head
        new = repo.git("rev-list", commit, "--not", *filter(None, published))
        private = own_work.of_user(Worktrees(repo.root, self._stored.swarm), new.split())
        if private:
            raise Conflict(
                f"The work has {min(private)[:8]}, a commit of the user's own that is "
                "not on the forge. So nothing was pushed. Push that first, or start a new run."
            )

    def _name_branch(self, own: str) -> str:
        """The name of the run's branch, unless a run in another state folder has used that."""
        names = (f"{own}-{number}" if number > 1 else own for number in count(1))
        name = next(
            name
            for name in names
            if not remote.head(self._claim.folder, self._client.access, name)
            and not self._client.find_pull(name)
        )
        self._set(branch=name, pushed=None)
        return name

    def _open(self, commit: str) -> None:
        claim, client, run = self._claim, self._client, self._run
        request = self._stored.request
        log = "log", "--no-show-signature", "--reverse", "-z", "--format=%B"
        repo, span = Repository(claim.folder), (commit, f"^{request.base}", "--")
        messages = repo.git(*log, *span)
        listed = self._public(repo.git(*log, "--no-merges", *span))
        subjects = [each.partition("\n")[0] for each in listed.split("\0")[:-1]]
        closed = texts.other_issues_closed(claim, messages, request.prompt or "")
        pull = find(client, claim)
        body = self._public(texts.description(claim, run, subjects, closed))
        if not pull:
            title = texts.title(claim, self._public(run.prompt or ""), subjects or [commit])
            is_draft = not run.checked or bool(closed)
            try:
                pull = client.open_pull(claim.branch or "", claim.base, title, body, draft=is_draft)
            except Refused:  # the forge may just have finished a killed process's request
                pull = find(client, claim)
                if not pull:
                    raise
        elif claim.pr and closed:
            mark = f"<!-- swarm: closes {len(closed)} more -->"
            if texts.would_close(closed) not in pull.body and not self._has_said(claim.pr, mark):
                client.edit_pull(claim.pr, draft=True)
                client.comment(claim.pr, f"{mark}\n{texts.would_close(closed)}")
        if claim.pr:
            is_ready = run.checked and not closed and texts.UNCHECKED in pull.body
            body = texts.with_facts_of(body, pull.body)
            client.edit_pull(claim.pr, body=body, draft=False if is_ready else None)
        self._claim = record(self._db, claim, pull)
        self._link(pull.number)

    def _link(self, number: int) -> None:
        """A person may have opened it, from the branch that swarm had pushed."""
        self._say(texts.mark_of_pull(number), f"swarm's work on this is in #{number}.")

    def _explain(self, refusal: str | None = None) -> None:
        if self._claim.pr:
            body = self._client.pull(self._claim.pr).body
            self._client.edit_pull(self._claim.pr, body=texts.with_cost_of(self._run, body))
            self._link(self._claim.pr)
        else:
            mark = texts.mark_of_end(self._stored.ended_at or 0)
            self._say(mark, self._public(texts.why_no_pull(self._run, refusal)))

    def _say(self, mark: str, text: str) -> None:
        """On the issue, if there is one, and once."""
        if self._claim.issue and not self._has_said(self._claim.issue, mark):
            self._client.comment(self._claim.issue, f"{mark}\n{text}")

    def _has_said(self, number: int, mark: str) -> bool:
        return any(each.body.startswith(mark) for each in self._client.own_comments(number))

    def _public(self, text: str) -> str:
        return public(self._claim, self._mask, text)

    def _set(self, **fields: object) -> None:
        self._claim = claim_table.update(self._db, self._claim.id, **fields)
