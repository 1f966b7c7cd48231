"""A process loses SQLite's locks when it closes the database file by any other means."""

import ctypes
import os

import pytest

from swarm_bus.errors import StorageError


def test_a_write_that_nobody_would_see_is_refused(world, alice, bob):
    os.close(ctypes.CDLL(None).open(bytes(world.state / "swarm.db"), 0))  # unseen by conftest.py
    world.swarm("members")  # it takes itself for the last user, and deletes the -wal file
    with pytest.raises(StorageError, match="-wal was moved, replaced or deleted"):
        alice.send("Bob", "hello")
