"""Every command, tool, call and page that needs no agent, on a small store and on a large one."""

import asyncio
import json
import shlex
import statistics
import time
from collections import defaultdict
from functools import partial

import mcp

from benchmarks.measure import row
from benchmarks.size import processor_time
from swarm_bus.operations import OPERATIONS
from tests.support.web import Web

ROUNDS = 3
SMALL = {
    "messages": 500,
    "tasks": 20,
    "members": 5,
    "runs": 2,
    "notes": 5,
    "alerts": 5,
    "votes": 2,
    "swarms": 2,
}
LARGE = {name: count * 1000 for name, count in SMALL.items()} | {"members": 200, "swarms": 50}

LEFT_OUT = {
    "an agent or its terminal": """approve deny read spawn rename move workspaces rename-workspace
        focus interrupt restart stop up down diff merge run transcript demo""",
    "another server": """phone backlog hub link unlink discover register-a2a unregister-a2a
        serve""",
    "hardly any of the store": "init install uninstall",
    "a group of their own": "import watch",
    "a client, whose calls are timed": "web mcp",
}
# Each list runs in order, and leaves the store ready for the next round. Alice is the caller.
# {message}, {task} and {vote} are the newest of their kind.
COMMANDS = """
    send Bob hello; --as Bob inbox --peek; --as Bob inbox; --as Bob reply {message} thanks
    show {message}; inbox --all; broadcast hello; ask Bob why --timeout 0
    send Bob see --attach file.txt; attachment {message}
    log; log --with Human; log --with Bob; log --with M1; log --thread 1; log --since 1s
    log --search review; log --search absent; log --search review --with Human; log --search ???
    prune --older-than 365d; subscribe news; post news hello; log --channel news; channels
    unsubscribe news
    task add job; task edit {task} --title work; task comment {task} hello; task after {task} 1
    task show {task}; task history {task}; task claim {task}; task handoff {task} Bob
    --as Bob task reject {task} busy; task claim {task}; task done {task}; task wait {task}
    task reopen {task}; task claim {task}; task release {task}; task cancel {task}
    task list; task list --all; task list --mine; task list --state done
    lease file.txt; leases; release
    note set plan hello; note get plan; note history plan; note list; note delete plan
    vote open which --option a --option b; vote cast {vote} a; vote show {vote}; vote list
    alerts; alerts --all; --as Carol join --headless; --as Carol leave; whoami; members; status
    status --set busy; profile --skills python; reap; runs; report; report --all; report --run 1
    -s spare join --headless; -s spare reset; restore spare; delete spare; create spare
    report --json; restore; swarms; links; doctor
    completion bash; help
"""
TOOLS = [
    ("join", {"name": "Alice"}),
    ("send", {"to": "Bob", "text": "hello"}),
    ("send", {"to": "*", "text": "hello"}),
    ("ask", {"to": "Bob", "text": "why", "timeout": 0}),
    ("inbox", {}),
    ("reply", {"id": 1, "text": "thanks"}),
    ("send", {"to": "Bob", "text": "see", "attach": ["file.txt"]}),
    ("attachment", {"message_id": "{message}"}),
    ("log", {}),
    ("log", {"party": "Human"}),
    ("log", {"since": 1}),
    ("channel", {"action": "list"}),
    ("channel", {"action": "read", "name": "news"}),
    ("task", {"action": "add", "text": "job"}),
    ("task", {"action": "show", "id": "{task}"}),
    ("task", {"action": "claim", "id": "{task}"}),
    ("task", {"action": "done", "id": "{task}"}),
    ("task", {"action": "list"}),
    ("lease", {"paths": ["file.txt"]}),
    ("release", {}),
    ("note", {"action": "set", "key": "api", "text": "hello"}),
    ("note", {"action": "get", "key": "api"}),
    ("note", {"action": "list"}),
    ("vote", {"action": "list"}),
    ("whoami", {}),
    ("members", {}),
    ("profile", {}),
    ("swarms", {}),
]
PATHS = """/api/swarms /api/members /api/tasks /api/alerts /api/runs /api/runs/1 / /runs /runs/1
    /members /members/Bob /members/Bob/transcript /tasks /tasks/1 /conversation
    /conversation?party=Human /conversation?party=Bob /conversation?before=100"""
POSTS = {"/api/messages": {"to": "Bob", "body": "hello"}, "/api/messages/1/read": {}}

# The members' ids are 1 for Alice, 2 for Bob and 3 for the person. Those three take no part in the
# bulk of the mail. Nine tasks in ten are done, and the rest are open.
_ROWS = {
    "messages": """INSERT INTO messages (uuid, swarm_id, sender, sender_id, kind, created_at, body)
        SELECT hex(randomblob(16)), 1, 'M' || (i % :members), 4 + i % :members, 'message', at,
               'please review change ' || i || ' and say what you find' FROM n""",
    "tasks": """INSERT INTO tasks (swarm_id, title, state, priority, creator_id, owner_id)
        SELECT 1, 'step ' || i, iif(i % 10, 'done', 'open'), 0, 1,
               iif(i % 10, 4 + i % :members, NULL) FROM n""",
    "runs": """INSERT INTO runs (swarm_id, job, entry, process, state, started_at, ended_at)
        SELECT 1 + (i - 1) % :swarms, json_object('folder', :folder, 'prompt', 'job ' || i),
               'Alice', '', 'done', at - 30, at FROM n""",
    "notes": """INSERT INTO notes (swarm_id, name, key, version, author, updated_at, text)
        SELECT 1, 'note' || i, 'note' || i, 1, 'Alice', at, hex(randomblob(100)) FROM n""",
    "alerts": """INSERT INTO alerts (swarm_id, kind, cause, agent, text, since, cleared_at)
        SELECT 1, 'died', i, 'M1', 'M1 has died.', at - 30, at FROM n""",
    "votes": """INSERT INTO votes
            (swarm_id, number, opener_id, question, options, quorum, deadline, state, winner)
        SELECT 1, i, 1, 'which', '["a", "b"]', 1, at, 'decided', 'a' FROM n""",
}
_DEPENDENT_ROWS = [
    """INSERT INTO deliveries (message_id, agent_id, state)
       SELECT id, 4 + (id + 1) % :members, 'read' FROM messages WHERE id > 1""",
    """INSERT INTO events (swarm_id, type, at, data)
       SELECT 1, 'message', created_at, json_object('message', id) FROM messages WHERE id > 1""",
    "INSERT INTO task_bodies SELECT id, hex(randomblob(500)) FROM tasks",
    "INSERT INTO task_order (task_id, after_id) SELECT id, id - 1 FROM tasks WHERE id > 1",
    """INSERT INTO task_steps (task_id, at, who, action)
       SELECT tasks.id, :now - :span * (1 - 1.0 * tasks.id / :tasks), 'M1', value
       FROM tasks, json_each('["added", "claimed", "done"]') WHERE state = 'done' OR key = 0""",
    "INSERT INTO run_members (run_id, name, answer) SELECT id, entry, 'It is done.' FROM runs",
    "INSERT INTO ballots SELECT id, 1, 'a' FROM votes",
]


def fill(world, size):
    """A month of history, spread evenly. The first message is from the person to Alice."""
    world.member("Alice"), world.member("Bob")
    world.person_bus().send("Alice", "Good morning.")
    for number in range(size["members"]):
        world.member(f"M{number}")
    for number in range(1, size["swarms"]):
        world.member("Lead", f"team{number}")
    (world.project / "file.txt").write_text("text")
    db, month = world.database(), 30 * 86400
    values = size | {"now": time.time() - 60, "span": month, "folder": str(world.project)}
    with db.write():
        for name, insert in _ROWS.items():
            numbers = f"""WITH RECURSIVE
                c (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < :{name}),
                n AS (SELECT i, :now - :span * (1 - 1.0 * i / :{name}) AS at FROM c)"""
            db._sql.execute(f"{numbers} {insert}", values)
        db.run("UPDATE events SET at = at - ?", month + 60)
        db.run("UPDATE messages SET created_at = created_at - ? WHERE id = 1", month + 60)
        for insert in _DEPENDENT_ROWS:
            db._sql.execute(insert, values)
    db.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    return db


def commands():
    return [each.strip() for line in COMMANDS.strip().splitlines() for each in line.split(";")]


def with_ids(db, text):
    for name in ("message", "task", "vote"):
        newest = str(db.value(f"SELECT max(id) FROM {name}s"))
        text = text.replace(f'"{{{name}}}"', newest).replace(f"{{{name}}}", newest)
    return text


def elapsed(call, *args, **options):
    start = time.perf_counter()
    answer = call(*args, **options)
    return answer, (time.perf_counter() - start) * 1000


def mcp_client(world, loop):
    argv = ["mcp", "--as", "Alice", "-s", "default"]
    server = mcp.StdioServerParameters(command="swarm", args=argv, env=world.env, cwd=world.project)
    connected = loop.create_future()

    async def stay_connected():
        async with mcp.Client(server) as client:
            connected.set_result(client)
            await asyncio.Future()

    session = loop.create_task(stay_connected())
    world.cleanup.callback(lambda: loop.run_until_complete(asyncio.wait([session])))
    world.cleanup.callback(session.cancel)
    return loop.run_until_complete(connected)


def steps(world, size, loop):
    """Each piece of work's name, and a function that does it and returns its milliseconds."""
    db, web, client = fill(world, size), Web(world).client, mcp_client(world, loop)

    def command(line):
        argv = shlex.split(with_ids(db, line))
        caller = [] if "--as" in argv else ["--as", "Alice"]
        swarm = [] if "spare" in argv else ["-s", "default"]
        code = {"ask": 3}.get(argv[0], 0)
        return processor_time(world, *swarm, *caller, *argv, code=code)

    def tool(name, arguments):
        call = client.call_tool(name, json.loads(with_ids(db, json.dumps(arguments))))
        answer, spent = elapsed(loop.run_until_complete, call)
        assert name == "ask" or not answer.is_error, answer
        return spent

    def request(method, path, body=None):
        address = f"{path}{'&' if '?' in path else '?'}swarm=default"
        answer, spent = elapsed(web.request, method, address, json=body)
        assert answer.is_success, answer.text
        return spent

    return [
        *((f"`{line}`", partial(command, line)) for line in commands()),
        *((f"Tool `{name} {json.dumps(args)}`", partial(tool, name, args)) for name, args in TOOLS),
        *((f"`GET {path}`", partial(request, "GET", path)) for path in PATHS.split()),
        *((f"`POST {path}`", partial(request, "POST", path, body)) for path, body in POSTS.items()),
    ]


def untimed():
    """The operations that are neither timed nor left out for a reason."""
    words = [line.split() for line in commands()]
    timed = {each[2] if each[0].startswith("-") else each[0] for each in words}
    return OPERATIONS.keys() - timed - set(" ".join(LEFT_OUT.values()).split())


def everything(new_world):
    assert not untimed(), f"Add these to COMMANDS or LEFT_OUT: {untimed()}"
    loop = asyncio.new_event_loop()
    small, large = (steps(new_world(), size, loop) for size in (SMALL, LARGE))
    samples = defaultdict(list)
    for _ in range(ROUNDS):
        for (name, on_small), (_, on_large) in zip(small, large, strict=True):
            samples[name].append((on_small(), on_large()))
    times = {
        name: list(map(statistics.median, zip(*pairs, strict=True)))
        for name, pairs in samples.items()
    }
    for name in sorted(times, key=lambda name: times[name][0] / times[name][1]):
        row(name, times[name][1], times[name][0], "small")
    for reason, names in LEFT_OUT.items():
        print(f"| Left out, as they need {reason}: {', '.join(names.split())} | | | |")
