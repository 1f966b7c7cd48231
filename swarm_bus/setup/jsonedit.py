"""Edits to a JSON document that leave every other byte as its owner wrote it."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Path = Sequence[str | int]

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:\ufeff]*")


class _Item(NamedTuple):
    """A member of an object or array, with where in the text it and its value start, and end."""

    key: str | int
    start: int
    value: int
    end: int


class Document:
    """Valid JSON text. What is added to it follows its indentation and line ends."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._parsed: Any = None
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indent = re.search(r"\n([ \t]+)\S", text)
        self._indent = indent[1] if indent else "  "

    def get(self, path: Path) -> Any:
        """The value at the path, or None."""
        if self._parsed is None:
            self._parsed = json.loads(self.text.removeprefix("\ufeff"))
        value = self._parsed
        for key in path:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        return value

    def add(self, path: Path, value: object, key: str | None = None) -> None:
        """Append to the array at the path or, given a key, to the object."""
        opening = self._locate(path)
        items = self._items(opening)
        depth = len(path) + 1
        label = "" if key is None else f"{json.dumps(key)}: "
        if not items:
            inside = self._new_line(depth) + label + self._render(value, depth)
            new = inside + self._new_line(depth - 1)
            self._splice(opening + 1, self._skip(opening + 1), new)
        elif "\n" in self.text[opening : items[0].start]:
            new = f",{self._new_line(depth)}{label}{self._render(value, depth)}"
            self._splice(items[-1].end, items[-1].end, new)
        else:
            self._splice(items[-1].end, items[-1].end, f", {label}{json.dumps(value)}")

    def replace(self, path: Path, value: object) -> None:
        item = self._item(self._locate(path[:-1]), path[-1])
        self._splice(item.value, item.end, self._render(value, len(path)))

    def remove(self, path: Path) -> None:
        """Take out an item, with the comma and the space that came with it."""
        opening = self._locate(path[:-1])
        items = self._items(opening)
        item = self._item(opening, path[-1])
        index = items.index(item)
        if index > 0:
            self._splice(items[index - 1].end, item.end, "")
        elif len(items) > 1:
            self._splice(item.start, self._skip(item.end), "")
        else:
            self._splice(opening + 1, self._skip(item.end), "")

    def _locate(self, path: Path) -> int:
        """Where the value at the path starts."""
        position = self._skip(0)
        for key in path:
            position = self._item(position, key).value
        return position

    def _item(self, opening: int, key: str | int) -> _Item:
        return [item for item in self._items(opening) if item.key == key][-1]  # as parsers choose

    def _items(self, opening: int) -> list[_Item]:
        """The items of the object or array whose bracket is at `opening`."""
        items: list[_Item] = []
        start = self._skip(opening + 1)
        while self.text[start] not in "]}":
            key, value = len(items), start
            if self.text[opening] == "{":
                key, after = _DECODER.raw_decode(self.text, start)
                value = self._skip(after)
            _, end = _DECODER.raw_decode(self.text, value)
            items.append(_Item(key, start, value, end))
            start = self._skip(end)
        return items

    def _skip(self, position: int) -> int:
        """The position after any space, comma or colon."""
        gap = _BETWEEN.match(self.text, position)
        return gap.end() if gap else position

    def _render(self, value: object, depth: int) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return text.replace("\n", self._new_line(depth))

    def _new_line(self, depth: int) -> str:
        return self._newline + self._indent * depth

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
        self._parsed = None
