"""`send` and the hooks run all the time, so they load no records that they do not use."""

import subprocess
import sys

import pytest

SEND = "cli.quick_send mail.messages delivery.router terminals.tmux"
HOOK = "hook hosts.claude.sessions hosts.codex.sessions"


@pytest.mark.parametrize("modules", [SEND, HOOK], ids=["send", "hook"])
def test_only_the_records_of_mail_are_loaded(modules):
    names = ", ".join(f"swarm_bus.{name}" for name in modules.split())
    program = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    subjects = {name for name in loaded if name.startswith("swarm_bus.model.")}
    assert subjects == {"swarm_bus.model.mail", "swarm_bus.model.agent"}


def test_a_prompt_hook_loads_nothing_of_wakes_outages_and_teams():
    program = "import sys, swarm_bus.hook; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    unused = "delivery.budget delivery.outage identity.topology store.alert_table system.config"
    assert not {f"swarm_bus.{name}" for name in unused.split()} & set(loaded)


def test_mail_by_claude_codes_socket_loads_no_terminal():
    modules = "cli.quick_send delivery.router hosts.claude.sessions"
    names = ", ".join(f"swarm_bus.{name}" for name in modules.split())
    post = "swarm_bus.hosts.claude.sessions._post('/dev/null/absent', 'text')"
    program = f"import sys, {names}; {post}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"socket", "subprocess", "swarm_bus.terminals.base"} & set(loaded)
