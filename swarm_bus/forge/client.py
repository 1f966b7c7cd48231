"""One client for the REST APIs of GitHub and Gitea, with records that hide their differences."""

import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from itertools import count
from threading import Lock
from typing import Any, Literal, NamedTuple, Self
from urllib.parse import quote

import httpx

from swarm_bus import __version__
from swarm_bus.errors import Invalid, TransportError, suggest
from swarm_bus.forge.access import GITHUB, Access
from swarm_bus.forge.access import Refused as Refused
from swarm_bus.util.network import is_loopback
from swarm_bus.util.text import excerpt

_MAX_NUMBER = 2**31 - 1
_MAX_REMEMBERED = 5000
_MAX_ATTEMPTS = 6
_PAGE = 100
_ADDED = "label", "1"  # in Gitea's timeline
_RECHECK_CONFLICT = 900
_EAGER_READS = 5  # of one pull request in an hour. After them, a moved base waits for the recheck.
_DRAFT = r"(?i)^(WIP:|\[WIP\]) *"  # Gitea's only mark of a draft is in its title
_PASSED = ("success", "neutral", "skipped", "warning")
_REVIEW_STATES = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENTED": "commented",
    "COMMENT": "commented",
    "DISMISSED": "dismissed",
}


class Outage(TransportError):
    """The forge cannot answer now. `retry_at` is when its rate limit ends, or 0."""

    def __init__(self, message: str, retry_at: float = 0) -> None:
        super().__init__(message)
        self.retry_at = retry_at


# What the forge says. Times are by its clock, in whole seconds.


@dataclass(frozen=True)
class Repository:
    default_branch: str
    can_push: bool | None
    """None if the forge does not say, as to a token of Actions."""


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    author: str
    state: str
    labels: tuple[str, ...]
    created_at: float
    updated_at: float
    is_pull: bool
    closed_at: float | None


@dataclass(frozen=True)
class Labelled:
    id: int
    by: str
    at: float
    renamed_since: bool


@dataclass(frozen=True)
class Comment:
    id: int
    url: str
    author: str
    body: str
    created_at: float
    updated_at: float


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    title: str
    body: str
    state: str
    """It is open, closed or merged."""
    draft: bool
    branch: str
    head: str
    base: str
    base_head: str
    created_at: float
    conflict: bool | None
    """None if it is not known. Gitea says True while it works that out, so confirm it with git."""


@dataclass(frozen=True)
class Check:
    id: str
    name: str
    state: Literal["pending", "passed", "failed"]
    description: str
    url: str
    job: int | None = None
    """The job of GitHub Actions that has its log."""


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    state: str
    """It is approved, changes_requested, commented or dismissed."""
    body: str
    commit: str
    at: float


@dataclass(frozen=True)
class LineComment:
    id: int
    author: str
    """Not always the reviewer: Gitea files anyone's reply under the review."""
    path: str
    line: int | None
    body: str


class _Reading(NamedTuple):
    """An open pull request as last read, what it then depended on, and when it was read lately."""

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
        self._http = _Connection(access, patience)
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
        added = [
            each
            for each in events
            if each.get("event") == "labeled" or (each.get("type"), each.get("body")) == _ADDED
            if (each.get("label") or {}).get("name", "").casefold() == label.casefold()
        ]
        if not added:
            return None
        last = max(added, key=lambda each: each["id"])
        since = {each.get("event") or each["type"] for each in events if each["id"] > last["id"]}
        renamed = bool(since & {"renamed", "change_title"})
        by = _login(last, "user" if self._is_gitea else "actor")
        return Labelled(last["id"], by, _time(last["created_at"]), renamed)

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

    def pull(self, number: int) -> Pull:
        """A pull request as it is now.

        GitHub's answer describes the whole repository too, so any push there makes it count
        again. So an open one is read only when it has changed, or a conflict may have arisen.
        """
        now = time.monotonic()
        own = base = None
        last = self._pulls.get(number)
        if last:
            head, base = self._tip(last.pull.branch), self._tip(last.pull.base)
            own = self._get(f"/issues/{number}")
            if (own, head) == (last.own, last.pull.head) and not last.is_due(base, now):
                return last.pull
        found = self._pull(self._get(f"/pulls/{_number(number)}"))
        if not self._is_gitea and found.state == "open" and found.conflict is not None:
            earlier = last.times[1 - _EAGER_READS :] if last else ()
            self._pulls[number] = _Reading(found, own, base, (*earlier, now))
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
            style = settings.get("default_merge_style") or "merge"
            self._send("POST", path, Do=style, head_commit_id=sha)
            return
        ways = {"merge": "merge_commit", "squash": "squash_merge", "rebase": "rebase_merge"}
        allowed = (way for way, key in ways.items() if settings.get(f"allow_{key}", True))
        self._send("PUT", path, sha=sha, merge_method=next(allowed, "merge"))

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


def _state(result: str | None) -> Literal["pending", "passed", "failed"]:
    return "pending" if result in (None, "pending") else "passed" if result in _PASSED else "failed"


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


# HTTP.


class _Answer(NamedTuple):
    data: Any
    etag: str | None
    next_page: str | None


_answers: dict[tuple[str, str], _Answer] = {}
"""By token and address. Clients share them, so what they all watch counts once when it changes."""
_remembering = Lock()


class _Connection:
    """Requests with the token, which goes to the API's own origin and nowhere else."""

    def __init__(self, access: Access, patience: float) -> None:
        self._access = access
        self._patience = patience
        self._limited_until = 0.0
        self._site = httpx.URL(access.site)
        self._headers = {"Authorization": f"Bearer {access.token}"}
        if access.kind == "gitea":
            self.api = f"{access.site}/api/v1"
        else:
            is_hosted = self._site.host == GITHUB or self._site.host.endswith(".ghe.com")
            self.api = f"https://api.{self._site.host}" if is_hosted else f"{access.site}/api/v3"
            self._headers["Accept"] = "application/vnd.github+json"
            self._headers["X-GitHub-Api-Version"] = "2022-11-28"
        self._session = httpx.Client(
            headers={"User-Agent": f"swarm/{__version__}"},
            timeout=httpx.Timeout(60, connect=10),
            trust_env=not is_loopback(self._site.host),
            verify=self._site.scheme == "https",  # loading certificates is slow
        )

    def close(self) -> None:
        self._session.close()

    def get(self, url: str) -> _Answer:
        key = self._access.token, url
        known = _answers.get(key)
        condition = {"If-None-Match": known.etag} if known and known.etag else {}
        response = self._request("GET", url, headers=condition)
        if known and response.status_code == 304:
            answer = known
        else:
            following = response.links.get("next", {}).get("url")
            answer = _Answer(self._json(response), response.headers.get("ETag"), following)
        with _remembering:
            _answers.pop(key, None)
            if answer.etag:
                _answers[key] = answer
            if len(_answers) > _MAX_REMEMBERED:
                del _answers[next(iter(_answers))]
        return answer

    def pages(self, url: str, key: str = "", query: dict[str, str] | None = None) -> list[Any]:
        """A whole list. Pages are asked for by number, so no link can lead the token away.

        Gitea links only some of its lists, and gives others whole for any page. And a full page
        that has not changed may have gained a successor. So those are read until nothing is new.
        """
        is_gitea = self._access.kind == "gitea"
        size = {"limit" if is_gitea else "per_page": str(_PAGE)}
        found: dict[object, Any] = {}
        address = httpx.URL(url, params=(query or {}) | size)
        for page in count(2):
            answer = self.get(str(address))
            items = (answer.data[key] if key else answer.data) or []
            new = {each["id"]: each for each in items if each["id"] not in found}
            found |= new
            if not new or not (is_gitea or answer.next_page or len(items) >= _PAGE):
                break
            if answer.next_page and not is_gitea:  # it may hold a cursor
                address = httpx.URL(url, params=httpx.URL(answer.next_page).params)
            else:
                address = address.copy_remove_param("after").copy_set_param("page", page)
        return list(found.values())

    def send(self, method: str, url: str, fields: dict[str, object]) -> Any:
        response = self._request(method, url, json=fields or None)
        return self._json(response) if response.content else None

    def graphql(self, query: str, **variables: str) -> Any:
        url = f"{self.api.removesuffix('/v3')}/graphql"
        answer = self.send("POST", url, {"query": query, "variables": variables})
        if answer.get("errors"):
            raise Refused(f"{self._site.host} refused: {self._words(answer)}. Check the token.")
        return answer["data"]

    def download(self, url: str) -> list[str]:
        """The last lines of a file that the API keeps elsewhere, which is not given the token."""
        response = self._request("GET", url, may_point_away=True)
        if not response.next_request:
            return response.text.splitlines()
        try:
            with self._session.stream("GET", response.next_request.url) as file:
                file.raise_for_status()
                return list(deque((line[:1000] for line in file.iter_lines()), 5000))
        except httpx.HTTPError:
            raise Refused(f"The log cannot be fetched. Read it at {self._access.url}.") from None

    def _request(
        self,
        method: str,
        url: str,
        *,
        headers: dict[str, str] | None = None,
        json: object = None,
        may_point_away: bool = False,
    ) -> httpx.Response:
        deadline = time.time() + self._patience
        for _ in range(_MAX_ATTEMPTS):
            if self._limited_until > deadline:
                break
            time.sleep(max(0, self._limited_until - time.time()))
            try:
                response = self._session.request(
                    method, url, headers=self._headers | (headers or {}), json=json
                )
            except httpx.HTTPError as error:
                raise self._outage(self._words(str(error) or type(error).__name__)) from None
            if _is_rate_limit(response):
                self._limited_until = time.time() + _wait_asked_by(response)
            elif response.next_request and not may_point_away:
                url = self._moved_to(response.next_request, method)
            elif response.is_error:
                raise self._failure(response)
            else:
                return response
        if self._limited_until <= time.time():
            raise self._outage("it redirects in a loop")
        until = time.strftime("%H:%M", time.localtime(self._limited_until + 59))
        message = f"The rate limit of {self._site.host} is used up. Try again at {until}."
        raise Outage(message, self._limited_until)

    def _moved_to(self, request: httpx.Request, method: str) -> str:
        """A repository that has been renamed answers from its new address."""
        api, url = httpx.URL(self.api), request.url
        if (url.scheme, url.netloc, request.method) != (api.scheme, api.netloc, method):
            raise Refused(
                f"{self._access.url} redirects to {url.scheme}://{url.host}, and swarm does not "
                "follow with the token. If the repository has moved, correct origin or GH_REPO."
            )
        return str(url)

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise self._outage("its answer is not JSON") from None

    def _outage(self, why: str) -> Outage:
        return Outage(f"{self._access.site} does not answer properly ({why}). Try again later.")

    def _failure(self, response: httpx.Response) -> TransportError:
        status, access = response.status_code, self._access
        if status >= 500 or status == 408:
            return self._outage(f"HTTP {status}")
        said = f"HTTP {status}"
        with suppress(ValueError):
            said = self._words(response.json()) or said
        numbered = re.search(r"/(issue|pull)s/(\d+)$", response.url.path)
        if status == 401:
            message = f"{access.site} does not accept the token. {access.how_to_log_in}"
        elif status == 403:
            message = f"{access.url} refused: {said}. Give the token that permission."
        elif status in (404, 410) and numbered:
            thing = "issue" if numbered[1] == "issue" else "pull request"
            message = f"{access.url} has no {thing} {numbered[2]}. Check the number and the token."
        elif status == 404:
            message = (
                f"{access.url} was not found as a repository on {access.kind}, or lacks what was "
                "asked for. Check origin or GH_REPO, the team file's forge, and the token's access."
            )
        else:
            message = f"{access.url} refused: {said}. Look at it there."
        return Refused(message, status)

    def _words(self, said: Any) -> str:
        """What a failure says for itself, on one line and without the token."""
        if isinstance(said, dict):
            details = (
                x.get("message") if isinstance(x, dict) else x for x in said.get("errors") or ()
            )
            said = ": ".join(str(each) for each in (said.get("message"), *details) if each)
        return excerpt(str(said).replace(self._access.token, "[token]"), 300).rstrip(".")


def _is_rate_limit(response: httpx.Response) -> bool:
    return response.status_code == 429 or (
        response.status_code == 403
        and (
            response.headers.get("X-RateLimit-Remaining") == "0"
            or "Retry-After" in response.headers
            or "rate limit" in response.text.lower()
        )
    )


def _wait_asked_by(response: httpx.Response) -> float:
    """In seconds. The time of a reset is read by the forge's clock, which may differ from ours."""
    headers = response.headers
    with suppress(KeyError, ValueError):
        return max(1, int(headers["Retry-After"]))
    with suppress(KeyError, ValueError):
        if headers["X-RateLimit-Remaining"] == "0":
            now = parsedate_to_datetime(headers["Date"]).timestamp()
            return max(1, int(headers["X-RateLimit-Reset"]) - now)
    return 60
