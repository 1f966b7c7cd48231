"""How often swarm's background processes look again. The tests quicken that, from here."""

import os

_SCALE = float(os.environ.get("SWARM_TEST_PACE", 1))


def pause(seconds: float) -> float:
    """A pause between two looks. Deadlines and other programs' delays are never scaled."""
    return seconds * _SCALE
