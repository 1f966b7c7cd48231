"""`run --read-only`, for a branch whose code and team file the user does not trust."""

import os
from collections.abc import Mapping

from swarm_bus.errors import Invalid
from swarm_bus.hosts import HOSTS
from swarm_bus.store.run_table import Job
from swarm_bus.system import git, programs
from swarm_bus.system.paths import is_within
from swarm_bus.teams.order import Order
from swarm_bus.teams.teamfile import Team
from swarm_bus.teams.teamfile.values import REPO


def confined(team: Team, job: Job, values: Mapping[str, str]) -> Team:
    """The team with every member read-only, if none could run the branch's code or leave it."""
    if job.merge:
        raise Invalid("Read-only members change nothing, so there is nothing to --merge.")
    chosen = [job.folder, os.path.dirname(team.settings.file or ""), values.get(REPO)]
    folders = [os.path.realpath(os.path.expanduser(each)) for each in chosen if each]
    for order in team.agents:
        folder = os.path.realpath(order.cwd or job.folder)
        if not any(is_within(folder, each) for each in folders):
            raise Invalid(
                f"{order.name} would read {folder}, which is outside this folder and the team "
                'file\'s. Start the run there, or remove its "cwd".'
            )
        _require_no_project_code(order, folder)
    return team._replace(agents=[order._replace(read_only=True) for order in team.agents])


def _require_no_project_code(order: Order, folder: str) -> None:
    """Only what git tracks can have come with a branch."""
    host = HOSTS[order.agent]
    patterns = [
        f":(top,glob,icase)**/{name}{end}"
        for name in host.headless.project_code
        for end in ("", "/**")
    ]
    if not patterns:
        return
    listing = ["git", *git.looking_into(folder), "ls-files", "--", *patterns]
    found = programs.run(listing, env=git.undirected(os.environ), timeout=git.PATIENCE).stdout
    if found:
        raise Invalid(
            f"{order.name} cannot be read-only: {host.title} would load {found.splitlines()[0]}, "
            "which can run programs. Give the job to another agent. If you trust the branch, set "
            '"read_only" in the team file, and leave out --read-only.'
        )
