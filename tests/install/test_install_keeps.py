"""Installing and uninstalling never cost the user anything of their own."""

import json
import os
import shutil
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_bus import bus
from swarm_bus.hosts import HOSTS, assets
from swarm_bus.install import checks
from swarm_bus.install.installation import plan_of
from tests.support.released import install_as_released
from tests.support.user_edits import FILES, LOOKALIKES, SETTINGS, User, edits
from tests.support.world import World

CLAUDE, CODEX = SETTINGS
OLD_SKILL, NEW_SKILL = ".codex/skills/swarm/SKILL.md", ".agents/skills/swarm/SKILL.md"


@pytest.fixture
def user(world):
    return User(world.home)


@pytest.fixture(params=["today", "released"])
def installed(request, world, user):
    if request.param == "today":
        world.swarm("install")
    else:
        install_as_released(world)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def settings_hold(user, times):
    """Assert that each of swarm's hooks is there so many times, and nothing else of swarm's.

    One that the user calls in their own words must not be there at all.
    """
    for name, host in zip(SETTINGS, (HOSTS["claude"], HOSTS["codex"]), strict=True):
        found = [
            (trigger, hook["command"].split()[-1]) for trigger, hook in user.others_hooks(name)
        ]
        planned = plan_of(host, os.environ).settings.hooks
        wanted = [
            (hook.trigger, hook.command.split()[-1])
            for hook in planned
            if not user.calls(name, hook)
        ]
        assert sorted(found) == sorted(wanted * times)


@given(st.booleans(), st.lists(edits | st.sampled_from([bus.install, bus.uninstall]), max_size=12))
def test_everything_of_the_users_survives(from_release, steps):
    with (
        closing(World()) as world,
        mock.patch.dict(os.environ, world.env, clear=True),
        mock.patch.object(checks, "access", return_value=[]),  # it starts a login shell
    ):
        user = User(world.home)
        if from_release:
            install_as_released(world)
        for host in ("claude", "codex"):
            world.script(host, "")
        for step in [*steps, bus.install, bus.uninstall]:
            if step in (bus.install, bus.uninstall):
                assert [result.error for result in step()] == [None, None]
                assert [result.changes for result in step()] == [(), ()]
                settings_hold(user, times=1 if step is bus.install else 0)
            else:
                step(user)
            user.check()


@pytest.mark.parametrize("command", LOOKALIKES)
def test_a_hook_that_looks_like_swarms_is_the_users(world, user, command):
    for name in SETTINGS:
        user.add_hook(name, "Stop", command, "apart")
    for step, times in (("install", 1), ("uninstall", 0)):
        world.swarm(step)
        user.check()
        settings_hold(user, times)


REWORDINGS = [
    "~/{script} {arguments}",
    '"$HOME"/{script} {arguments}',
    "sh ${{HOME}}/{script} {arguments}",
    "{home}/{script} {arguments} || true",
    "sh -c '~/{script} {arguments}'",
]


def reword(user, wording):
    """Rewrite every hook's command, as one does to share the settings between machines."""
    for name in SETTINGS:
        settings = user.settings(name)
        for groups in settings["hooks"].values():
            for group in groups:
                [hook] = group["hooks"]
                path, _, arguments = hook["command"].partition(" ")
                script = os.path.relpath(path, user.home)
                hook["command"] = wording.format(home=user.home, script=script, arguments=arguments)
        (user.home / name).write_text(json.dumps(settings))
    return [user.handlers(name) for name in SETTINGS]


@pytest.mark.parametrize("wording", REWORDINGS)
def test_reworded_hooks_are_neither_doubled_nor_left_dead(world, user, installed, wording):
    theirs = reword(user, wording)
    kept = f"{len(theirs[0])} hooks of yours call"
    assert kept in world.swarm("install")
    for name, own in zip(SETTINGS, theirs, strict=True):
        now = user.handlers(name)
        assert [hook for hook in now if hook in own] == own
        added = [hook for hook in now if hook not in own]  # for events that are new since
        for trigger, hook in added:
            event = " ".join(hook["command"].split()[-2:])
            assert not any(trigger == at and event in each["command"] for at, each in own)
    health = {check["name"]: check["health"] for check in world.json("doctor")}
    assert (health["claude hooks"], health["codex hooks"]) == ("ok", "ok")

    assert kept in world.swarm("uninstall")
    assert [user.handlers(name) for name in SETTINGS] == theirs
    for _, hook in [*theirs[0], *theirs[1]]:
        done = world.run("sh", "-c", hook["command"], input="{}")
        assert (done.returncode, done.stderr) == (0, "")

    for name in SETTINGS:
        (world.home / name).unlink()
    world.swarm("uninstall")
    assert files_in(world.home / ".claude") == files_in(world.home / ".codex") == {}
    assert list(world.home.glob(".*/swarm")) == []


def test_a_reworded_hook_that_was_doubled_becomes_one_again(world, user, installed):
    user.add_hook(CODEX, "Stop", "~/.codex/swarm/hook.sh codex stop", "apart")
    world.swarm("install")
    stops = [hook["command"] for trigger, hook in user.handlers(CODEX) if trigger == "Stop"]
    assert stops == ["~/.codex/swarm/hook.sh codex stop"]


@pytest.mark.parametrize("where", ["first", "last"])
def test_a_handler_in_swarms_group_stays_and_doubles_nothing(world, user, installed, where):
    for name in SETTINGS:
        user.add_hook(name, "Stop", "their-tool", where)
    world.swarm("install")
    settings_hold(user, times=1)
    said = world.swarm("uninstall")
    settings_hold(user, times=0)
    user.check()
    assert ("needs trusting again" in said) == (where == "last")


def test_a_hook_that_was_doubled_becomes_one_again(world, user, installed):
    settings = user.settings(CODEX)
    settings["hooks"]["Stop"] *= 2
    (world.home / CODEX).write_text(json.dumps(settings))
    world.swarm("install")
    settings_hold(user, times=1)


def test_changing_swarms_own_hook_back_is_said(world, user, installed):
    path = world.home / CODEX
    path.write_text(path.read_text().replace('"timeout": 3\n', '"timeout": 2\n'))
    assert '"timeout": 2' in world.swarm("install")


def test_hooks_follow_a_folder_that_has_moved(world, user, installed):
    moved = (world.home / ".claude").rename(world.home / "moved")
    world.swarm("install", env={"CLAUDE_CONFIG_DIR": str(moved)})
    assert "/.claude/" not in (moved / "settings.json").read_text()


@pytest.mark.parametrize("change", [User.edit_file, User.link_into_dotfiles])
def test_an_edited_or_linked_file_is_kept_and_named(world, user, installed, change):
    names = [name for name in FILES if (world.home / name).exists()]
    for name in names:
        change(user, name)
    with_other_text = {"SWARM_HOME": str(world.root / "elsewhere")}
    for step in ("install", "uninstall"):
        said = world.swarm(step, env=with_other_text)
        assert [name for name in names if f"Kept your own {world.home / name}" not in said] == []
        user.check()


def test_a_skill_whose_folder_is_a_link_is_kept(world, user, installed):
    user.link_into_dotfiles(".claude/skills/swarm")
    before = files_in(user.dotfiles)
    assert "Kept your own" in world.swarm("uninstall")
    assert files_in(user.dotfiles) == before


def test_doctor_does_not_ask_for_an_install_that_would_keep_the_file(world, user):
    world.swarm("install")
    user.edit_file(NEW_SKILL)
    [check] = [check for check in world.json("doctor") if check["name"] == "codex skills"]
    assert (check["health"], NEW_SKILL in check["detail"]) == ("warn", True)


def test_another_program_at_the_scripts_path_is_neither_replaced_nor_hooked(world, user):
    script = world.home / ".claude/swarm/hook.sh"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\necho mine\n")
    assert "Move it away" in world.swarm("install", code=1)
    world.swarm("uninstall")
    assert files_in(world.home / ".claude") == {script: b"#!/bin/sh\necho mine\n"}


def test_settings_that_moved_to_dotfiles_lose_only_swarms_entries(world, user, installed):
    for name in SETTINGS:
        user.link_into_dotfiles(name)
    world.swarm("uninstall")
    user.check()
    assert [user.settings(name) for name in SETTINGS] == [{}, {}]


def test_unedited_files_are_upgraded_and_removed(world, user, installed, monkeypatch):
    later = {name: f"{text}More.\n" for name, text in assets.skills().items()}
    with monkeypatch.context() as later_release:
        later_release.setattr(assets, "skills", lambda: later)
        later_release.setenv("SWARM_HOME", str(world.root / "elsewhere"))
        assert "Kept" not in str(bus.install())
    assert (world.home / NEW_SKILL).read_text().endswith("More.\n")
    assert "elsewhere" in (world.home / ".claude/swarm/hook.sh").read_text()
    world.swarm("uninstall")
    assert list(files_in(world.home)) == [world.home / ".bash_profile"]


def test_a_released_install_is_removed_whole(world):
    before = list(world.home.rglob("*"))
    install_as_released(world)
    world.swarm("uninstall")
    assert list(world.home.rglob("*")) == before


def test_codex_skills_move_unless_edited(world, user):
    install_as_released(world)
    user.edit_file(OLD_SKILL)
    said = world.swarm("install")
    assert f"remove {world.home}/.codex/skills/join-swarm/SKILL.md" in said
    assert os.listdir(world.home / ".codex/skills") == ["swarm"]
    others = ["join-swarm", "leave-swarm", "reset-swarm", "swarm-team"]  # never two of one name
    assert sorted(os.listdir(world.home / ".agents/skills")) == others
    user.check()


@pytest.mark.parametrize(
    ("link", "target"), [(".codex", ".claude"), (".claude", ".codex"), (".agents", ".codex")]
)
def test_skills_that_a_link_shares_are_not_moved_away(world, link, target):
    install_as_released(world)
    shared = world.home / link / "skills"
    shutil.rmtree(shared, ignore_errors=True)
    shared.parent.mkdir(exist_ok=True)
    shared.symlink_to(world.home / target / "skills")
    assert "remove" not in world.swarm("install")
    assert len(list(shared.glob("*/SKILL.md"))) == len(assets.skills())
    world.swarm("uninstall")
    assert list(shared.glob("*/SKILL.md")) == []


UNREADABLE = {
    "cut short": (b'{"files": [', "not valid JSON"),
    "binary": (b"\xff\xfe\x00", "not UTF-8"),
    "deep": (b'{"a":' * 101 + b"1" + b"}" * 101, "limit of 100 levels"),
    "very deep": (b"[" * 5000 + b"]" * 5000, "limit of 100 levels"),
    "long number": (b'{"a": %s}' % (b"1" * 5000), "number"),
    "huge": (None, "4 MiB limit"),
}
MISSHAPEN = ["[]", '{"files": 3}', '{"made": [null]}', '{"added": [[]]}', '{"added": [[[], "x"]]}']


@pytest.mark.parametrize("name", [CLAUDE, ".claude/swarm/installed.json"])
@pytest.mark.parametrize("damage", UNREADABLE)
def test_an_unreadable_file_gets_one_line_and_nothing_changes(world, name, damage):
    world.swarm("install", "--host", "claude")
    path, (content, cause) = world.home / name, UNREADABLE[damage]
    path.write_bytes(content or b"")
    if content is None:
        os.truncate(path, 2**31)
    before = {file: file.stat().st_mtime_ns for file in (world.home / ".claude").rglob("*")}
    for step in ("install", "uninstall"):
        error = world.swarm(step, code=1)
        assert (str(path) in error, cause in error) == (True, True)
    assert "claude settings" in world.swarm("doctor", code=1)
    assert {file: file.stat().st_mtime_ns for file in before} == before


@pytest.mark.parametrize("text", MISSHAPEN)
def test_a_misshapen_record_can_be_deleted_as_advised(world, text):
    world.swarm("install", "--host", "claude")
    record = world.home / ".claude/swarm/installed.json"
    record.write_text(text)
    assert "Delete that record" in world.swarm("uninstall", code=1)
    record.unlink()
    world.swarm("uninstall")
    assert list(files_in(world.home / ".claude")) == [world.home / CLAUDE]
    assert "hook.sh" not in (world.home / CLAUDE).read_text()


@pytest.mark.parametrize(
    "text", ['{"hooks": 3}', '{"permissions": {"allow": 3}}', '{"hooks": {"Stop": [3, "x", []]}}']
)
def test_uninstall_leaves_settings_of_any_shape(world, text):
    world.swarm("install", "--host", "claude")
    (world.home / CLAUDE).write_text(text)
    world.swarm("uninstall")
    assert (world.home / CLAUDE).read_text() == text
