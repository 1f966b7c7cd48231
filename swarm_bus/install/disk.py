"""Reading and replacing the files in a host's folder, without harm to what the user has there."""

import json
import os
import stat
import tempfile
from pathlib import Path
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.util import jsonc

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 100
UNTOUCHED = "It is untouched; fix it and run this again."


def read(path: Path) -> bytes | None:
    """A file's content, or None if there is no such file."""
    if not path.exists():
        return None
    if not path.is_file():
        raise Invalid(f"{path} is not a file. {UNTOUCHED}")
    if path.stat().st_size > MAX_BYTES:
        raise Invalid(f"{path} is over the 4 MiB limit. {UNTOUCHED}")
    return path.read_bytes()


def read_json(path: Path, allows_comments: bool = False) -> str | None:
    """The text of a JSON file, checked. None if the file is absent or blank."""
    try:
        text = (read(path) or b"").decode()
        if not text.strip("\ufeff \t\r\n"):
            return None
        strict = jsonc.strict(text) if allows_comments else text
        too_deep = _depth(json.loads(strict.removeprefix("\ufeff"))) > MAX_DEPTH
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: not valid JSON ({error.msg})"
        raise Invalid(f"{path}, {problem}. {UNTOUCHED}") from None
    except ValueError:
        raise Invalid(f"{path} has a number that is too long to read. {UNTOUCHED}") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise Invalid(f"{path} is nested past the limit of {MAX_DEPTH} levels. {UNTOUCHED}")
    return text


def load_json(path: Path) -> Any:
    """The value in a JSON file. One that is absent or blank counts as an empty object."""
    return json.loads((read_json(path) or "{}").removeprefix("\ufeff"))


def write(path: Path, text: str, mode: int) -> None:
    """Replace a file in one step, keeping its mode and any link that points to it."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".swarm-") as scratch:
        draft = Path(scratch, "new")
        with draft.open("wb") as file:
            file.write(os.fsencode(text))
            file.flush()
            os.fsync(file.fileno())
        if target.exists():  # a script stays one that its owner can run
            mode = target.stat().st_mode | (mode & stat.S_IXUSR)
        draft.chmod(mode)
        draft.replace(target)


def _depth(value: Any) -> int:
    """How many objects and arrays deep a JSON value goes."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 0
    return 1 + max(map(_depth, value), default=0)
