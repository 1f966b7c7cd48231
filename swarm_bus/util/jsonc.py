"""JSON with comments and trailing commas, as some hosts allow in their settings."""

import re

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENTS = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMAS = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)


def without_comments(text: str) -> str:
    """The text with spaces for its comments, so that all else keeps its line and its offset."""
    return _COMMENTS.sub(_blank, text)


def strict(text: str) -> str:
    """The same, with spaces for trailing commas too: what a JSON parser takes."""
    return _TRAILING_COMMAS.sub(_blank, without_comments(text))


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0]
