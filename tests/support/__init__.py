import os
import shutil
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SUPPORT = Path(__file__).parent
IN_CI = bool(os.environ.get("CI"))
CACHE = Path(
    os.environ.get("SWARM_TEST_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swarm-tests")
)


def wait_for(check, timeout=30.0, explain=lambda: ""):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still false after {timeout} s\n{explain()}")
        time.sleep(0.03)
    return value


def need(program, path=None):
    """The program's path. Without it a test is skipped, except in CI."""
    if not (found := shutil.which(program, path=path)):
        (pytest.fail if IN_CI else pytest.skip)(f"{program} is missing: run scripts/setup")
    return found
