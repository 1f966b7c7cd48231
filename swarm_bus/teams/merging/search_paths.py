"""Having a check find programs and modules in its own worktree, and not in the user's checkout."""

import os
from collections.abc import Iterable, Mapping
from shutil import which

from swarm_bus.system import programs
from swarm_bus.system.paths import is_within

# Any Python may run this. It prints where the projects are that were installed with `pip -e`.
_EDITABLE = """
import sys
del sys.path[0]
import json, os
from importlib.metadata import distributions
from urllib.parse import unquote, urlparse
places = [each for each in sys.path if not each.endswith("-packages")]
for package in distributions():
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        top = unquote(urlparse(origin["url"]).path)
        places += [os.path.join(top, "src"), top]
print("\\0".join(each for each in places if os.path.isdir(each)), end="")
"""
_PATIENCE = 60


def moved(env: Mapping[str, str], checkout: str, folder: str) -> dict[str, str]:
    """The environment, with each search path that leads into the checkout leading to the folder.

    PATH keeps its own entries too, further back, since the user's tools may be installed there.
    """

    def counterpart(place: str) -> str:
        if not os.path.isabs(place) or not is_within(place, checkout):
            return place
        inner = os.path.relpath(os.path.realpath(place), checkout)
        return os.path.normpath(os.path.join(folder, inner))

    def entries(name: str) -> list[str]:
        return env[name].split(os.pathsep) if env.get(name) else []

    editable = [place for place in _python_places(env) if is_within(place, checkout)]
    paths = {
        "PATH": [each for place in entries("PATH") for each in (counterpart(place), place)],
        "PYTHONPATH": [*map(counterpart, [*entries("PYTHONPATH"), *editable])],
        "NODE_PATH": [*map(counterpart, entries("NODE_PATH"))],
    }
    return {**env, **{name: _joined(places) for name, places in paths.items() if places}}


def _python_places(env: Mapping[str, str]) -> list[str]:
    python = which("python3", path=env.get("PATH"))
    if not python:
        return []
    listed = programs.run([python, "-c", _EDITABLE], env=env, timeout=_PATIENCE).stdout
    return list(filter(None, listed.split("\0")))


def _joined(places: Iterable[str]) -> str:
    return os.pathsep.join(dict.fromkeys(places))
