"""One client for the REST APIs of GitHub and Gitea. It returns the records of `items.py`."""

import re
import time
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from swarm_bus.errors import Invalid, TransportError, suggest
from swarm_bus.forge.access import Access, Refused
from swarm_bus.forge.connection import Connection
from swarm_bus.forge.items import (
    Check,
    CheckState,
    Comment,
    Issue,
    Labelled,
    LineComment,
    Pull,
    Repository,
    Review,
)
from swarm_bus.util.text import excerpt

_MAX_NUMBER = 2**31 - 1
_ADDED = "label", "1"  # in Gitea's timeline
_RECHECK_CONFLICT = 900
_EAGER_READS = 5  # of one pull request in an hour. After them, a moved base waits for the recheck.
# Gitea merges nothing while it looks for conflicts, which it does after a push to either branch.
_STILL_CHECKING = "Please try again later"
_MERGE_PAUSES = 0.25, 0.5, 1, 2, 4, 8, 16, 0
_DRAFT = r"(?i)^(WIP:|\[WIP\]) *"  # Gitea's only mark of a draft is in its title
_NEUTRAL = ("neutral", "skipped", "warning")
_REVIEW_STATES = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENTED": "commented",
    "COMMENT": "commented",
    "DISMISSED": "dismissed",
}


class _Reading(NamedTuple):
    """An open pull request as last read, what it depended on, and its latest rationed reads."""

    pull: Pull
    own: object
    base: str | None
    times: tuple[float, ...]

    def is_due(self, base: str, now: float) -> bool:
        is_eager = len(self.times) < _EAGER_READS or now - self.times[0] >= 3600
        return (is_eager and base != self.base) or now - self.times[-1] >= _RECHECK_CONFLICT


class Client:
    """One repository, for one thread. Keep it while polling, so that unchanged answers are free."""

    def __init__(self, access: Access, patience: float = 120) -> None:
        self.access = access
        self._is_gitea = access.kind == "gitea"
        self._http = Connection(access, patience)
        self._repo = f"{self._http.api}/repos/{access.repo}"
        self._pulls: dict[int, _Reading] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    # The repository and its people.

    def repository(self) -> Repository:
        found = self._get("")
        rights = found.get("permissions") or {}
        return Repository(found["default_branch"], rights["push"] if rights.get("pull") else None)

    def labels(self) -> list[str]:
        found = self._list("/labels")
        if self._is_gitea:
            with suppress(Refused):  # unless the owner is an organisation, whose labels count too
                owner = self.access.repo.partition("/")[0]
                found += self._http.pages(f"{self._http.api}/orgs/{owner}/labels")
        return [each["name"] for each in found]

    def require_label(self, name: str) -> None:
        known = self.labels()
        if name.casefold() not in map(str.casefold, known):
            step = suggest(name, known) or " Create it there, or name another."
            raise Refused(f'{self.access.url} has no label "{excerpt(name, 80)}".{step}')

    def can_write(self, user: str) -> bool:
        if not user:
            return False
        try:
            found = self._get(f"/collaborators/{quote(user, safe='')}/permission")
        except Refused as error:
            if error.status == 404:
                return False
            if error.status == 403 and self._is_gitea:
                return user in self._gitea_writers()
            raise
        return found["permission"] in ("write", "admin", "owner")

    def _gitea_writers(self) -> list[str]:
        """Gitea gives others' permissions only to an admin. Anyone may ask who can be assigned.

        In a person's repository those are the writers. An organisation's has readers among them.
        """
        try:
            self._get("/teams")
        except Refused as error:
            if error.status == 405:
                return [each["login"] for each in self._get("/assignees")]
        raise Refused(
            f"Gitea tells only an admin of {self.access.url} who may write there. Use an admin's "
            "token.",
            403,
        )

    def delete_branch(self, branch: str) -> None:
        path = "branches" if self._is_gitea else "git/refs/heads"
        try:
            self._send("DELETE", f"/{path}/{quote(branch)}")
        except TransportError:
            if self._tip(branch):
                raise

    def _tip(self, branch: str) -> str:
        try:
            if self._is_gitea:
                return str(self._get(f"/branches/{quote(branch)}")["commit"]["id"])
            return str(self._get(f"/git/ref/heads/{quote(branch)}")["object"]["sha"])
        except Refused as error:
            if error.status != 404:
                raise
        return ""

    # Issues and comments.

    def issues(self, label: str) -> list[Issue]:
        """The open issues that have a label, oldest first."""
        # A comma would part two labels. Gitea ignores a label that it does not know.
        only = {} if "," in label else {"labels": label}
        found = map(_issue, self._list("/issues", state="open", **only))
        return sorted(
            (
                each
                for each in found
                if not each.is_pull and label.casefold() in map(str.casefold, each.labels)
            ),
            key=lambda each: each.number,
        )

    def issue(self, number: int) -> Issue:
        return _issue(self._get(f"/issues/{_number(number)}"))

    def labelled(self, number: int, label: str) -> Labelled | None:
        """Who last put a label on an issue, and when."""
        path = f"/issues/{_number(number)}/{'timeline' if self._is_gitea else 'events'}"
        events = self._list(path)
        labellings = [
            each
            for each in events
            if each.get("event") == "labeled" or (each.get("type"), each.get("body")) == _ADDED
        ]
        added = [
            each
            for each in labellings
            if (each.get("label") or {}).get("name", "").casefold() == label.casefold()
        ]
        if not added:
            return None
        last = max(added, key=lambda each: each["id"])
        since = {each.get("event") or each["type"] for each in events if each["id"] > last["id"]}
        renamed = bool(since & {"renamed", "change_title"})
        by = _login(last, "user" if self._is_gitea else "actor")
        latest = max(each["id"] for each in labellings)
        return Labelled(last["id"], by, _time(last["created_at"]), renamed, latest)

    def edited_at(self, number: int) -> float | None:
        """When an issue's text was last edited: 0 if never, and None if the forge does not tell.

        Neither REST API has this. Gitea's web page has it, but takes no token.
        """
        if self._is_gitea:
            address = f"{self.access.url}/issues/{_number(number)}/content-history/list"
            with suppress(TransportError):
                entries = (each["name"] for each in self._http.get(address).data["results"] or ())
                times = re.findall(r'<relative-time [^>]*datetime="([^"]+)"', "".join(entries))
                return max(map(_time, times), default=0)
            return None
        owner, _, name = self.access.repo.partition("/")
        issue = f"issue(number: {_number(number)}) {{ lastEditedAt }}"
        repository = f"repository(owner: $owner, name: $name) {{ {issue} }}"
        query = f"query($owner: String!, $name: String!) {{ {repository} }}"
        with suppress(Refused):
            found = self._http.graphql(query, owner=owner, name=name)["repository"]["issue"]
            return _time(found["lastEditedAt"]) if found["lastEditedAt"] else 0
        return None

    def comments(self, number: int) -> list[Comment]:
        return [_comment(each) for each in self._list(f"/issues/{_number(number)}/comments")]

    def own_comments(self, number: int) -> list[Comment]:
        """Those that the token's account wrote."""
        found = self.comments(number)
        account = self._account() if found else ""
        return [each for each in found if each.author == account]

    def _account(self) -> str:
        try:
            return str(self._http.get(f"{self._http.api}/user").data["login"])
        except Refused as error:
            if self._is_gitea or error.status != 403:
                raise
        # REST does not tell an app, such as Actions, its own name.
        name = self._http.graphql("query { viewer { login } }")["viewer"]["login"]
        return f"{name.removesuffix('[bot]')}[bot]"

    def comment(self, number: int, body: str) -> Comment:
        return _comment(self._send("POST", f"/issues/{_number(number)}/comments", body=body))

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        return _comment(self._send("PATCH", f"/issues/comments/{comment_id:d}", body=body))

    # Pull requests.

    def find_pull(self, branch: str) -> Pull | None:
        """The newest one, in any state, from a branch of this repository and not of a fork."""
        owner = self.access.repo.partition("/")[0]
        only = {} if self._is_gitea else {"head": f"{owner}:{branch}"}
        numbers = [
            each["number"]
            for each in self._list("/pulls", state="all", **only)
            if self._branch_of(each) == branch and not _is_from_fork(each)
        ]
        return self.pull(max(numbers)) if numbers else None

    def open_pulls(self) -> list[Pull]:
        """Those from this repository's own branches, and so from people with write access."""
        found = self._list("/pulls", state="open")
        return [self._pull(each) for each in found if not _is_from_fork(each)]

    def pulls_since(self, at: float) -> list[Pull]:
        """The same in any state, if they were opened then or later. The newest are listed first."""

        def is_older(raw: Any) -> bool:
            return _time(raw["created_at"]) < at

        found = self._http.pages(f"{self._repo}/pulls", query={"state": "all"}, until=is_older)
        return [self._pull(each) for each in found if not (is_older(each) or _is_from_fork(each))]

    def pull(self, number: int) -> Pull:
        """A pull request as it is now.

        GitHub's answer describes the whole repository too, so any push there makes it count
        again. So an open one is read only when it has changed, or a conflict may have arisen.
        """
        now = time.monotonic()
        own = base = None
        last = self._pulls.get(number)
        times: tuple[float, ...] = (now,)
        if last:
            head, base = self._tip(last.pull.branch), self._tip(last.pull.base)
            own = self._get(f"/issues/{number}")
            if (own, head) != (last.own, last.pull.head):
                times = last.times  # a change of its own is not rationed
            elif last.is_due(base, now):
                times = (*last.times[1 - _EAGER_READS :], now)
            else:
                return last.pull
        found = self._pull(self._get(f"/pulls/{_number(number)}"))
        if not self._is_gitea and found.state == "open" and found.conflict is not None:
            self._pulls[number] = _Reading(found, own, base, times)
        elif last:
            self._pulls[number] = last._replace(own=None)
        return found

    def open_pull(self, branch: str, base: str, title: str, body: str, draft: bool = False) -> Pull:
        fields: dict[str, object] = {"title": title, "draft": draft}
        if self._is_gitea:
            fields = {"title": f"WIP: {title}" if draft else title}
        return self._pull(self._send("POST", "/pulls", head=branch, base=base, body=body, **fields))

    def edit_pull(
        self,
        number: int,
        title: str | None = None,
        body: str | None = None,
        draft: bool | None = None,
    ) -> Pull:
        """Change what is given, and leave the rest."""
        path = f"/pulls/{_number(number)}"
        raw = self._get(path)
        old = self._pull(raw)
        draft = old.draft if draft is None else draft
        if self._is_gitea:
            title = f"WIP: {title or old.title}" if draft else title or old.title
        elif draft != old.draft:  # REST has no way to change it
            change = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            call = f"{change}(input: {{pullRequestId: $id}}) {{ clientMutationId }}"
            self._http.graphql(f"mutation($id: ID!) {{ {call} }}", id=raw["node_id"])
        fields = {"title": title, "body": body}
        changed = {key: text for key, text in fields.items() if text not in (None, raw[key])}
        return self._pull(self._send("PATCH", path, **changed) if changed else self._get(path))

    def merge(self, number: int, sha: str) -> None:
        """Merge it in a way that the repository allows, but only if its head is that commit."""
        settings = self._get("")
        path = f"/pulls/{_number(number)}/merge"
        if self._is_gitea:
            self._merge_on_gitea(path, settings.get("default_merge_style") or "merge", sha)
            return
        ways = {"merge": "merge_commit", "squash": "squash_merge", "rebase": "rebase_merge"}
        allowed = (way for way, key in ways.items() if settings.get(f"allow_{key}", True))
        self._send("PUT", path, sha=sha, merge_method=next(allowed, "merge"))

    def _merge_on_gitea(self, path: str, style: str, sha: str) -> None:
        for seconds in _MERGE_PAUSES:
            try:
                self._send("POST", path, Do=style, head_commit_id=sha)
                return
            except Refused as error:
                if not seconds or _STILL_CHECKING not in str(error):
                    raise
                time.sleep(seconds)

    def _pull(self, raw: Any) -> Pull:
        title, draft, mergeable = raw["title"], bool(raw.get("draft")), raw.get("mergeable")
        if self._is_gitea and draft:
            title, mergeable = re.sub(_DRAFT, "", title), None
        state = "merged" if raw.get("merged_at") else raw["state"]
        return Pull(
            number=raw["number"],
            url=raw["html_url"],
            title=title,
            body=raw["body"] or "",
            state=state,
            draft=draft,
            branch=self._branch_of(raw),
            head=raw["head"]["sha"],
            base=raw["base"]["ref"],
            base_head=raw["base"]["sha"],
            created_at=_time(raw["created_at"]),
            conflict=None if mergeable is None or state != "open" else not mergeable,
        )

    def _branch_of(self, pull: Any) -> str:
        """Once the branch is deleted, Gitea has its name only in the label."""
        return str(pull["head"]["label" if self._is_gitea else "ref"])

    # Checks and reviews.

    def checks(self, sha: str) -> list[Check]:
        """The latest result of each check on a commit."""
        commit = f"/commits/{quote(sha, safe='')}"
        found = [_status(each) for each in self._list(f"{commit}/status", "statuses")]
        if not self._is_gitea:
            found += map(_check_run, self._list(f"{commit}/check-runs", "check_runs"))
        return found

    def log(self, check: Check, lines: int = 60) -> str:
        """The end of a check's log, if the forge has one."""
        if check.job is None:
            return ""
        try:
            found = self._http.download(f"{self._repo}/actions/jobs/{check.job:d}/logs")
        except Refused:  # it has expired, or the token may not read Actions
            return ""
        # What follows the last error is the runner's cleaning up.
        errors = [index for index, line in enumerate(found) if "##[error]" in line]
        end = found[: errors[-1] + 1] if errors else found
        return "\n".join(re.sub(r"^\ufeff?\d{4}-[\d-]+T[\d:.]+Z ", "", x) for x in end[-lines:])

    def reviews(self, number: int) -> list[Review]:
        """Those that have been submitted, oldest first."""
        found = [
            Review(
                id=each["id"],
                author=_login(each),
                state="dismissed" if each.get("dismissed") else _REVIEW_STATES[each["state"]],
                body=each["body"] or "",
                commit=each["commit_id"] or "",
                at=_time(each["submitted_at"]),
            )
            for each in self._list(f"/pulls/{_number(number)}/reviews")
            if each["state"] in _REVIEW_STATES
        ]
        return sorted(found, key=lambda each: (each.at, each.id))

    def line_comments(self, number: int, review_id: int) -> list[LineComment]:
        if self._is_gitea:
            found = self._list(f"/pulls/{_number(number)}/reviews/{review_id:d}/comments")
            now, then = "position", "original_position"
        else:  # GitHub's list for one review gives places in the diff, and not lines
            found = self._list(f"/pulls/{_number(number)}/comments")
            now, then = "line", "original_line"
        return [
            LineComment(
                each["id"],
                _login(each),
                each["path"],
                each.get(now) or each.get(then) or None,
                each["body"],
            )
            for each in sorted(found, key=lambda each: each["id"])
            if each["pull_request_review_id"] == review_id
        ]

    def _get(self, path: str) -> Any:
        return self._http.get(self._repo + path).data

    def _list(self, path: str, key: str = "", /, **query: str) -> list[Any]:
        return self._http.pages(self._repo + path, key, query)

    def _send(self, method: str, path: str, /, **fields: object) -> Any:
        return self._http.send(method, self._repo + path, fields)


def _number(number: int) -> str:
    if not isinstance(number, int) or not 0 < number <= _MAX_NUMBER:
        raise Invalid(f"{number!r} is not the number of an issue or a pull request.")
    return f"{number:d}"


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _login(raw: Any, key: str = "user") -> str:
    """An account that has been deleted has none."""
    return str((raw.get(key) or {}).get("login", ""))


def _is_from_fork(pull: Any) -> bool:
    return bool((pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"])


def _issue(raw: Any) -> Issue:
    return Issue(
        number=raw["number"],
        url=raw["html_url"],
        title=raw["title"],
        body=raw["body"] or "",
        author=_login(raw),
        state=raw["state"],
        labels=tuple(each["name"] for each in raw["labels"] or ()),
        created_at=_time(raw["created_at"]),
        updated_at=_time(raw["updated_at"]),
        is_pull=bool(raw.get("pull_request")),
        closed_at=_time(raw["closed_at"]) if raw.get("closed_at") else None,
    )


def _comment(raw: Any) -> Comment:
    times = _time(raw["created_at"]), _time(raw["updated_at"])
    return Comment(raw["id"], raw["html_url"], _login(raw), raw["body"] or "", *times)


def _state(result: str | None) -> CheckState:
    if result in (None, "pending"):
        return "pending"
    return "passed" if result == "success" else "neutral" if result in _NEUTRAL else "failed"


def _status(raw: Any) -> Check:
    state = _state(raw.get("state") or raw["status"])
    texts = raw["description"] or "", raw["target_url"] or ""
    return Check(f"status-{raw['id']}", raw["context"], state, *texts)


def _check_run(raw: Any) -> Check:
    said = (raw["output"].get(part) for part in ("title", "summary", "text"))
    return Check(
        id=f"run-{raw['id']}",
        name=raw["name"],
        state=_state(raw["conclusion"]),
        description="\n".join(filter(None, said)),
        url=raw["html_url"] or "",
        job=raw["id"] if (raw["app"] or {}).get("slug") == "github-actions" else None,
    )
