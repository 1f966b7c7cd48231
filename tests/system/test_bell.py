from threading import Thread

from swarm_bus.system import bell


def test_a_ring_ends_the_wait_of_a_runner_and_of_its_successor(tmp_path):
    start_file = str(tmp_path / "start.json")
    bell.ring(start_file)
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        waiting = Thread(target=bell.Bell(start_file).wait, args=[3600], daemon=True)
        waiting.start()
        bell.ring(start_file)
        waiting.join(60)
        assert not waiting.is_alive()
