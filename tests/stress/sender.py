"""sender.py SEED LEDGER NAME...: sends until it is killed, and notes what was accepted."""

import itertools
import random
import sys
import time

from swarm_bus import Bus
from swarm_bus.errors import SwarmError

seed, ledger, *names = sys.argv[1:]
chance = random.Random(seed)
with open(ledger, "a", buffering=1) as accepted:
    for number in itertools.count():
        token, to = f"{seed}.{number}", chance.sample(names, chance.choice([1, 1, 1, 2]))
        # The token comes last, where no preview reaches.
        body = chance.choice(["hey 1; touch marker;"] * 5 + ["two\nlines " * 8]) + f" <{token}>"
        try:
            with Bus(name="Sender") as bus:
                bus.send(to, body)
                accepted.write(f"{token} {' '.join(to)}\n")
        except SwarmError:
            time.sleep(0.05)
