"""Keeping a page on a GitHub pull request, as one comment, through the user's own `gh`."""

import json
import shutil
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from swarm_bus.errors import Invalid, TransportError
from swarm_bus.model import Posted
from swarm_bus.system import programs
from swarm_bus.util.page import Page, as_markdown, shortened
from swarm_bus.util.text import excerpt

MAX_COMMENT_BYTES = 65_536  # GitHub counts characters, of which there are never more
_MAX_NUMBER = 2**31 - 1
_PATIENCE = 120
_ADD = """mutation($id: ID!, $body: String!) {
  addComment(input: {subjectId: $id, body: $body}) { commentEdge { node { url } } }
}"""
_UPDATE = """mutation($id: ID!, $body: String!) {
  updateIssueComment(input: {id: $id, body: $body}) { issueComment { url } }
}"""
# These would have gh colour its JSON.
_STYLING = ("GH_FORCE_TTY", "CLICOLOR_FORCE")


def post(page: Page, number: int, key: str, env: Mapping[str, str]) -> Posted:
    """Post the page, in place of the last one that this account posted there with the same key."""
    marker = f"<!-- swarm report: {quote(key, safe='')} -->"
    body = _within_limit(marker, page)
    request = _PullRequest(number, env)
    # Anyone can write the marker, and a reply can quote it: it proves nothing by itself.
    earlier = [each for each in request.own_comments if each.body.splitlines()[:1] == [marker]]
    if earlier:
        return Posted(request.edit(earlier[-1], body), updated=True)
    return Posted(request.comment(body), updated=False)


def _within_limit(marker: str, page: Page) -> str:
    """The comment, with its longest blocks cut as far as they must be. Its markup is never cut."""

    def body(room: int) -> str:
        return f"{marker}\n{as_markdown(shortened(page, room))}"

    def is_too_long(room: int) -> bool:
        return len(body(room).encode()) > MAX_COMMENT_BYTES

    return body(bisect_left(range(MAX_COMMENT_BYTES), True, lo=1, key=is_too_long) - 1)


class _Comment(NamedTuple):
    id: str
    body: str


class _PullRequest:
    """One of the repository that gh finds: by GH_REPO, or else around the current folder."""

    def __init__(self, number: int, env: Mapping[str, str]) -> None:
        if not isinstance(number, int) or not 0 < number <= _MAX_NUMBER:
            raise Invalid(f"{number!r} is not the number of a pull request.")
        self._env = {name: value for name, value in env.items() if name not in _STYLING}
        found = self._gh("pr", "view", f"{number:d}", "--json", "id,url,comments")
        self._id = found["id"]
        self._host = urlsplit(found["url"]).netloc
        # GitHub says whose each comment is. A token of Actions may not ask for its own user.
        self.own_comments = [
            _Comment(each["id"], each["body"])
            for each in found["comments"]
            if each.get("viewerDidAuthor")
        ]

    def comment(self, body: str) -> str:
        """Add a comment, and return its address."""
        added = self._mutate(_ADD, self._id, body)["addComment"]
        return str(added["commentEdge"]["node"]["url"])

    def edit(self, comment: _Comment, body: str) -> str:
        """Replace a comment's text, and return its address."""
        updated = self._mutate(_UPDATE, comment.id, body)["updateIssueComment"]
        return str(updated["issueComment"]["url"])

    def _mutate(self, query: str, subject: str, body: str) -> Any:
        request = json.dumps({"query": query, "variables": {"id": subject, "body": body}})
        # `gh api` would go to its default host, whichever one the repository is on.
        options = "--hostname", self._host, "--input", "-"
        return self._gh("api", "graphql", *options, stdin=request)["data"]

    def _gh(self, *args: str, stdin: str = "") -> Any:
        program = shutil.which("gh", path=self._env.get("PATH"))
        if not program:
            raise TransportError("Posting needs GitHub's gh. Install it: https://cli.github.com")
        done = programs.run([program, *args], stdin=stdin, env=self._env, timeout=_PATIENCE)
        if done.returncode:
            raise TransportError(f"gh failed: {excerpt(done.stderr.removeprefix('gh: '), 500)}")
        try:
            return json.loads(done.stdout)
        except ValueError:
            raise TransportError(f"gh answered with no JSON: {excerpt(done.stdout, 100)}") from None
