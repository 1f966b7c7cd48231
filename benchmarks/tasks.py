"""What a long task list costs."""

from benchmarks.measure import ROUNDS, medians, row, timed

FEW, MANY = 100, 10_000
CHAIN = 10


def with_chains(world, count):
    """A swarm in which each task but the first of a chain comes after the one before."""
    alice = world.member("Alice")
    with alice._db.write():  # one transaction is far quicker to set up
        for number in range(count):
            after = [number] if number % CHAIN else []  # ids start at 1
            alice.tasks.add(f"step {number}", body="specification " * 70, after=after)
    return world


def claiming(world):
    """Times a claim, and then puts the task back."""
    claim = timed(world, "swarm", "--as", "Bob", "task", "claim")
    bob = world.member("Bob")

    def run():
        elapsed = claim()
        [held] = bob.whoami().tasks
        bob.tasks.release(held)
        return elapsed

    return run


def many_tasks(new_world):
    worlds = {count: with_chains(new_world(), count) for count in (FEW, MANY)}
    commands = {"list": lambda world: timed(world, "swarm", "task", "list"), "claim": claiming}
    for name, timing in commands.items():
        times = medians({count: timing(world) for count, world in worlds.items()}, ROUNDS)
        work = f"`task {name}`, {MANY:,} tasks in chains of {CHAIN}"
        row(work, times[MANY], times[FEW], f"{FEW} tasks", 2)
