"""`swarm install` and `swarm uninstall`. Every change is worked out before any is made."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from swarm_bus.errors import Conflict, NotFound, StorageError, SwarmError, suggest
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.install import checks, disk
from swarm_bus.install.installation import Installation, Record, hosts_present
from swarm_bus.install.settings import Settings
from swarm_bus.model import SetUp
from swarm_bus.system.paths import Home


class _Edit(NamedTuple):
    path: Path
    text: str | None
    """None removes the file."""


class _Work(NamedTuple):
    edits: list[_Edit]
    """In an order that never leaves a hook without its script, or a change unrecorded."""
    remarks: list[str]
    """What to tell the user."""


def install(home: Home, env: Mapping[str, str], only: str | None, dry_run: bool) -> list[SetUp]:
    """Set up one host, or all that the user has. One that fails does not stop the others."""
    if only and only not in HOSTS:
        raise NotFound(f'There is no host "{only}".{suggest(only, HOSTS)}')
    hosts = [HOSTS[only]] if only else hosts_present(env)
    return [
        _with_advice(_carry_out(_plan_install, host, home, env, dry_run), env) for host in hosts
    ]


def uninstall(home: Home, env: Mapping[str, str], dry_run: bool) -> list[SetUp]:
    """Take out of every host's folder what is provably swarm's."""
    return [_carry_out(_plan_uninstall, host, home, env, dry_run) for host in hosts_present(env)]


def _carry_out(
    work_for: Callable[[Installation], _Work],
    host: Host,
    home: Home,
    env: Mapping[str, str],
    dry_run: bool,
) -> SetUp:
    """Work out one host's edits and make them. A failure becomes the result's error."""
    try:
        installation = Installation(host, home, env)
        work = work_for(installation)
        edits = [edit for edit in work.edits if _changes_anything(edit)]
        changes = [_describe(edit) for edit in edits if edit.path != installation.record_path]
        if not dry_run:
            _apply(installation, edits)
            _remove_empty_folders(installation, work.edits)
    except SwarmError as error:
        return SetUp(host.name, (), (), str(error))
    except OSError as error:
        return SetUp(host.name, (), (), f"{error.filename}: {error.strerror}.")
    return SetUp(host.name, tuple(changes), tuple(work.remarks), None)


def _with_advice(result: SetUp, env: Mapping[str, str]) -> SetUp:
    """Add what the user has yet to do after an install."""
    if result.error:
        return result
    host = HOSTS[result.host]
    remarks = list(result.notes)
    remarks += [f"{check.detail} {check.fix}" for check in checks.access(host, env) if check.fix]
    if result.changes:
        remarks.append(host.install.next_step)
    return result._replace(notes=tuple(remarks))


def _plan_install(installation: Installation) -> _Work:
    _refuse_a_foreign_script(installation)
    writes, remarks = [], []
    for path, text in installation.files.items():
        if installation.is_users(path):
            remarks.append(f"Kept your own {path}. To use swarm's, move it away first.")
        else:
            writes.append(_Edit(path, text))

    settings = installation.settings()
    if settings:
        settings.install()
        writes.append(_Edit(settings.path, settings.text))
        remarks = [*settings.remarks, *remarks]
        if settings.users_calls():
            remarks.append(
                f"{_say_users_calls(installation, settings)} swarm does not update those."
            )

    wanted = set(map(os.path.realpath, installation.files))
    stale = [path for path in installation.earlier_files if os.path.realpath(path) not in wanted]
    removal = _plan_file_removal(installation, stale)
    record = _record_of(installation, writes, settings)
    return _Work(
        [_Edit(installation.record_path, record.text), *writes, *removal.edits],
        [*remarks, *removal.remarks],
    )


def _record_of(
    installation: Installation, writes: list[_Edit], settings: Settings | None
) -> Record:
    """The record of an install that is about to make these writes."""
    places = [place for edit in writes for place in (edit.path, *edit.path.parents)]
    made = {str(place) for place in places if not os.path.lexists(place)}
    return Record(
        files=[str(path).removeprefix(f"{installation.root}/") for path in installation.files],
        digests=sorted(installation.digests),
        made=sorted(made.union(installation.record.made, [str(installation.script)])),
        added=settings.added if settings else [],
    )


def _plan_uninstall(installation: Installation) -> _Work:
    settings = installation.settings()
    clearing = _plan_settings_removal(settings, installation.record) if settings else _Work([], [])
    files = [*installation.files, *installation.earlier_files]
    path = installation.record_path
    if settings and settings.users_calls():
        # Their hooks would fail without the script, and a later uninstall needs the record.
        files = [file for file in files if file != installation.script]
        record = installation.record._replace(added=settings.added)
        last = _Edit(path, record.text if path.exists() else None)
        advice = "To be rid of it, remove those and run `swarm uninstall` again."
        remarks = [f"{_say_users_calls(installation, settings)} {advice}"]
    else:
        last = _Edit(path, Record.empty().text if path.is_symlink() else None)
        remarks = []
    removal = _plan_file_removal(installation, files)
    return _Work(
        [*clearing.edits, *removal.edits, last], [*clearing.remarks, *removal.remarks, *remarks]
    )


def _say_users_calls(installation: Installation, settings: Settings) -> str:
    """A sentence on the hooks that call the script in the user's own words."""
    count = len(settings.users_calls())
    hooks = "1 hook of yours calls" if count == 1 else f"{count} hooks of yours call"
    return f"In {settings.path}, {hooks} {installation.script}."


def _plan_settings_removal(settings: Settings, record: Record) -> _Work:
    """Take swarm's entries out of the settings. A file that was made just for them goes too."""
    settings.uninstall()
    is_only_ours = str(settings.path) in record.made and settings.is_empty()
    if is_only_ours and not settings.path.is_symlink():
        return _Work([_Edit(settings.path, None)], settings.remarks)
    if settings.original:
        return _Work([_Edit(settings.path, settings.text)], settings.remarks)
    return _Work([], settings.remarks)


def _plan_file_removal(installation: Installation, paths: Iterable[Path]) -> _Work:
    """Remove those of the files that are as swarm wrote them."""
    removals, remarks = {}, []
    for path in dict.fromkeys(paths):
        if installation.is_users(path):
            remarks.append(f"Kept your own {path}.")
        else:  # linked folders can give one file two paths
            removals[os.path.realpath(path)] = _Edit(path, None)
    return _Work(list(removals.values()), remarks)


def _refuse_a_foreign_script(installation: Installation) -> None:
    """Hooks may call a script of swarm's that the user has changed, but not some other program."""
    script = installation.script
    if installation.record.files or not installation.is_users(script):
        return
    if b"swarm_bus" not in (disk.read(script) or b""):
        raise Conflict(f"{script} is not swarm's hook script. Move it away, and run this again.")


def _changes_anything(edit: _Edit) -> bool:
    return disk.read(edit.path) != (None if edit.text is None else os.fsencode(edit.text))


def _describe(edit: _Edit) -> str:
    if edit.text is None:
        return f"remove {edit.path}"
    return f"update {edit.path}" if edit.path.exists() else f"create {edit.path}"


def _apply(installation: Installation, edits: list[_Edit]) -> None:
    for path, text in edits:
        if text is not None and path.exists() and not os.access(path, os.W_OK):
            raise StorageError(f"{path} is read-only. Make it writable, and try again.")
    for path, text in edits:
        if text is None:
            path.unlink()
        else:
            disk.write(path, text, 0o755 if path == installation.script else 0o644)


def _remove_empty_folders(installation: Installation, edits: list[_Edit]) -> None:
    """Those of swarm's that the edits leave empty. Another host may have removed shared skills."""
    vacated = {str(folder) for path, text in edits if text is None for folder in path.parents}
    for folder in sorted(vacated.intersection(installation.record.made), reverse=True):
        with suppress(OSError):  # only empty folders go
            os.rmdir(folder)
