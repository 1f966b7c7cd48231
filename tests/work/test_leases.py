import fnmatch
import itertools
from contextlib import nullcontext
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm_bus.errors import Conflict, Invalid
from swarm_bus.store import markers
from swarm_bus.work import globs, leases
from tests.support.hooked import count_pythons, fire


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        ("src/db/**", "src/db/a/b.py", True),
        ("src/db", "src/db/b.py", True),
        (".github", ".github/ci.yml", True),
        ("src/db/**", "src/dbx/b.py", False),
        ("src/**/*.py", "**/db/*", True),
        ("**/*.py", "**/*.js", False),
        ("src/*.py", "src/db/a.py", False),
        ("src/a*", "src/*z", True),
        ("app/[id].tsx", "app/[id].tsx", True),
        ("app/[id].tsx", "app/i.tsx", False),
        ("link/a.py", "./other/../src/a.py", True),
        (".", "my notes.md", True),
        ("**/*.py", ".swarm/worktrees/ridge/Bob/a.py", False),
        (".swarm/worktrees/ridge/Bob", ".swarm/worktrees/ridge/Bob/a.py", True),
    ],
)
def test_overlap(world, alice, bob, first, second, clash):
    (world.project / "src").mkdir()
    (world.project / "link").symlink_to("src")
    alice.lease(first, reason="refactor")
    if clash:
        with pytest.raises(Conflict, match=r"Alice has leased .* \(refactor\)"):
            bob.lease(["free.txt/x.y", second])
    else:
        bob.lease(second)
    assert len(bob.leases()) == 2 - clash


WORDS = ["".join(letters) for size in range(7) for letters in itertools.product("ab", repeat=size)]


@given(*[st.text("ab*?", min_size=1, max_size=3).filter(lambda text: text != "**")] * 2)
def test_overlap_agrees_with_trying_every_name(first, second):
    common = set(fnmatch.filter(WORDS, first)) & set(fnmatch.filter(WORDS, second))
    assert globs.overlap(first, second) == bool(common)


NAMES = st.sampled_from(["a", "b", "ab", "*", "**", "a*", "*b", "?", "a?b"])
PATTERNS = st.lists(st.lists(NAMES, min_size=1, max_size=3).map(lambda p: "/" + "/".join(p)))


@settings(max_examples=300)
@given(PATTERNS, PATTERNS)
def test_skipping_pairs_finds_what_trying_them_all_does(patterns, others):
    for some in (others, *([other] for other in others)):
        expected = {p for p in patterns if any(globs.overlap(p, other) for other in some)}
        assert globs.overlapping(patterns, some) == expected


@pytest.mark.parametrize("shape", ["src/{}{}.py", "src/{}{}/**", "src/{}{}_*.py", "**/{}{}.py"])
def test_a_thousand_leases_are_not_compared_with_a_thousand(alice, bob, shape):
    alice.lease([shape.format("a", number) for number in range(1000)])
    wanted = [shape.format("b", number) for number in range(1000)]
    with mock.patch.object(globs, "overlap", wraps=globs.overlap) as compared:
        with pytest.raises(Conflict, match="a999"):
            bob.lease([*wanted, shape.format("a", 999)])
        assert len(bob.lease(wanted)) == 1000
    assert compared.call_count < 100


def test_patterns_that_have_to_be_compared_in_pairs_are_limited(alice):
    patterns = [f"src/*/a{number}*.py" for number in range(201)]
    alice.lease(patterns[:200])
    alice.lease([patterns[0], "src/**/*.js"])
    with pytest.raises(Invalid, match="200 patterns with text between two wildcards"):
        alice.lease(patterns[200])


@pytest.mark.parametrize("meanwhile", ["a.py", "b.py"])
def test_a_lease_that_comes_meanwhile_is_compared_without_the_write_lock(alice, bob, meanwhile):
    clashing = leases.clashing
    arrivals = [meanwhile, "c.py"]

    def while_alice_leases(held, wanted):
        if arrivals:
            with mock.patch.object(leases, "clashing", clashing):
                alice.lease(arrivals.pop())
        return clashing(held, wanted)

    refused = pytest.raises(Conflict) if meanwhile == "b.py" else nullcontext()
    with mock.patch.object(leases, "clashing", while_alice_leases), refused:
        bob.lease("b.py")
    assert arrivals == []


def test_a_dead_members_lease_is_not_listed_and_blocks_nobody(world, puppet, alice):
    puppet.run("swarm", "lease", "a.py", "b.py")
    assert len(world.json("leases")) == 2
    puppet.quit()
    assert world.json("leases") == []
    alice.lease("a.py")
    assert [lease.holder for lease in alice.leases()] == ["Alice"]


def test_of_racing_leases_one_wins(world):
    names = [world.member(f"w{n}").whoami().name for n in range(8)]
    racers = [
        world.start("swarm", "--as", name, "lease", f"src/**/{name}*", "src/x") for name in names
    ]
    assert sorted(racer.wait() for racer in racers) == [0] + [1] * 7


def test_leases_end(world, puppet, alice):
    carol = world.member("Carol")
    carol.lease(["a.py", "b.py", "dir"])
    assert "no lease" in world.swarm("--as", "Alice", "release", "a.py", code=1)
    assert len(carol.release(["./a.py", "dir/"])) == 2
    carol.leave()
    puppet.run("swarm", "lease", "c.py")
    puppet.quit()
    assert len(alice.lease(["a.py", "b.py", "c.py"])) == 3
    with pytest.raises(Invalid, match="Braces"):
        alice.lease("*.{ts,js}")


def test_the_hook_stops_an_edit_only_while_a_lease_is_in_force(world, puppet, alice):
    world.swarm("install", "--host", "claude")
    pythons = count_pythons(world)

    def edit(path, **data):
        return fire(puppet, "edit", cwd=str(world.project), tool_input={"file_path": path}, **data)

    assert (edit("src/a.py"), pythons()) == ("", 0)
    alice.lease("src/**")
    puppet.run("swarm", "lease", "mine.py")
    (world.project / "shortcut.py").symlink_to("src/a.py")
    for path in ("src/a.py", "docs/../src/new/b.py", str(world.project / "shortcut.py")):
        assert "swarm ask Alice" in edit(path)
    assert "Alice" in edit("src/a.py", agent_id="subagent")
    assert edit("mine.py") == edit("docs/a.md") == ""
    db, before = world.database(), pythons()
    db.run("UPDATE leases SET expires_at = expires_at - 3600")
    markers.flag_leases(db)
    assert (edit("src/a.py"), pythons(), alice.leases()) == ("", before, [])


ANNS, BENS = ".swarm/worktrees/t/Ann", ".swarm/worktrees/t/Ben"


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        (f"{ANNS}/src/**", f"{BENS}/src/a.py", True),
        (f"{ANNS}/src/a.py", f"{BENS}/", True),
        (f"{ANNS}/a.py", "*.py", True),
        ("a.py", f"{BENS}/a.py", True),
        (f"{ANNS}/a.py", f"{BENS}/b.py", False),
        (f"{ANNS}/a.py", f"../other/{BENS}/a.py", False),
    ],
)
def test_the_same_path_in_another_worktree_gets_a_warning(world, alice, bob, first, second, warns):
    alice.lease(first, reason="refactor")
    said = world.swarm("--as", "Bob", "lease", second, "../free.txt")
    assert said.count("Warning: Alice has leased") == said.count("(refactor)") == warns
    assert [lease.warning for lease in bob.leases()] == [None] * 3
    assert alice.lease(f"{ANNS}/../../../../../own.py")[0].warning is None


def test_the_hook_warns_once_of_each_lease_in_another_worktree(world, puppet, alice):
    world.swarm("install", "--host", "claude")

    def edit(path):
        return fire(puppet, "edit", cwd=f"{world.project}/{BENS}", tool_input={"file_path": path})

    alice.lease([f"{ANNS}/src/", f"{ANNS}/a.py"])
    assert edit("b.py") == ""
    assert "Ann/src/** for 30 more min, in another checkout" in edit("src/a.py")
    alice.lease(f"{ANNS}/src/")
    assert edit("src/a.py") == edit("src/b.py") == ""
    assert "Ann/a.py" in edit("a.py")
    alice.release()
    alice.lease(f"{ANNS}/a.py")
    assert "Ann/a.py" in edit("a.py")
    puppet.run("swarm", "lease", f"{BENS}/c.py")
    puppet.quit()
    assert alice.lease(f"{ANNS}/c.py")[0].warning is None
