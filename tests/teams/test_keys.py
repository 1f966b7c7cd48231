"""Every key of a team file has been examined for what an untrusted file could do with it."""

from swarm_bus.teams import document, keys

HARMLESS = """
name description prompt entry personas agents base check_timeout coordination topology
max_tokens max_cost max_tasks max_iterations approval_timeout forge auto_merge
agent persona model read_only worktree restart channels skills capacity reports_to
"""
REFUSED = "endpoint token_env insecure cwd"  # an A2A member, and a folder outside the team's


def test_read_only_drops_or_refuses_every_key_that_is_not_harmless():
    examined = {*HARMLESS.split(), *REFUSED.split(), *document._UNSAFE_KEYS}
    assert {*keys.TOP, *keys.MEMBER} - examined == set()
