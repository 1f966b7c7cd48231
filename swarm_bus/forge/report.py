"""Keeping a page on a pull request, as one comment."""

import os
from bisect import bisect_left
from collections.abc import Mapping
from urllib.parse import quote

from swarm_bus.forge import access
from swarm_bus.forge.client import Client
from swarm_bus.model import Posted
from swarm_bus.util.page import Page, as_markdown, shortened

MAX_COMMENT_BYTES = 65_536  # GitHub counts characters, of which there are never more


def post(page: Page, number: int, key: str, kind: str, env: Mapping[str, str]) -> Posted:
    """Post the page, in place of the last one that this account posted there with the same key."""
    marker = f"<!-- swarm report: {quote(key, safe='')} -->"
    body = _within_limit(marker, page)
    with Client(access.find(kind, os.getcwd(), env)) as client:
        client.pull(number)  # an issue would take the comment too
        # Anyone can write the marker, and a reply can quote it: it proves nothing by itself.
        own = client.own_comments(number)
        earlier = [each for each in own if each.body.splitlines()[:1] == [marker]]
        if earlier:
            return Posted(client.edit_comment(earlier[-1].id, body).url, updated=True)
        return Posted(client.comment(number, body).url, updated=False)


def _within_limit(marker: str, page: Page) -> str:
    """The comment, with its longest blocks cut as far as they must be. Its markup is never cut."""

    def body(room: int) -> str:
        return f"{marker}\n{as_markdown(shortened(page, room))}"

    def is_too_long(room: int) -> bool:
        return len(body(room).encode()) > MAX_COMMENT_BYTES

    return body(bisect_left(range(MAX_COMMENT_BYTES), True, lo=1, key=is_too_long) - 1)
