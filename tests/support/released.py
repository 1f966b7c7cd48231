"""What `swarm install` wrote in a release, kept with blanks for the paths of its machine."""

import json
import shlex
import sys
import sysconfig
from pathlib import Path

import swarm_bus
from tests.support import ROOT

FORMATS = ROOT / "tests" / "store" / "formats"
INSTALLS = sorted(path.name for path in FORMATS.glob("*-install.json"))


def _blanks(world):
    imports = [str(Path(swarm_bus.__file__).parents[1]), sysconfig.get_path("platlib")]
    return {
        "{{python}}": shlex.quote(sys.executable),
        "{{imports}}": shlex.quote(":".join(imports)),
        "{{home}}": str(world.home),
    }


def record_install(world):
    """Install for both hosts, and return the new files' texts by their paths in the home."""
    before = set(world.home.rglob("*"))
    for host in ("claude", "codex"):
        world.swarm("install", "--host", host)
    files = {}
    for path in sorted(set(world.home.rglob("*")) - before):
        if path.is_file():
            text = path.read_text()
            for blank, value in _blanks(world).items():
                text = text.replace(value, blank)
            files[str(path.relative_to(world.home))] = text
    return files


def install_as_released(world, name="1-install.json"):
    """Leave the home as that release's install left it, with today's package in its place."""
    for relative, text in json.loads((FORMATS / name).read_text()).items():
        for blank, value in _blanks(world).items():
            text = text.replace(blank, value)
        path = world.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if path.suffix == ".sh" else 0o644)
