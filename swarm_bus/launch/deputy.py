"""A background process that acts as the person, as the phone's, the page's and a keeper do.

Any command starts one again, even an agent's hook. It must count as the person's all the same. So
it leaves the process that started it, and goes on with no variables but those that the person had
when they asked for it. Those are kept in a private file, which no backup holds.
"""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from swarm_bus.launch.launcher import anonymous
from swarm_bus.store import secrets
from swarm_bus.system import programs
from swarm_bus.system.background import Job, Worker
from swarm_bus.system.paths import Home


def keep_variables(home: Home, job: Job, env: Mapping[str, str]) -> None:
    """Store the person's variables. The caller holds the lock of the job's settings."""
    home.folder(secrets.FOLDER)
    draft = f"{_file(home, job)}.new"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(anonymous(env), file)
    os.replace(draft, _file(home, job))


def variables(home: Home, job: Job) -> dict[str, str] | None:
    """None if they are not kept."""
    try:
        with open(_file(home, job), "rb") as file:
            return dict(json.load(file))
    except (FileNotFoundError, ValueError):
        return None


def forget_variables(home: Home, job: Job) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_file(home, job))


def become(worker: Worker, module: str) -> None:
    """Hand the job to a module that runs as the person. This returns only if nothing is kept."""
    env = variables(worker.home, worker.job)
    if env is not None:
        programs.become_orphan(programs.own(module, *sys.argv[1:]), env)


def _file(home: Home, job: Job) -> str:
    name = f"{job.kind}-{job.subject}" if job.subject else job.kind
    return home.file(secrets.FOLDER, f"{name}.json")
