"""A host that fails before it has saved its conversation."""

from tests.support.runs import finish, write_team


def test_it_is_given_up_at_the_fourth_loss(world):
    world.configure("retry_after = 1")
    begin = """printf '{"type": "system", "subtype": "init", "session_id": "s%s"}\\n' $$"""
    host = ["sh", "-c", f"{begin}; kill -9 $$", "sh"]
    write_team(world, {"name": "A", "agent": "claude", "command": host})
    progress = finish(world, "--prompt", "go", code=1).stderr
    assert progress.count("A: is working") == 4
    assert "A failed: sh was killed by signal 9." in progress.splitlines()[-1]
