"""`done` in a repository: what it records, who learns of it, and what it must not run."""

import os

import pytest

from tests.support import need
from tests.work.test_tasks import news


@pytest.fixture
def finish(world, alice, bob):
    """Bob does a new task in a folder, and the result is the task in JSON."""

    def run(folder=world.project):
        task = alice.tasks.add("job", to="Bob")
        return world.json("--as", "Bob", "task", "done", task.id, cwd=folder)

    return run


def head(world, folder=None):
    return world.git("rev-parse", "HEAD", cwd=folder).strip()


def test_the_commit_reaches_the_next_task_and_the_report(world, alice, bob):
    carol = world.member("Carol")
    world.commit({"a": "1"})
    tree = world.root / "my tree"
    world.git("worktree", "add", "-b", "work/Bob", tree)
    world.commit({"b": "2"}, cwd=tree)
    (tree / "deep").mkdir()
    alice.tasks.add("schema", to="Bob")
    alice.tasks.add("docs", to="Carol", after=[1])
    world.swarm("--as", "Bob", "task", "done", "1", "--note", "See\nb.", cwd=tree / "deep")
    task = alice.tasks.show(1)
    assert (task.commit, task.branch, task.uncommitted) == (head(world, tree), "work/Bob", False)
    place = f"(commit {task.commit[:8]} on work/Bob)"
    outcome = f'After task 1 "schema", done by Bob {place}: See b.'
    assert news(alice) == [f'Task 1 "schema" is done: See\nb. {place}']
    assert news(carol)[-1] == f'Task 2 "docs" is ready: `swarm task claim 2`. {outcome}'
    assert outcome in world.swarm("--as", "Carol", "task", "claim")
    alice.tasks.add("added later", to="Carol", after=[1])
    assert outcome in news(carol)[0]
    assert place in world.swarm("report")
    assert world.json("report")["finished"][0]["commit"] == task.commit
    assert alice.tasks.reopen(1).commit is None


def test_the_ready_notice_is_bounded(alice, bob):
    earlier = [alice.tasks.add("t" * 500, to="Alice").id for _ in range(50)]
    last = alice.tasks.add("last", to="Bob", after=earlier)
    for task_id in earlier:
        alice.tasks.done(task_id, note="n" * 50_000)
    notice = news(bob)[-1]
    assert len(notice) < 6000
    assert "`swarm task show 1`" in notice
    assert "Also after task 11, 12" in notice
    assert [each.id for each in bob.tasks.show(last.id).builds_on] == earlier


@pytest.mark.parametrize("change", ["echo 2 > a", "touch new", "rm a", "touch new; git add new"])
def test_uncommitted_changes_are_warned_of(world, alice, bob, change):
    world.commit({"a": "1"})
    world.run("sh", "-c", change)
    alice.tasks.add("job", to="Bob")
    done = world.run("swarm", "--as", "Bob", "task", "done", "1")
    assert (done.returncode, "uncommitted changes" in done.stderr) == (0, True)
    assert alice.tasks.show(1).uncommitted
    assert "uncommitted changes" in news(alice)[0]


def test_what_git_calls_clean_is_clean(world, finish):
    world.commit({".gitignore": "built\n"})
    (world.home / "my ignores").write_text("*.swp\n")
    (world.project / ".git/info/exclude").write_text("notes\n")
    world.git("config", "--global", "core.excludesFile", "~/my ignores")
    world.git("config", "core.fileMode", "false")
    world.git("config", "core.autocrlf", "true")
    world.commit({"a": "line\r\n", "built": "", "notes": "", "a.swp": ""})
    (world.project / "a").chmod(0o755)
    os.utime(world.project / "a", (1, 1))
    index = (world.project / ".git/index").read_bytes()
    assert finish()["uncommitted"] is False
    assert (world.project / ".git/index").read_bytes() == index
    assert list(world.state.glob("git-*")) == []


def test_what_cannot_be_known_is_left_unknown(world, finish):
    def recorded():
        task = finish()
        assert task["state"] == "done"
        return task["commit"], task["branch"], task["uncommitted"]

    assert recorded() == (None, None, None)
    world.git("init", "--object-format=sha256")
    assert recorded() == (None, None, None)
    world.git("-c", "user.name=t", "-c", "user.email=t@t", "commit", "--allow-empty", "-m", "one")
    world.git("checkout", "--detach")
    assert recorded() == (head(world), None, False)
    (world.project / ".git/index").write_text("damaged")
    assert recorded() == (head(world), None, None)


def test_done_runs_no_program_that_git_is_set_to_run(world, finish):
    ran = world.root / "ran"
    program = world.script("program", f"echo $0 $1 >> {ran}; test $1 = filter && cat")
    inner = world.project / "inner"
    inner.mkdir()
    files = {".gitattributes": "a filter=own\nb filter=users\n", "a": "1", "b": "1"}
    world.commit(files, cwd=inner)
    world.commit(files)
    world.git("config", "--global", "filter.users.clean", f"{program} filter")
    for folder in (inner, world.project):
        world.git("config", "filter.own.clean", f"{program} filter", cwd=folder)
        world.git("config", "core.fsmonitor", f"{program} monitor", cwd=folder)
        (folder / ".git/hooks/post-index-change").symlink_to(program)
        for name in "ab":
            os.utime(folder / name, (1, 1))
    assert finish()["uncommitted"] is False
    assert not ran.exists()
    world.git("status")
    assert all(word in ran.read_text() for word in ("filter", "monitor", "post-index-change"))


@pytest.mark.parametrize("change", ["echo 2 > a", "touch new"])
def test_an_edit_inside_a_submodule_is_uncommitted(world, finish, change):
    inner = world.project / "outer" / "inner"
    inner.mkdir(parents=True)
    for folder in (inner, inner.parent, world.project):
        world.commit({"a": "1"}, cwd=folder)
    assert finish()["uncommitted"] is False
    world.run("sh", "-c", change, cwd=inner)
    assert finish()["uncommitted"] is True


def test_a_file_in_lfs_counts_as_changed_only_if_it_is(world, finish):
    need("git-lfs")
    world.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    world.git("lfs", "install", "--local")
    world.commit({"my data.bin": "one"})
    os.utime(world.project / "my data.bin", (1, 1))
    assert finish()["uncommitted"] is False
    (world.project / "my data.bin").write_text("two")
    assert finish()["uncommitted"] is True


def test_a_file_under_another_filter_is_left_unknown(world, finish):
    world.commit({".gitattributes": "a filter=upper\n"})
    world.git("config", "filter.upper.clean", "tr a-z A-Z")
    world.commit({"a": "text"})
    os.utime(world.project / "a", (1, 1))
    assert finish()["uncommitted"] is None
    (world.project / "new").touch()
    assert finish()["uncommitted"] is True
