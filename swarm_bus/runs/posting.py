"""Keeping a page on a pull request, as one comment."""

from bisect import bisect_left
from collections.abc import Mapping
from urllib.parse import quote

from swarm_bus.links.github import MAX_COMMENT_BYTES, PullRequest
from swarm_bus.model import Posted
from swarm_bus.runs.markdown import as_markdown
from swarm_bus.runs.page import Page, shortened


def post(page: Page, number: int, key: str, env: Mapping[str, str]) -> Posted:
    """Post the page, in place of the last one that this account posted there with the same key."""
    marker = f"<!-- swarm report: {quote(key, safe='')} -->"
    body = _within_limit(marker, page)
    request = PullRequest(number, env)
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
