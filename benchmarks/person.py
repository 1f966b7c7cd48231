"""The phone and the page: how soon an answer arrives, and what they cost."""

import statistics
import time

from benchmarks.commands import fill, idle_share
from benchmarks.measure import ROUNDS, medians, row
from tests.members.test_approvals import ALLOW, Asker, decision
from tests.support.browser import PHONE, chromium
from tests.support.ntfy import Ntfy
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer
from tests.support.web import Web

MESSAGES = 1_000_000
REQUESTS = 11


def waiting_agent(world):
    world.swarm("install", "--host", "claude")
    return Asker(world, Puppet(world, TmuxServer(world).open()).join("Bob"))


def answer_requests(work, agent, find_button):
    """From each press until the agent's hook has given the verdict to its host."""
    delays = []
    for number in range(REQUESTS):
        command = f"make part{number:02}"
        hook, _ = agent.ask(command=command)
        press = find_button(command)
        start = time.perf_counter()
        press()
        assert decision(hook) == ALLOW
        delays.append((time.perf_counter() - start) * 1000)
    row(f"{work} reaches the waiting agent", statistics.median(delays), target=1000)
    row(f"The slowest of those {REQUESTS}", max(delays), target=1000)


def idles(world, work, module):
    [process] = world.processes(f"-m {module}")
    time.sleep(5)
    row(work, idle_share(process, 30), target=0.5, unit="%")


def phone(new_world):
    world = new_world()
    agent, ntfy = waiting_agent(world), Ntfy(world).pair()

    def find_button(command):
        notification = ntfy.shows(command, timeout=120)
        return lambda: ntfy.tap(notification, "Allow")

    answer_requests("A tap, through ntfy,", agent, find_button)
    idles(world, "The phone's process idles", "swarm_bus.phone")


def page(new_world):
    world = new_world()
    agent, web = waiting_agent(world), Web(world)
    with chromium() as browser:
        tab = browser.new_context(**PHONE).new_page()
        web.pair(tab)

        def find_button(command):
            alert = tab.locator(".alert:not(.ended)", has_text=command)
            button = alert.get_by_role("button", name="Allow", exact=True)
            button.tap(trial=True)  # which waits until it can be pressed
            return button.tap

        answer_requests("A click, in Chromium,", agent, find_button)
        idles(world, "The page's process idles, with the page open", "swarm_bus.web")
    idles(world, "The page's process idles, with no page open", "swarm_bus.web")


def first_page(new_world):
    """Half of the long history is mail that the person has not read."""
    loads = {}
    for count in (0, MESSAGES):
        world = new_world()
        alice = world.member("Alice")
        if count:
            fill(world, count, 3)
        alice.send("Human", "Good morning.")
        world.database().run(
            """INSERT OR IGNORE INTO deliveries (message_id, agent_id, quiet)
               SELECT m.id, a.id, 1 FROM messages m, agents a WHERE a.key = 'human' AND m.id % 2"""
        )
        world.swarm("--as", "Alice", "ask", "Human", "Which port?", "--timeout", "0", code=3)
        loads[count] = loading(Web(world).client)
    times = medians(loads, ROUNDS)
    row(f"The first page, with {MESSAGES:,} messages", times[MESSAGES], times[0], "none", 1.5)


def loading(client):
    def load():
        start = time.perf_counter()
        response = client.get("/")
        elapsed = (time.perf_counter() - start) * 1000
        assert "Which port?" in response.text
        return elapsed

    return load
