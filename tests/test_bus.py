"""The bus against a plain model of it, under any sequence of calls."""

import tempfile
from collections import defaultdict

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from swarm_bus import Bus
from swarm_bus.errors import SwarmError

SEATS = [(swarm, name) for swarm in ("red", "blue") for name in ("Ann", "Ben", "Cy")]
seats, names = st.sampled_from(SEATS), st.sampled_from(["Ann", "ben", "CY"])


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = tempfile.TemporaryDirectory(dir=".")
        self.buses = {(s, n): Bus(home=self.home.name, swarm=s, name=n) for s, n in SEATS}
        self.present, self.unread, self.owners, self.holders = set(), defaultdict(list), {}, {}

    def teardown(self):
        for bus in self.buses.values():
            bus.close()
        self.home.cleanup()

    def attempt(self, allowed, call):
        if allowed:
            return call()
        with pytest.raises(SwarmError):
            call()
        return None

    @initialize()
    def start(self):
        for seat in SEATS:
            self.join(seat)

    @rule(seat=seats)
    def join(self, seat):
        self.buses[seat].join(headless=True)
        self.present.add(seat)

    @rule(seat=seats)
    def leave(self, seat):
        self.attempt(seat in self.present, self.buses[seat].leave)
        self.present.discard(seat)
        self.owners = {task: None if o == seat else o for task, o in self.owners.items()}
        self.holders = {path: holder for path, holder in self.holders.items() if holder != seat}

    @rule(
        seat=seats,
        name=names,
        body=st.text("ab\n", min_size=1).map("x".__add__),
        quiet=st.booleans(),
    )
    def send(self, seat, name, body, quiet):
        to, bus = (seat[0], name.title()), self.buses[seat]
        if self.attempt({seat, to} <= self.present, lambda: bus.send(name, body, quiet=quiet)):
            self.unread[to].append(body)

    @rule(seat=seats)
    def broadcast(self, seat):
        if self.attempt(seat in self.present, lambda: self.buses[seat].broadcast("all")):
            for other in self.present - {seat}:
                self.unread[other] += ["all"] * (other[0] == seat[0])

    @rule(seat=seats, fails=st.booleans())
    def read(self, seat, fails):
        if seat in self.present and fails:
            with pytest.raises(BrokenPipeError), self.buses[seat].reading():
                raise BrokenPipeError
        elif seat in self.present:
            assert written(self.buses[seat].inbox()) == self.unread.pop(seat, [])

    @rule(seat=seats)
    def prune(self, seat):
        self.buses[seat].prune(0)

    @rule(seat=seats)
    def add_task(self, seat):
        if task := self.attempt(seat in self.present, lambda: self.buses[seat].tasks.add("job")):
            self.owners[seat[0], task.id] = None

    @rule(seat=seats)
    def claim(self, seat):
        free = [task for task, owner in self.owners.items() if task[0] == seat[0] and not owner]
        if task := self.attempt(seat in self.present and free, self.buses[seat].tasks.claim):
            assert (seat[0], task.id) == min(free)
            self.owners[min(free)] = seat

    @rule(seat=seats, path=st.sampled_from(["a.py", "b.py"]))
    def lease(self, seat, path):
        allowed = seat in self.present and self.holders.get((seat[0], path), seat) == seat
        if self.attempt(allowed, lambda: self.buses[seat].lease(path)):
            self.holders[seat[0], path] = seat

    @invariant()
    def agrees_with_the_model(self):
        for seat in self.present:
            bus = self.buses[seat]
            assert written(bus.inbox(peek=True)) == self.unread[seat]
            assert {(m.swarm, m.name) for m in bus.members()} == {
                s for s in self.present if s[0] == seat[0]
            }
            owners = {id: o and o[1] for (swarm, id), o in self.owners.items() if swarm == seat[0]}
            assert {task.id: task.owner for task in bus.tasks.list()} == owners


def written(messages):
    assert not any(message.repeat for message in messages)
    return [message.body for message in messages if message.kind != "notice"]


def test_the_bus_agrees_with_its_model():
    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=40))
