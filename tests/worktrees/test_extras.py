"""What a new checkout gets from the user's: ignored files and submodules."""

import os
import shutil

import pytest

from swarm_bus.errors import SwarmError
from swarm_bus.system.git import Repository
from swarm_bus.worktrees.extras import fill

LOCAL = "-c", "protocol.file.allow=always"


def checkout(world, revision="HEAD"):
    folder = world.project / ".swarm/worktrees/t/Dev"
    world.git("worktree", "add", "--detach", folder, revision)
    return folder


def furnished(world, folder):
    return fill(Repository(str(world.project)), str(folder))


def write(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(path)


def test_files_that_are_named_and_ignored_are_copied(world):
    world.commit({".gitignore": "*.env\nlocal/\n*.log\n"})
    named = "\ufeff*.env\r\n# notes\r\nlocal/*\r\n!local/huge\r\ndraft.txt\r\n"
    (world.project / ".worktreeinclude").write_text(named)
    copied = [".env", "my app/é.env", ":odd.env", "local/run"]
    write(world.project, *copied, "local/huge", "a.log", "draft.txt", "kept.env")
    (world.project / "local/run").chmod(0o700)
    folder = checkout(world)
    (folder / "kept.env").write_text("the member's")
    assert furnished(world, folder) == []
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert files == {".git", ".gitignore", "kept.env", *copied}
    assert [(folder / path).read_text() for path in copied] == copied
    assert (folder / "kept.env").read_text() == "the member's"
    assert (folder / "local/run").stat().st_mode & 0o777 == 0o700


def test_a_file_that_could_be_committed_there_is_held_back(world):
    world.commit({"a.txt": "1"})
    world.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    write(world.project, ".env")
    folder = checkout(world, "HEAD~")
    assert furnished(world, folder) == [".env"]
    assert not (folder / ".env").exists()


def test_links_keep_their_meaning_and_none_is_written_through(world):
    world.commit({".gitignore": "*.env\n", ".worktreeinclude": "*\n"})
    write(world.root, "secret", "elsewhere/other")
    write(world.project, "real.env", "sub/a.env")
    (world.project / "inner.env").symlink_to("real.env")
    (world.project / "outer.env").symlink_to("../secret")
    folder = checkout(world)
    (folder / "sub").symlink_to(world.root / "elsewhere")
    furnished(world, folder)
    assert (folder / "inner.env").resolve() == folder / "real.env"
    assert (folder / "outer.env").resolve() == world.root / "secret"
    assert os.listdir(world.root / "elsewhere") == ["other"]
    assert not (folder / ".swarm").exists()


@pytest.fixture
def library(world):
    """The origin of the submodule "my lib", which has one of its own."""
    for name in ("inner", "library", "project"):
        (world.root / name).mkdir(exist_ok=True)
        world.commit({f"{name}.txt": name}, world.root / name)
    library = world.root / "library"
    world.git(*LOCAL, "submodule", "add", world.root / "inner", cwd=library)
    world.commit({}, library)
    world.git(*LOCAL, "submodule", "add", "--name", "a=b.c", library, "my lib")
    world.git(*LOCAL, "submodule", "add", world.root / "inner", "unused")
    world.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    world.commit({})
    world.git("submodule", "deinit", "unused")
    return library


def test_submodules_come_from_the_users_checkout(world, library):
    world.commit({"unpushed.txt": "1"}, world.project / "my lib")
    world.commit({})
    shutil.rmtree(library)
    settings = {path: path.read_text() for path in world.project.glob(".git/**/config")}
    folder = checkout(world)
    furnished(world, folder)
    assert (folder / "my lib/unpushed.txt").exists()
    assert (folder / "my lib/inner/inner.txt").exists()
    assert os.listdir(folder / "unused") == []
    assert world.git("remote", "get-url", "origin", cwd=folder / "my lib") == f"{library}\n"
    assert world.git("status", "--porcelain", cwd=folder) == ""
    assert {path: path.read_text() for path in settings} == settings


def test_a_commit_that_the_users_copy_lacks_comes_from_its_origin(world, library):
    world.commit({"newer.txt": "1"}, library)
    newer = world.git("rev-parse", "HEAD", cwd=library).strip()
    world.git("update-index", "--cacheinfo", f"160000,{newer},my lib")
    world.git("commit", "-m", "newer")
    folder = checkout(world)
    with pytest.raises(SwarmError, match=r"could not check out the submodule .*my lib"):
        furnished(world, folder)
    world.git("config", "--global", "protocol.file.allow", "always")
    furnished(world, folder)
    assert (folder / "my lib/newer.txt").exists()
