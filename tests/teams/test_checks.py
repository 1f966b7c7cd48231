"""What a merge's check is run on, what is kept, and whose fault a failure is."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from swarm_bus.errors import SwarmError
from tests.support import need
from tests.teams.test_merging import TARGET, team_file
from tests.teams.test_merging import team as team


def failed(merged):
    assert not merged.merged
    return [each.name for each in merged.failed]


def test_the_users_node_modules_do_not_stand_in_for_a_dropped_dependency(world, team):
    need("node")
    world.commit({"package.json": "{}"})
    (module := world.project / "node_modules/left-pad").mkdir(parents=True)
    (module / "index.js").touch()
    team.rules(check="node -e 'require(\"left-pad\")'")
    team.commit("Ann", ann="1")
    assert "Cannot find module 'left-pad'" in team.merge().failed[0].output
    (world.project / "node_modules").rename(world.root / "node_modules")
    assert "Set TMPDIR" in world.swarm("merge", code=1)


@pytest.mark.parametrize("how", ["editable", "PYTHONPATH", "PATH"])
def test_a_search_path_does_not_lead_the_check_to_the_users_checkout(world, team, how):
    source = world.project / "src"
    source.mkdir()
    (source / "tool").touch(mode=0o755)
    world.commit({"src/calc.py": "", "src/tool": "#!/bin/sh\n"})
    world.git("merge", "main", cwd=team.trees["Ann"])
    world.commit({"src/calc.py": "1 / 0", "src/tool": "#!/bin/sh\nfalse"}, team.trees["Ann"])
    env = {how: f"{source}:{world.env['PATH']}"}
    if how == "editable":
        world.run(sys.executable, "-m", "venv", "--without-pip", world.root / "venv")
        [packages] = world.root.glob("venv/lib/*/site-packages")
        (packages / "calc.pth").write_text(str(source))
        env = {"PATH": f"{world.root}/venv/bin:{world.env['PATH']}"}
    team.rules(check="tool" if how == "PATH" else "python3 -c 'import calc'")
    said = world.swarm("merge", env=env, code=1)
    assert "Ann is left out" in said
    assert "without their work too" not in said


@pytest.mark.parametrize(
    "keys",
    [
        {"check": "echo tidy > ann.txt"},
        {"check": "echo tidy > ann.txt; git commit -qam tidy; true"},
        {"setup": "echo tidy > ann.txt", "check": "grep tidy ann.txt"},
    ],
)
def test_a_check_that_rewrites_files_has_not_passed_the_commit(team, keys):
    team.rules(**keys)
    team.commit("Ann", ann="untidy\n")
    merged = team.merge()
    assert failed(merged) == ["Ann"]
    assert "rewrote ann.txt" in merged.failed[0].reason
    team.commit("Ann", ann="tidy\n")
    assert team.merge().checked


def test_all_of_a_commit_is_checked_though_the_users_checkout_is_sparse(world, team):
    (team.trees["Ann"] / "far").mkdir()
    team.commit("Ann", **{"far/ann": "bug"})
    world.git("sparse-checkout", "set", "near")
    team.rules(check="! grep -r bug .")
    assert failed(team.merge()) == ["Ann"]


def test_a_pass_is_not_remembered_for_other_variables_or_commits(world, team):
    team.rules(check='[ -n "$SKIP" ] || ! git log --format=%s | grep wip')
    team.commit("Ann", ann="1")
    assert "It has passed" in world.swarm("merge")
    world.git("commit", "--amend", "-m", "wip", cwd=team.trees["Ann"])
    world.swarm("merge", code=1)
    world.swarm("merge", env={"SKIP": "1"})
    world.swarm("merge", code=1)


def test_a_pass_is_not_remembered_for_other_copied_files(world, team):
    (world.project / ".worktreeinclude").write_text(".env\n")
    (world.project / ".env").write_text("lenient")
    team.rules(check="grep lenient .env")
    team.commit("Ann", ann="1")
    world.swarm("merge")
    (world.project / ".env").write_text("strict")
    world.swarm("merge", code=1)


def test_a_server_that_one_check_leaves_does_not_answer_the_next(world, team):
    serve = "import subprocess; subprocess.Popen(['sleep', '4321'], start_new_session=True)"
    team.rules(check=f'python3 -c "{serve}"')
    team.commit("Ann", ann="1")
    world.swarm("merge")
    assert not world.processes("sleep 4321")


def test_a_merge_with_no_check_says_so(world, team):
    team.commit("Ann", ann="1")
    assert "It is unchecked" in world.swarm("merge")
    merged = world.json("merge")
    assert (merged["commit"], merged["checked"]) == (world.git("rev-parse", TARGET)[:-1], False)


def test_merges_have_the_users_name_and_signature(world, team):
    need("ssh-keygen")
    team.commit("Ann", ann="1")
    team.merge()
    assert world.git("log", "-1", "--format=%ae %ce", TARGET).split() == ["t@example.invalid"] * 2
    key = world.home / "key"
    world.run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
    (signers := world.home / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingkey": key, "commit.gpgsign": "yes"}
    for name, value in {**settings, "gpg.ssh.allowedSignersFile": signers}.items():
        world.git("config", name, value)
    signed = team.merge().commit
    world.git("verify-commit", TARGET)
    assert team.merge().commit == signed
    team.commit("Ben", ben="2")
    world.git("config", "user.signingkey", world.home / "lost")
    assert "lost" in world.swarm("merge", code=1)
    assert world.git("rev-parse", TARGET).strip() == signed


@pytest.fixture
def merged_before(world, team):
    """Ann's work has passed, and has to be checked again. Nothing may come of the next merge."""
    team.rules(check='eval "$TROUBLE"')
    team.commit("Ann", ann="1")
    team.merge()
    before = world.git("rev-parse", TARGET).strip()
    world.commit({"big.txt": "x" * 2**21})
    team.commit("Ben", ben="2")
    yield
    assert world.git("rev-parse", TARGET).strip() == before
    assert team.mail("Ann") == team.mail("Ben") == []
    assert not team.has_scratch()


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("[ ! -e ann.txt ] || { echo 'No space left on device'; false; }", "The disk is full"),
        ("echo no network; false", "stays as it is"),
    ],
)
def test_a_fault_of_the_machine_is_nobodys(world, merged_before, trouble, words):
    assert words in world.swarm("merge", env={"TROUBLE": trouble}, code=1)


def test_a_checkout_that_cannot_be_written_is_nobodys_fault(world, merged_before):
    world.script("git", f'ulimit -f 1000; exec {shutil.which("git")} "$@"')
    assert "not even the base" in world.swarm("merge", code=1)


def test_a_failure_on_a_nearly_full_disk_is_nobodys(team, merged_before, monkeypatch):
    team.rules(check="[ ! -e ben.txt ]")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    with pytest.raises(SwarmError, match="The disk is full"):
        team.merge()


def at_terminal(world, answer, *args):
    """What `swarm merge` shows to a person."""
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    subprocess.run(["swarm", "merge", "-s", "t", *args], env=world.env, timeout=90, **options)
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    return shown


def test_lines_that_the_user_never_started_are_shown_first(world, team):
    team.rules(setup="touch ~/ran", check="true")
    team.commit("Ann", ann="1")
    assert "setup: touch ~/ran\r\n  check: true" in at_terminal(world, "n")
    assert not (world.home / "ran").exists()
    assert "It has passed" in at_terminal(world, "y")
    assert "Go ahead" not in at_terminal(world, "n", "--yes")


def test_lines_that_the_user_has_started_are_asked_about_once_they_change(world, team, stub):
    file = Path(world.project, "swarm.toml")
    file.write_text(team_file("true"))
    world.swarm("up")
    team.commit("Ann", ann="1")
    assert "It has passed" in at_terminal(world, "n")
    file.write_text(team_file("touch ~/ran"))
    assert "Nothing was changed" in at_terminal(world, "n")
    assert not (world.home / "ran").exists()
