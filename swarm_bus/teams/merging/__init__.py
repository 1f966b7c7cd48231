"""Gathering members' work on one branch. None of the user's checkouts is touched."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from swarm_bus.identity.scope import Scope
from swarm_bus.model import Merged
from swarm_bus.system.scripts import Pulse, pause
from swarm_bus.teams.merging import notices, target
from swarm_bus.teams.merging.checking import Checker
from swarm_bus.teams.merging.gathering import Gathering
from swarm_bus.teams.merging.offers import listed, offer_of
from swarm_bus.teams.merging.project import Project, Work
from swarm_bus.teams.worktrees.worktree import Worktree


def merge(
    scope: Scope,
    names: Sequence[str],
    progress: Callable[[str], None],
    confirm: Callable[[str], None],
) -> Merged:
    """Gather the work, and write to whoever is left out. `confirm` may refuse, by raising."""
    project = Project(scope)
    unknown = project.unknown_lines()
    if unknown:
        confirm(unknown)
    merged = gather(project, names, progress)
    return merged._replace(told=notices.tell(scope, merged))


def gather(
    project: Project, names: Sequence[str], progress: Callable[[str], None], pulse: Pulse = pause
) -> Merged:
    """Add the work of the named members, or of all, to what was merged before.

    The repository is not locked while a check runs, so that members can be started meanwhile.
    """
    trees = project.trees
    with project.alone(progress):
        checker = Checker(project, progress, pulse)
        with trees.locked():
            members, strangers = project.members()
            chosen = project.named(names) if names else members
            before = target.replaceable(trees)
            offers = {member.name: offer_of(project, member) for member in members}
            earlier = target.merges(trees.repo, before, project.base)
            accepted = [*_still_own(project, members, earlier)]
        work = {name: offer.work for name, offer in offers.items()}
        gathering = Gathering(trees.repo, project.base, earlier, checker)
        made = [offers[member.name] for member in chosen]
        offered = [offer.work for offer in made if not offer.refusal]
        for each in offered:
            project.require_related(each)
        gathering.gather(_still_wanted(project, accepted, work, offered), offered)
        with trees.locked():
            saved = target.move(trees, before, gathering.tip)
        whole = [name for name in work if gathering.has_added(work[name])]
        refusals = [offer.refusal for offer in made if offer.refusal]
        from_setup = {path for name in whole for path in offers[name].from_setup}
        if from_setup:
            files = listed(sorted(from_setup))
            progress(f"The merged work has files that setup made, and no member wrote: {files}")
        return Merged(
            branch=trees.target,
            merged=tuple(whole),
            conflicts=tuple(gathering.clashes.values()),
            uncommitted=tuple(each.name for each in chosen if project.has_uncommitted(each)),
            astray=tuple(each.name for each in chosen if project.is_astray(each, gathering.tip)),
            other_branches=tuple(strangers),
            saved=saved,
            failed=(*refusals, *gathering.failures.values()),
            earlier_only=tuple(name for name in gathering.names() if name not in whole),
            check=project.rules.check,
            base=project.rules.base,
            commit=gathering.tip,
            checked=bool(project.rules.check) and gathering.tip != project.base,
            from_setup=tuple(sorted(from_setup)),
        )


def _still_own(
    project: Project, members: Sequence[Worktree], earlier: Sequence[target.Merge]
) -> Iterator[target.Merge]:
    """The earlier merges, each with its work less any commits that the user has since dropped."""
    by_name = {member.name: member for member in members}
    for each in earlier:
        if each.name in by_name:
            dropped = project.own.dropped(by_name[each.name], each.work)
            commit, conflicts = project.own.moved(each.work, dropped)
            if not conflicts:
                yield each._replace(work=commit)


def _still_wanted(
    project: Project,
    earlier: Sequence[target.Merge],
    work: Mapping[str, Work],
    offered: Sequence[Work],
) -> list[Work]:
    """What was merged before, less what a member has dropped or amended in the work it offers."""
    wanted = []
    for each in earlier:
        now = work.get(each.name)
        if now and (now not in offered or project.repo.contains(now.commit, each.work)):
            wanted.append(now._replace(commit=each.work))
    return wanted
