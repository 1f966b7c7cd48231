"""Edits to a JSON document that leave every other byte as its owner wrote it."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from swarm_bus.util import jsonc

_Path = Sequence[str | int]

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:\ufeff]*")


class _Item(NamedTuple):
    """A member of an object or array, with where in the text it and its value start, and end."""

    key: str | int
    start: int
    value: int
    end: int


class JsonText:
    """Valid JSON text, perhaps with comments. Additions follow its indentation and line ends."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._strict = jsonc.strict(text)
        self._parsed: Any = None
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indent = re.search(r"\n([ \t]+)\S", self._strict)
        self._indent = indent[1] if indent else "  "

    def get(self, path: _Path) -> Any:
        """The value at the path, or None."""
        if self._parsed is None:
            self._parsed = json.loads(self._strict.removeprefix("\ufeff"))
        value = self._parsed
        for key in path:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        return value

    def add(self, path: _Path, value: object, key: str | None = None) -> None:
        """Append to the array at the path or, given a key, to the object."""
        bracket = self._locate(path)
        items = self._items(bracket)
        depth = len(path) + 1
        label = "" if key is None else f"{json.dumps(key)}: "
        after = items[-1].end if items else bracket + 1
        if self._has_comment(after, self._skip(after)):
            new = self._new_line(depth) + label + self._render(value, depth)
            self._add_below_comments(after, new, is_first=not items)
        elif not items:
            inside = self._new_line(depth) + label + self._render(value, depth)
            new = inside + self._new_line(depth - 1)
            self._splice(bracket + 1, self._skip(bracket + 1), new)
        elif "\n" in self.text[bracket : items[0].start]:
            new = f",{self._new_line(depth)}{label}{self._render(value, depth)}"
            self._splice(items[-1].end, items[-1].end, new)
        else:
            self._splice(items[-1].end, items[-1].end, f", {label}{json.dumps(value)}")

    def replace(self, path: _Path, value: object) -> None:
        item = self._item(self._locate(path[:-1]), path[-1])
        self._splice(item.value, item.end, self._render(value, len(path)))

    def remove(self, path: _Path) -> None:
        """Take out an item, with the comma and the space that came with it."""
        bracket = self._locate(path[:-1])
        items = self._items(bracket)
        item = self._item(bracket, path[-1])
        index = items.index(item)
        before = items[index - 1].end if index else bracket + 1
        if self._has_comment(before, item.start) or self._has_comment(
            item.end, self._skip(item.end)
        ):
            self._remove_among_comments(before, item)
        elif index > 0:
            self._splice(before, item.end, "")
        elif len(items) > 1:
            self._splice(item.start, self._skip(item.end), "")
        else:
            self._splice(bracket + 1, self._skip(item.end), "")

    def holds_comment(self, path: _Path) -> bool:
        """Whether there is a comment inside the value at the path or, with no path, anywhere."""
        if not path:
            return self._has_comment(0, len(self.text))
        item = self._item(self._locate(path[:-1]), path[-1])
        return self._has_comment(item.start, item.end)

    def _add_below_comments(self, after: int, new: str, is_first: bool) -> None:
        """Add a last item, and leave the comments that follow `after` on their lines."""
        end = len(self.text[: self._skip(after)].rstrip())
        has_trailing_comma = self._comma_after(after) is not None
        self._splice(end, end, f"{new}," if has_trailing_comma else new)
        if not is_first and not has_trailing_comma:
            self._splice(after, after, ",")

    def _remove_among_comments(self, before: int, item: _Item) -> None:
        """Take out an item and one comma, and its line if nothing else is on it."""
        comma = self._comma_after(item.end)
        if comma is not None:
            self._splice(comma, comma + 1, "")
        start = len(self.text[: item.start].rstrip())
        ends_line = self.text[item.end :].lstrip(" \t").startswith(("\r", "\n"))
        may_join = ends_line or "//" not in self.text[before:start]
        earlier_comma = self._comma_after(before) if comma is None else None
        self._splice(start if may_join else item.start, item.end, "")
        if earlier_comma is not None:
            self._splice(earlier_comma, earlier_comma + 1, "")

    def _comma_after(self, position: int) -> int | None:
        """Where the comma is, if one lies between a position and the next item or bracket."""
        found = jsonc.without_comments(self.text[position : self._skip(position)]).find(",")
        return None if found < 0 else position + found

    def _has_comment(self, start: int, end: int) -> bool:
        return jsonc.without_comments(self.text[start:end]) != self.text[start:end]

    def _locate(self, path: _Path) -> int:
        """Where the value at the path starts."""
        position = self._skip(0)
        for key in path:
            position = self._item(position, key).value
        return position

    def _item(self, bracket: int, key: str | int) -> _Item:
        return [item for item in self._items(bracket) if item.key == key][-1]  # as parsers choose

    def _items(self, bracket: int) -> list[_Item]:
        """The items of the object or array that starts at this bracket."""
        items: list[_Item] = []
        start = self._skip(bracket + 1)
        while self.text[start] not in "]}":
            key, value = len(items), start
            if self.text[bracket] == "{":
                key, after = _DECODER.raw_decode(self._strict, start)
                value = self._skip(after)
            _, end = _DECODER.raw_decode(self._strict, value)
            items.append(_Item(key, start, value, end))
            start = self._skip(end)
        return items

    def _skip(self, position: int) -> int:
        """The position after any space, comment, comma or colon."""
        gap = _BETWEEN.match(self._strict, position)
        return gap.end() if gap else position

    def _render(self, value: object, depth: int) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return text.replace("\n", self._new_line(depth))

    def _new_line(self, depth: int) -> str:
        return self._newline + self._indent * depth

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
        self._strict = jsonc.strict(self.text)
        self._parsed = None
