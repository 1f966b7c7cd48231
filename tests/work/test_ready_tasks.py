"""Finding the tasks that may move next, without reading those that wait."""

import random
import time
from contextlib import suppress

from swarm_bus.errors import SwarmError
from swarm_bus.store import task_table
from swarm_bus.supervisor.watch import Watch


def test_the_ready_tasks_are_those_that_nothing_blocks(world, alice):
    db, swarm_id, tasks = world.database(), alice.swarm().id, alice.tasks
    pick = random.Random(1)
    for number in range(30):
        tasks.add("step", after=pick.sample(range(1, number + 1), min(number, number % 3)))
    changes = [
        lambda one, _: tasks.done(tasks.claim(one).id),
        lambda one, _: tasks.reopen(one),
        lambda one, _: tasks.cancel(one),
        lambda one, other: tasks.after(one, other),
        lambda one, other: tasks.after(one, other, drop=True),
    ]
    seen = set()
    for _ in range(300):
        with suppress(SwarmError):
            pick.choice(changes)(*pick.sample(range(1, 31), 2))
        unfinished = task_table.in_swarm(db, swarm_id, finished=False)
        ready = task_table.next_up(db, swarm_id)
        assert ready == [task for task in unfinished if not task.blocked_by]
        seen.add(tuple(task.id for task in ready))
    assert len(seen) > 10


def test_a_supervisors_look_costs_the_same_however_many_tasks_wait(world, alice):
    db = world.database()

    def steps_after_adding(count):
        for _ in range(count // 2):
            alice.tasks.add("second", after=[alice.tasks.add("first").id])
        steps = []
        db._sql.set_progress_handler(lambda: steps.append(1), 100)
        Watch(db, alice.swarm().id).facts(time.time())
        db._sql.set_progress_handler(None, 0)
        return len(steps)

    few = steps_after_adding(100)
    assert steps_after_adding(900) <= 1.2 * few
