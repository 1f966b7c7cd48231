"""Every option that reads a file refuses an unfit one in a line, and in bounded memory."""

import resource

import pytest

HUB = ["link", "nats://127.0.0.1:9"]
READERS = [
    [*HUB, "--creds"],
    [*HUB, "--ca"],
    ["send", "Alice", "--file"],
    ["send", "Alice", "text", "--attach"],
    ["note", "set", "key", "--file"],
    ["task", "add", "title", "--file"],
    ["run", "--team", "review", "--prompt-file"],
    ["up"],
    ["init"],
    ["import"],
]


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


@pytest.mark.parametrize("kind", ["huge", "binary"])
@pytest.mark.parametrize("reader", READERS, ids=" ".join)
def test_an_unfit_file_is_named(world, alice, reader, kind):
    with (world.project / "unfit").open("wb") as file:
        file.write(b"\xff\xfe\x00" if kind == "binary" else b"")
        file.truncate(26 * 2**20 if kind == "binary" else 2**33)
    done = world.run("swarm", *reader, "unfit", "--as", "Alice", preexec_fn=limit_memory)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert "unfit" in done.stderr or "limit" in done.stderr
