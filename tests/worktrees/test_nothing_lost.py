"""Whatever people do between swarm's commands, no commit, branch or file of theirs is lost."""

import os
import random
from collections import Counter
from contextlib import closing, contextmanager, suppress
from hashlib import sha1
from itertools import count
from unittest import mock

from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from swarm_bus.bus import install, uninstall
from swarm_bus.errors import Conflict
from tests.support.stubs import STUB
from tests.support.user_edits import User, edits
from tests.support.world import World

ROUNDS = 4
REMADE = b"swarm can make this again\n"
SETUP = f"mkdir -p ignored; test -e ignored/built || echo {REMADE.decode().strip()} > ignored/built"
MEMBERS = "".join(f'[[agents]]\nname = "{name}"\nworktree = true\n' for name in "AB")
TEAM = f'name = "t"\nsetup = "{SETUP}"\n{MEMBERS}'

# Shell scripts, in which $N is a new number. One that fails is something that git did not allow.
COMMIT = "echo $N > file-$N; git add file-$N; git commit -m $N"
IN_A_WORKTREE = [
    *[COMMIT] * 8,
    "echo $N > shared.txt; git commit -am $N",
    f"git reset --hard main; {COMMIT}",
    f"git switch --detach; {COMMIT}",
    f"git switch --create mine-$N; {COMMIT}",
    "echo $N > untracked-$N",
    "mkdir -p ignored; echo $N > ignored/$N",
    "echo $N >> ignored/built",
    "echo $N >> ignored/copied",
    "git update-index --skip-worktree shared.txt; echo $N > shared.txt",
    "git update-index --assume-unchanged shared.txt; echo $N > shared.txt",
    f"git worktree add --detach ignored/$N; cd ignored/$N; {COMMIT}",
    "git -c sequence.editor='echo break >' rebase --interactive HEAD",
    "rm -r $PWD",
]
IN_THE_CHECKOUT = [
    COMMIT,
    "echo $N > shared.txt",
    "git switch main",
    "git switch main; git merge --no-edit swarm-merged/t || git merge --abort",
    "git switch main; git merge --no-edit swarm/t/A || git merge --abort",
    "git switch swarm-merged/t",
    "git switch --detach swarm-merged/t",
    "git switch --detach swarm/t/B",
    "git branch swarm/t/mine-$N",
    "git branch -D swarm/t/A",
    "mkdir -p .swarm/worktrees; printf '*\\n# %s\\n' $N > .swarm/worktrees/.gitignore",
]


class Project:
    """A repository with a team, and what its people would miss."""

    def __init__(self, world, chance):
        self.world, self.chance, self.numbers = world, chance, count()
        world.script("claude", STUB)
        world.commit({"swarm.toml": TEAM, "shared.txt": "base\n", ".gitignore": "ignored/\n"})
        world.commit({".worktreeinclude": "copied\n"})
        (world.project / "ignored").mkdir()
        (world.project / "ignored/copied").write_bytes(REMADE)

    def act(self, scripts, folder):
        script = self.chance.choice(scripts)
        note(f"{folder.name}: {script}")
        if folder.exists():
            self.world.run("sh", "-ec", script, cwd=folder, env={"N": str(next(self.numbers))})

    @contextmanager
    def losing_nothing(self, may_move=False):
        """A worktree that moves to the base may have a file replaced, if a commit holds it."""
        on_refs, anywhere = self.commits("--glob=refs/*"), self.commits("--all")
        branches, files = self.own_branches(), self.files()
        yield
        assert on_refs <= self.commits("--glob=refs/*")
        assert anywhere <= self.commits("--all")
        assert branches == self.own_branches()
        committed = self.world.git("rev-list", "--objects", "--glob=refs/*")
        for path, content in files.items():
            in_worktree = path.is_relative_to(self.world.project / ".swarm/worktrees/t")
            has_moved = may_move and in_worktree and path.exists() and path.read_bytes() != content
            if not has_moved and (path.exists() or ".swarm" not in path.parts):
                assert path.read_bytes() == content
            elif content != REMADE:
                assert sha1(b"blob %d\0%s" % (len(content), content)).hexdigest() in committed, path

    def commits(self, reachable_from):
        """All but swarm's own merge commits, which it makes afresh."""
        return set(
            self.world.git("rev-list", "--invert-grep", "--grep='s work$", reachable_from).split()
        )

    def own_branches(self):
        return self.world.git("for-each-ref", "refs/heads/main", "refs/heads/**/mine-*")

    def files(self):
        paths = (path for path in self.world.project.rglob("*") if ".git" not in path.parts)
        return {path: path.read_bytes() for path in paths if path.is_file()}


def play(world, chance, home_edits, done):
    project, user, bus = Project(world, chance), User(world.home), world.bus(swarm="t")
    for turn in range(ROUNDS):
        for edit in home_edits[turn::ROUNDS]:
            edit(user)
            chance.choice([install, uninstall])()
            user.check()
        with project.losing_nothing(may_move=True):
            done.update(spawned.state for spawned in bus.up())
        for name in chance.choices("AB", k=3):
            project.act(IN_A_WORKTREE, world.project / ".swarm/worktrees/t" / name)
        with project.losing_nothing(), suppress(Conflict):
            done["merged"] += len(bus.merge().merged)
        for _ in range(2):
            project.act(IN_THE_CHECKOUT, world.project)
        with project.losing_nothing():
            closed = bus.down(clean=True)
        done["removed"] += len(closed.worktrees_removed)
        done["kept"] += len(closed.worktrees_kept)
        done["deleted"] += len(closed.branches_deleted)
        project.act(IN_THE_CHECKOUT, world.project)
        user.check()


def test_nothing_of_the_users_is_lost(monkeypatch):
    done = Counter()

    @settings(max_examples=4, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.lists(edits, min_size=2 * ROUNDS, max_size=2 * ROUNDS))
    def in_a_new_world(seed, home_edits):
        with closing(World()) as world, mock.patch.dict(os.environ, world.env, clear=True):
            monkeypatch.chdir(world.project)
            play(world, random.Random(seed), home_edits, done)

    in_a_new_world()
    assert all(done[outcome] for outcome in ("joined", "merged", "removed", "kept", "deleted"))
