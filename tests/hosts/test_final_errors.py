"""Errors about an account, which no retry mends."""

import json

import pytest

from swarm_bus.hosts import HOSTS


@pytest.mark.parametrize(
    ("error", "is_final"),
    [("account_on_hold", True), ("verification_required", True), ("rate_limit", False)],
)
def test_claude_codes_errors_about_the_account_are_final(error, is_final):
    payload = json.dumps({"session_id": "s", "hook_event_name": "StopFailure", "error": error})
    assert HOSTS["claude"].events.decode("fail", payload.encode()).is_final is is_final
