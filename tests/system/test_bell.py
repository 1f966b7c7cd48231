import time

from swarm_bus.system import bell


def test_a_ring_ends_the_wait_and_needs_nobody_to_listen(world):
    start_file = str(world.root / "start.json")
    bell.ring(start_file)
    waiting = bell.Bell(start_file)
    bell.ring(start_file)
    began = time.monotonic()
    waiting.wait(60)
    assert time.monotonic() - began < 30
