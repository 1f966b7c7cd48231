import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm_bus.delivery import message_texts
from swarm_bus.delivery.gate import Facts, Route, decide
from swarm_bus.hosts.base.sessions import View
from swarm_bus.model import Kind, Message, State, moment
from swarm_bus.model.agent import Failure, Mode

READY = Facts(Mode.AGENT, alive=True, foreground=True, in_pane=True, view=View(State.IDLE))
DRAFT = View(State.IDLE, "half typed")
RATE_LIMIT = Failure(0, "429\nslow down.", is_final=False)


@pytest.mark.parametrize(
    ("change", "route", "reason"),
    [
        ({}, Route.TYPE, ""),
        ({"alive": False}, Route.INBOX, "gone"),
        ({"reported": State.GONE, "wakers": 0}, Route.INBOX, "gone"),
        ({"reported": State.GONE, "wakers": 2}, Route.WAIT, "gone"),
        ({"alive": None}, Route.WAIT, "cannot be checked"),
        ({"foreground": False}, Route.WAIT, "another program"),
        ({"reported": State.BLOCKED, "wakers": 1}, Route.WAIT, "dialog open"),
        ({"reported": State.BUSY, "wakers": 1}, Route.WAIT, "busy"),
        ({"hooked": State.BUSY, "hook_age": 5}, Route.WAIT, "busy"),
        ({"hooked": State.BUSY, "hook_age": 60}, Route.TYPE, ""),
        ({"hooked": State.BUSY, "hook_age": 5, "reported": State.IDLE}, Route.TYPE, ""),
        ({"hooked": State.BUSY, "hook_age": 3600, "view": None, "wakers": 1}, Route.WAIT, "busy"),
        ({"since_wake": 0.1}, Route.WAIT, "busy"),
        ({"starting": True}, Route.WAIT, "starting"),
        ({"view": View(State.UNKNOWN)}, Route.WAIT, "not recognised"),
        ({"view": DRAFT}, Route.WAIT, "draft"),
        ({"view": DRAFT, "wakers": 1}, Route.WAKE, "draft"),
        ({"view": DRAFT, "wakers": 2, "wakers_tried": 1, "since_wake": 3}, Route.WAIT, "woken"),
        ({"view": DRAFT, "wakers": 2, "wakers_tried": 1, "since_wake": 30}, Route.WAKE, "draft"),
        ({"view": DRAFT, "wakers": 1, "wakers_tried": 1, "since_wake": 30}, Route.WAIT, "draft"),
        ({"view": DRAFT, "leftover": True}, Route.ERASE, "taken back"),
        ({"view": DRAFT, "leftover": True, "budget_spent": True}, Route.ERASE, "taken back"),
        ({"view": DRAFT, "leftover": True, "reported": State.BLOCKED}, Route.WAIT, "dialog"),
        ({"declined": True}, Route.WAIT, "did not take"),
        ({"declined": True, "wakers": 1}, Route.WAKE, "did not take"),
        ({"budget_spent": True}, Route.WAIT, "too often"),
        ({"failure": RATE_LIMIT}, Route.WAIT, "its last turn failed: 429 slow down"),
        ({"failure": RATE_LIMIT, "reported": State.BUSY}, Route.WAIT, "busy"),
        ({"failure": RATE_LIMIT, "retrying": True}, Route.TYPE, ""),
        ({"failure": RATE_LIMIT, "retrying": True, "view": DRAFT}, Route.WAIT, "draft"),
        ({"in_outage": True}, Route.WAIT, "until its model answers"),
        ({"tokens_spent": True}, Route.WAIT, "max_tokens"),
        ({"mode": Mode.PERSON}, Route.PRINT, ""),
        ({"mode": Mode.HEADLESS}, Route.INBOX, "inbox"),
    ],
)
def test_verdicts(change, route, reason):
    verdict = decide(READY._replace(**change))
    assert verdict.route is route
    assert reason in verdict.reason


states = st.none() | st.sampled_from(State)


@settings(max_examples=500)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "mode": st.sampled_from([Mode.AGENT, Mode.PERSON, Mode.HEADLESS]),
            "alive": st.none() | st.booleans(),
            "foreground": st.booleans(),
            "reported": states,
            "hooked": states,
            "hook_age": st.floats(0, 100),
            "view": st.none() | st.builds(View, st.sampled_from(State), st.text(max_size=1)),
            "hold": st.none() | st.just("scrolled"),
            "wakers": st.integers(0, 2),
        },
    )
)
def test_typing_needs_an_empty_idle_box_in_a_live_foreground_agent(change):
    facts = READY._replace(**change)
    verdict = decide(facts)
    if verdict.route is Route.TYPE:
        assert (facts.mode, facts.alive, facts.foreground) == (Mode.AGENT, True, True)
        assert (facts.view.state, facts.view.draft, facts.hold) == (State.IDLE, "", None)
        assert facts.reported not in (State.BUSY, State.BLOCKED, State.GONE)
    elif verdict.route is not Route.PRINT:
        assert verdict.reason


pieces = [
    "@",
    "$",
    "[",
    "#9]",
    "SWARM from X]: ",
    "\x1b[201~",
    "\r",
    "\n",
    " ",
    "a",
    "\u200d",
    "\\",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=80).map("".join))
def test_what_is_typed_is_one_inert_line(body):
    message = Message(12, "u", "Alice", body, Kind.MESSAGE, None, False, moment(0))
    line = message_texts.in_brief(message)
    assert line.isprintable()
    assert len(line) <= message_texts.MAX_LINE
    assert line.startswith("[SWARM from Alice]: ")
    assert line.count("[SWARM from") == 1
    assert message_texts.ids_in(line) == {12}
    assert not re.search(r"\s@\S|\$[a-zA-Z]", line)
    assert line == f"[SWARM from Alice]: {body} [#12]" or "`swarm show 12`" in line
