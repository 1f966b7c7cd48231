"""Which values are secrets, and keeping them out of text."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")
Secret = tuple[str, str]
"""A name, which may be shown, and a value, which may not."""

TOKEN = "token"
"""The name of each of swarm's own."""
WEB_PREFIX = "swarm_web_"
"""The page's links and sessions are stored only as hashes, so the mask knows them by this."""
FORGE_TOKENS = (
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "GITEA_SERVER_TOKEN",
    "FORGEJO_TOKEN",
    "SWARM_FORGE_TOKEN",
)
_SHORTEST = 8  # masking a value as short as a word would take real words with it
_SHORTEST_START = 12  # the same, for what is left of one where a text has been cut short
_SECRET_NAME = (
    r"(?i)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(^|_)(PASS|PAT)|_PWD)S?(?![a-z])"
)
_NAME_OF_A_PLACE = r"(?i)_(FILE|PATH|DIR)$"
_PASSWORD_IN_URL = r"://[^/:@\s]*:([^/@\s]+)@"
# What a screen puts between the rows of a long line, and characters that are drawn as nothing.
_GAP = r"\s│┃\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
# Records are found by these fields, which a password such as "postgres" must not spoil.
_IDENTIFIERS = {"name", "swarm", "entry", "owner", "agent", "branch", "id", "commit", "base"}


def in_variables(env: Mapping[str, str]) -> Iterator[Secret]:
    """The values of those that are named like secrets, and the password in any URL."""
    for name, value in env.items():
        if _is_secret_name(name):
            yield name, value
        elif "://" in value:
            yield from ((f"{name}_PASSWORD", each) for each in re.findall(_PASSWORD_IN_URL, value))


@cache
def _is_secret_name(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name) and not re.search(_NAME_OF_A_PLACE, name))


def without_forge(env: Mapping[str, str]) -> dict[str, str]:
    """An environment without the tokens of GitHub and Gitea, to which only swarm talks."""
    return {name: value for name, value in env.items() if name not in FORGE_TOKENS}


class Mask:
    """Puts `[NAME]` in place of each secret, also where that is wrapped or has been cut short."""

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._names = {
            _without_gaps(spelling): name
            for name, value in secrets
            for line in map(str.strip, value.splitlines())
            if len(line) >= _SHORTEST
            for spelling in (line, json.dumps(line)[1:-1])
        }
        self._beginnings = {WEB_PREFIX, *(secret[:_SHORTEST_START] for secret in self._names)}

    def __call__(self, text: str) -> str:
        joined = _without_gaps(text)
        if not any(map(joined.__contains__, self._beginnings)):
            return text
        found = sorted(self._find(joined))
        places = [char.start() for char in re.finditer(f"[^{_GAP}]", text)]
        parts = []
        done = 0
        for start, end, name in found:
            if places[start] >= done:
                parts += [text[done : places[start]], name]
            elif places[end - 1] >= done:  # it overlaps the last one, and goes further
                parts[-1] = name
            done = max(done, places[end - 1] + 1)
        parts[1::2] = [f"[{name}]" for name in parts[1::2]]
        return "".join([*parts, text[done:]])

    def after(self, before: str, text: str) -> str:
        """A part of a longer text, which may begin with the end of a secret."""
        whole = self(before + text)
        return whole[len(os.path.commonprefix([self(before), whole])) :]  # noqa: RUF071

    def record(self, value: T) -> T:
        """A named tuple with each text in it masked, at any depth."""
        return cast(T, self._within(value))

    def _within(self, value: Any) -> Any:
        if type(value) is str:
            return self(value)
        if hasattr(value, "_fields"):
            fields = zip(value._fields, value, strict=True)
            return value._make(
                self._within(each) if each and name not in _IDENTIFIERS else each
                for name, each in fields
            )
        if isinstance(value, dict):
            kept = {key: value[key] for key in _IDENTIFIERS if isinstance(value.get(key), str)}
            return {key: self._within(each) for key, each in value.items()} | kept
        return type(value)(map(self._within, value)) if isinstance(value, (tuple, list)) else value

    def _find(self, text: str) -> Iterator[tuple[int, int, str]]:
        for match in re.finditer(WEB_PREFIX + "[0-9a-f]{8,40}", text):
            yield match.start(), match.end(), TOKEN
        for secret, name in self._names.items():
            beginning = secret[:_SHORTEST_START]
            start = text.find(beginning) if secret else -1
            while start >= 0:
                same = os.path.commonprefix([secret, text[start : start + len(secret)]])  # noqa: RUF071
                end = start + len(same)
                is_cut = end == len(text) or text.startswith(("…", "..."), end)
                if is_cut or same == secret:
                    yield start, end, name
                start = text.find(beginning, start + 1)


def quoted_in(text: str, secrets: Iterable[Secret]) -> dict[str, str]:
    """Those that a text holds whole."""
    return {name: value for name, value in secrets if len(value) >= _SHORTEST and value in text}


def _without_gaps(text: str) -> str:
    return re.sub(f"[{_GAP}]+", "", text)
