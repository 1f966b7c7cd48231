"""Which of a subagent's commands would take its parent's mail or name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_bus.identity.subagents import acts_as_parent

REFUSED = [
    "swarm --json inbox",
    "swarm -s x inbox",
    "timeout 5 swarm inbox",
    "cd /;X=1 ~/bin/swarm --swarm=x leave|cat",
    "bash -lc 'swarm inbox'",
    "bash --norc -c 'swarm inbox'",
    "eval 'swarm inbox'",
    'echo "mail: $(swarm inbox)"',
    'echo "it\'s $(echo $(date); swarm inbox)"',
    'echo "mail: `swarm inbox`"',
    "echo `swarm inbox`",
    "python -m swarm_bus join Sub",
    "swarm inbox --as bob",
    "swarm inbox; swarm inbox --peek",
    "swarm show 3",
    "# it's mine\nswarm inbox",
    "# let's look\nswarm inbox\n# that's all",
    "# let's check\nswarm inbox; ls",
    "ls # let's look\nswarm inbox # that's all",
    "echo '#' a#b; swarm inbox",
    "swarm inbox; echo 'left open",
    "cat <<EOF\nit's $(swarm inbox)\nEOF",
    "cat <<EOF\nit's\nEOF\nswarm inbox\ncat <<EOF\nit's\nEOF",
    "bash <<'EOF'\nswarm inbox\nEOF",
    "cat <<'EOF' | sh\nswarm inbox\nEOF",
]
ALLOWED = [
    "swarm inbox --peek",
    "swarm --as Other inbox",
    "swarm -s inbox members",
    "swarm task show 3",
    "swarm send Bob 'run swarm inbox'",
    "cd swarm\ninbox",
    "ls # then swarm inbox",
    "grep -c 'swarm inbox' README.md",
    "git commit -m 'docs: mention `swarm inbox`'",
    'git commit -m "docs: mention \\`swarm inbox\\`"',
    "cat > notes.md <<'EOF'\nRun `swarm inbox`, or:\nswarm inbox\nEOF",
    "cat > notes.md <<-EOF\n\tswarm inbox\n\tEOF",
    'git commit -m "$(cat <<\'EOF\'\nSay "run `swarm inbox`"\nEOF\n)"',
]


@pytest.mark.parametrize("command", REFUSED)
def test_however_it_is_worded_it_is_refused(command):
    assert acts_as_parent(command, ["Bob"])


@pytest.mark.parametrize("command", ALLOWED)
def test_a_mere_mention_is_allowed(command):
    assert not acts_as_parent(command, ["Bob"])


@given(st.lists(st.sampled_from([*"'\"`\\#()\n ;", "$(", "<<E\n", "\nE\n", "sh -c ", "eval "])))
def test_nothing_that_follows_hides_a_call(pieces):
    assert acts_as_parent("swarm inbox\n" + "".join(pieces), ["Bob"])
