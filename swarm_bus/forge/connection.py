"""HTTP with a forge: its token, pages, ETags, rate limits and failures."""

import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from threading import Lock
from typing import Any, NamedTuple

import httpx

from swarm_bus import __version__
from swarm_bus.errors import TransportError
from swarm_bus.forge.access import GITHUB, Access, Refused
from swarm_bus.util.network import is_loopback
from swarm_bus.util.text import excerpt

_MAX_REMEMBERED = 5000
_MAX_ATTEMPTS = 6
_PAGE = 100


class Outage(TransportError):
    """The forge cannot answer now. `retry_at` is when its rate limit ends, or 0."""

    def __init__(self, message: str, retry_at: float = 0) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class _Answer(NamedTuple):
    data: Any
    etag: str | None
    next_page: str | None


_answers: dict[tuple[str, str], _Answer] = {}
"""By token and address. Clients share them, so what they all watch counts once when it changes."""
_remembering = Lock()


class Connection:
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

    def pages(
        self,
        url: str,
        key: str = "",
        query: dict[str, str] | None = None,
        until: Callable[[Any], bool] = lambda _: False,
    ) -> list[Any]:
        """A whole list, or its pages up to one whose last item meets `until`.

        Pages are asked for by number, so no link can lead the token away.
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
            may_have_more = is_gitea or answer.next_page or len(items) >= _PAGE
            if not new or not may_have_more or until(items[-1]):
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
