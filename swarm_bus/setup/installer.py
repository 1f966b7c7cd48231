"""`swarm install` and `swarm uninstall`. Every change is worked out before any is made."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from swarm_bus.errors import NotFound, StorageError, SwarmError, suggest
from swarm_bus.hosts import HOSTS, Host
from swarm_bus.model import SetUp
from swarm_bus.paths import Home
from swarm_bus.setup import checks, plan
from swarm_bus.setup.settings import SCRIPT, Settings

RECORD = "swarm/installed.json"


class _Edit(NamedTuple):
    path: Path
    text: str | None
    """None removes the file."""


def install(home: Home, env: Mapping[str, str], only: str | None, dry_run: bool) -> list[SetUp]:
    if only and only not in HOSTS:
        raise NotFound(f'There is no host "{only}".{suggest(only, HOSTS)}')
    hosts = [HOSTS[only]] if only else plan.present(env)
    return [_Folder(host, env).converge(home, dry_run) for host in hosts]


def uninstall(env: Mapping[str, str], dry_run: bool) -> list[SetUp]:
    return [_Folder(host, env).converge(None, dry_run) for host in plan.present(env)]


class _Folder:
    """A host's settings folder, and the record of what swarm put there."""

    def __init__(self, host: Host, env: Mapping[str, str]) -> None:
        self.host, self.env = host, env
        self.root = Path(host.folder(env))
        self.notes: list[str] = []
        self.record: dict[str, Any] = {"files": [], "made": [], "added": []}
        with suppress(OSError, ValueError):
            self.record |= json.loads((self.root / RECORD).read_bytes())

    def converge(self, home: Home | None, dry_run: bool) -> SetUp:
        """Install for this state folder or, with none, uninstall."""
        try:
            edits = [edit for edit in self._plan(home) if _read(edit.path) != edit.text]
            changes = tuple(_describe(edit) for edit in edits if edit.path != self.root / RECORD)
            if not dry_run:
                self._apply(edits)
        except SwarmError as error:
            return SetUp(self.host.name, (), (), str(error))
        except OSError as error:
            return SetUp(self.host.name, (), (), f"{error.filename}: {error.strerror}.")
        if home and (path := checks.on_path(self.host, self.env)).fix:
            self.notes.append(f"{path.detail} {path.fix}")
        if home and changes:
            self.notes.append(self.host.after_install)
        return SetUp(self.host.name, changes, tuple(self.notes), None)

    def _plan(self, home: Home | None) -> list[_Edit]:
        """In an order that never leaves a hook without its script, or a change unrecorded."""
        files = plan.files(self.host, home) if home else {}
        files = {name: text for name, text in files.items() if self._is_ours(name, text)}
        settings = Settings(self.root / self.host.settings_file, self.record["added"])
        entries = plan.hooks(self.host, self.root) + plan.rules(self.host) if home else []
        settings.hold(entries, keep_positions=self.host.trusts_by_position)
        writes = [_Edit(self.root / name, text) for name, text in files.items()]
        stale = [
            name for name in dict.fromkeys([*self.record["files"], SCRIPT]) if name not in files
        ]
        removals = [_Edit(self.root / name, None) for name in stale]
        if not home:
            return [*self._restored(settings), *removals, _Edit(self.root / RECORD, None)]
        paths = [settings.path, *(edit.path for edit in writes)]
        made = {str(p) for path in paths for p in (path, *path.parents) if not os.path.lexists(p)}
        record = {
            "files": list(files),
            "made": sorted(made.union(self.record["made"])),
            "added": settings.added,
        }
        recorded = _Edit(self.root / RECORD, json.dumps(record, indent=2) + "\n")
        return [recorded, *writes, _Edit(settings.path, settings.text), *removals]

    def _restored(self, settings: Settings) -> list[_Edit]:
        if settings.is_empty and str(settings.path) in self.record["made"]:
            return [_Edit(settings.path, None)]
        return [_Edit(settings.path, settings.text)] if (settings.original or "").strip() else []

    def _is_ours(self, name: str, text: str) -> bool:
        if name in (SCRIPT, *self.record["files"]) or _read(self.root / name) in (None, text):
            return True
        self.notes.append(f"Kept your own {self.root / name}. To use swarm's, move it away first.")
        return False

    def _apply(self, edits: list[_Edit]) -> None:
        for edit in edits:
            if edit.text is not None and edit.path.exists() and not os.access(edit.path, os.W_OK):
                raise StorageError(f"{edit.path} is read-only. Make it writable, and try again.")
        for path, text in edits:
            if text is None:
                path.unlink()
            else:
                _write(path, text, 0o755 if path == self.root / SCRIPT else 0o644)
        for made in sorted(self.record["made"], reverse=True):
            with suppress(OSError):  # only empty folders go
                os.rmdir(made)


def _read(path: Path) -> str | None:
    return os.fsdecode(path.read_bytes()) if path.exists() else None


def _describe(edit: _Edit) -> str:
    verb = "remove" if edit.text is None else "update" if edit.path.exists() else "create"
    return f"{verb} {edit.path}"


def _write(path: Path, text: str, mode: int) -> None:
    """Replace a file in one step, keeping its mode and any link that points to it."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".swarm-") as scratch:
        draft = Path(scratch, "new")
        with draft.open("wb") as file:
            file.write(os.fsencode(text))
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(target.stat().st_mode | mode & 0o100 if target.exists() else mode)
        draft.replace(target)
