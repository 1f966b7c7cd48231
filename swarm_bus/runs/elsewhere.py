"""Starting and resuming runs for a caller that is not in their folder, such as a server.

The caller names a swarm or a run, and never a path. So the folder, the team file and the `--set`
values are ones that were used together before. `starter` does the rest in that folder, with
the caller's variables and with none that are stored for another run.
"""

import json
import os

from swarm_bus import errors
from swarm_bus.errors import Conflict, NotFound, SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch.launcher import anonymous
from swarm_bus.model import KnownTeam, Swarm
from swarm_bus.store import Database, run_table, swarm_table, team_table
from swarm_bus.store.run_table import RunRequest, StoredRun
from swarm_bus.system import git, programs


def teams(db: Database) -> list[KnownTeam]:
    """Each team whose folder is still there, as it last ran. The latest comes first."""
    runs = run_table.latest(db)
    latest = {run.swarm_id: run for run in runs}
    swarms = swarm_table.every(db)
    swarms.sort(key=lambda each: -latest[each.id].id if each.id in latest else 0)
    found: dict[object, KnownTeam] = {}
    for swarm in swarms:
        last = latest[swarm.id].request if swarm.id in latest else _as_last_up(db, swarm)
        if last and os.path.isdir(last.folder):
            source = last.folder, last.file, last.template
            team = KnownTeam(swarm.name, last.title, *source, _is_read_only(last, runs))
            found.setdefault(source, team)
    return list(found.values())


def start(scope: Scope, swarm: str, prompt: str) -> int:
    """Start a detached run of a swarm's team, and return its id."""
    request = last_request(scope.db, swarm)
    return _in_folder(scope, request.folder, {"swarm": swarm, "prompt": prompt})


def resume(scope: Scope, run_id: int, prompt: str) -> None:
    request = run_table.get(scope.db, run_id).request
    _in_folder(scope, request.folder, {"run": run_id, "prompt": prompt})


def last_request(db: Database, name: str) -> RunRequest:
    swarm = swarm_table.get(db, name)
    runs = run_table.every(db, swarm.id, limit=1)
    request = runs[-1].request if runs else _as_last_up(db, swarm)
    if not request:
        raise NotFound(
            f'No team has been started in swarm "{swarm.name}". '
            "Run `swarm up` or `swarm run` in its folder once."
        )
    return request._replace(read_only=_is_read_only(request, run_table.latest(db)))


def _is_read_only(request: RunRequest, runs: list[StoredRun]) -> bool:
    """The folder's latest run counts too, since an untrusted branch may be checked out there."""
    there = [run.request for run in runs if run.request.folder == request.folder]
    return any(each.read_only for each in [request, *there[-1:]])


def _as_last_up(db: Database, swarm: Swarm) -> RunRequest | None:
    """For a team that has had no run yet."""
    team = team_table.load(db, swarm.id)
    if not (swarm.root and (team.file or team.template)):
        return None
    return RunRequest(
        swarm.root, team.file, team.template, title=swarm.name, values_file=team.values_file
    )


def _in_folder(scope: Scope, folder: str, task: dict[str, object]) -> int:
    sign = scope.sign_of_agent()
    if sign:
        raise Conflict(f"Only the user may start work in another folder: {sign}.")
    if not os.path.isdir(folder):
        raise NotFound(f"{folder} is no longer there. Put it back, or start the team elsewhere.")
    done = programs.run(
        programs.own("swarm_bus.runs.starter", scope.db.home.root),
        stdin=json.dumps(task),
        env=git.undirected(anonymous(scope.caller.env)) | {"PWD": folder},
        cwd=folder,
        timeout=git.PATIENCE,
    )
    if done.returncode:
        raise SwarmError(f"Starting it ended with status {done.returncode}. See swarm's log.")
    outcome = json.loads(done.stdout)
    if "error" in outcome:
        raise getattr(errors, outcome["type"], SwarmError)(outcome["error"])
    return int(outcome["run"])
