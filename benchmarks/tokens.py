"""The tokens that swarm causes in one job of the `dev` team, read from the model's requests.

Tokens are estimated from bytes, since the agents' models do not share a tokenizer. A request
repeats the whole conversation, so a text counts once for each request that carries it.
"""

import json
import re
import statistics
from collections import Counter

from benchmarks import measure
from tests.support.agents import Hosts
from tests.support.players import Players, run, say

BYTES_PER_TOKEN = 4
ROUNDS = 3
# The agents put some of swarm's texts inside their own.
OUR_TEXT = re.compile(
    r"""You\ have\ joined\ swarm.*    # a first prompt, to its end
      | \[SWARM.*?(?=\n\n|\Z)         # mail, or what a hook adds
      | ^\#\#\ swarm\n.*?(?=\n\n|\Z)  # the MCP server's instructions
      | ^[^\n]*mcp__swarm[^\n]*       # a line that lists tools which are not loaded
    """,
    re.S | re.M | re.X,
)


def job():
    """Lead plans and reviews both tasks. Every commit can take these steps, as they use a shell."""
    return {
        "Lead": {
            "Build it.": run(
                "swarm task add 'code' --to Coder --body 'Write it.'",
                "swarm task add 'tests' --to Tester --after 1 --body 'Test it.'",
            ),
            "Written.": run("git diff HEAD...swarm/dev/Coder"),
            "Tested.": [*run("git diff HEAD...swarm/dev/Tester"), *say("Built.")],
        },
        "Coder": {
            "task claim 1": run(
                *("swarm task claim 1", "echo 1 > code", "git add code", "git commit -m Code"),
                "swarm task done 1 --note 'Written.'",
            )
        },
        "Tester": {
            "task claim 2": run(
                *("swarm task claim 2", "git merge swarm/dev/Coder", "make test"),
                "swarm task done 2 --note 'Tested.'",
            )
        },
    }


def size(value):
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return len(text.encode())


def our_bytes(body):
    """How much of a request is swarm's "texts", and how much its "tools"."""
    found, our_calls = Counter(), set()

    def visit(part):
        match part:
            case {"name": str(name), "description": _} if name.startswith("mcp__swarm"):
                found["tools"] += size(part)
            case {"input": {"command": command}, "id": call}:
                our_calls.update([call] if command.startswith("swarm ") else [])
            case {"arguments": arguments, "call_id": call}:
                our_calls.update([call] if '"swarm ' in arguments else [])
            case {"tool_use_id": call, "content": output} if call in our_calls:
                found["texts"] += size(output)
            case {"call_id": call, "output": output} if call in our_calls:
                found["texts"] += size(output)
            case dict() | list():
                for each in part.values() if isinstance(part, dict) else part:
                    visit(each)
            case str():
                found["texts"] += sum(map(size, OUR_TEXT.findall(part)))

    visit(body)
    return found


def one_job(world):
    hosts = Hosts(world)
    world.commit({"Makefile": "test:\n\t@test -f code && echo all passed\n"})
    players, spent = Players(hosts, job()), []

    def react(request):
        step = players(request)
        if step or any(role == "tool" for role, _ in request.fresh):
            spent.append(our_bytes(request.body))
        else:  # the member was woken, and has no step to take
            spent.append(Counter(empty=size(request.body), empty_turns=1))
        return step

    for model in hosts.models.values():
        model.react = react
    done = world.run("swarm", "run", "--team", "dev", "--prompt", "Build it.")
    assert (done.returncode, done.stdout) == (0, "Built.\n"), done.stderr
    assert "all passed" in players.results("Tester")[2]
    total = sum(spent, Counter(requests=len(spent)))
    total["all"] = total["texts"] + total["tools"] + total["empty"]
    return total


def dev_tokens(new_world):
    jobs = [one_job(new_world()) for _ in range(ROUNDS)]
    middle = sorted(jobs, key=lambda each: each["all"])[ROUNDS // 2]

    def tokens(work, part, **target):
        measure.row(work, middle[part] / BYTES_PER_TOKEN, unit="tokens", **target)

    tokens("What swarm causes in one job of the `dev` team", "all", share=0.5)
    tokens("Of that, its texts", "texts")
    tokens("Of that, its tools' definitions", "tools")
    tokens("Of that, turns with nothing to do", "empty")
    empty_turns = statistics.mean(each["empty_turns"] for each in jobs)
    measure.row("Turns in which a member has nothing to do", empty_turns, target=0, unit="turns")
    measure.row("Requests to the model", middle["requests"], unit="requests")
