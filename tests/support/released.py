"""What a release left on its users' disks, kept with blanks for the paths of its machine."""

import json
import shlex
import shutil
import socket
import sqlite3
import sys
import sysconfig
from contextlib import closing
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


class Sample:
    """A release's state folder, copied to the world's, which today's code has yet to open."""

    def __init__(self, world, name):
        self.name, self.path = name, world.state / "swarm.db"
        world.state.mkdir()
        if (FORMATS / name).is_dir():
            shutil.copytree(FORMATS / name, world.state, dirs_exist_ok=True)
        shutil.copy(FORMATS / f"{name}.db", self.path)
        self._kept_as = {str(world.state): "{{state}}"}
        # The ports of its endpoint and its hub may be anyone's by now, so closed ones stand in.
        places = [("agents", "details", "json_extract(details, '$.url')"), ("links", "url", "url")]
        for table, column, url in places:
            for (old,) in (
                self.rows(f"SELECT {url} FROM {table}") if table in self.columns() else ()
            ):
                if old:
                    closed = world.cleanup.enter_context(socket.socket())
                    closed.bind(("127.0.0.1", 0))
                    new = f"{old.partition(':')[0]}://127.0.0.1:{closed.getsockname()[1]}"
                    self.rows(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", old, new)
                    self._kept_as[new] = old

    def readings(self):
        """What the release read from it."""
        return json.loads((FORMATS / f"{self.name}.json").read_text())

    def as_kept(self, readings):
        """Readings, without this copy's own paths and ports."""
        text = json.dumps(readings)
        for here, kept in self._kept_as.items():
            text = text.replace(here, kept)
        return json.loads(text)

    def rows(self, query, *params):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as sql:
            return sql.execute(query, params).fetchall()

    def columns(self):
        """The names of the columns of each table that holds users' data."""
        tables = self.rows(
            """SELECT name FROM sqlite_master
               WHERE type = 'table' AND name NOT GLOB '*sqlite_*' AND name NOT GLOB 'search*'"""
        )
        query = "SELECT name FROM pragma_table_info(?)"
        return {table: [name for (name,) in self.rows(query, table)] for (table,) in tables}
