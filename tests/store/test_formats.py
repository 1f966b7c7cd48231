"""What any release stored opens, whole, in this one."""

import json
from collections import Counter

import httpx
import pytest

from swarm_bus.model.agent import Binding, Failure, LineStage, Mode
from swarm_bus.store import Database, agent_table
from swarm_bus.system.paths import Home
from tests.support.contents import contents
from tests.support.peers import Served
from tests.support.released import FORMATS, Sample

SAMPLES = sorted(path.stem for path in FORMATS.glob("*.db"))
every_sample = pytest.mark.parametrize("sample", SAMPLES, indirect=True)
full_sample = pytest.mark.parametrize("sample", ["1-full"], indirect=True)
whole_folder = pytest.mark.parametrize("sample", ["18"], indirect=True)

# Where a migration reshapes a column: by format version, the expression that gives its value back.
RESHAPED = {
    "1": {
        "requests.their_id": "substr(their_id, 1, length(their_id) - 65)",
        "requests.cancelled": "cancelled > 1",
    },
    "18": {
        "launches.order": "spec",
        "launches.reprise": "pending_words",
        "launches.ticket": "start_file",
        "conversations.tallies": "json(bookmarks)",
        "links.position": "earlier",
        **{
            f"conversations.{kind}": f"""(SELECT coalesce(sum({kind}), 0) FROM replies r
                WHERE (r.swarm_id, r.session) = (conversations.swarm_id, conversations.session))"""
            for kind in ("input", "output")
        },
    },
}

# Each key of its own that a release put in `details`: a value, and the fields that it becomes.
OWN_KEYS = {
    "url": ("http://127.0.0.1:9/a", {"url": "http://127.0.0.1:9/a"}),
    "token_file": ("endpoint-0f", {"token_file": "endpoint-0f"}),
    "machine": ("007", {"machine": "007"}),
    "endpoint": ("yes", {"is_endpoint_elsewhere": True}),
    "imported": ("yes", {"is_imported": True}),
    "runner": ("yes", {"has_runner": True}),
    "reserved_at": ("1798891023.4829948", {"reserved_at": 1798891023.4829948}),
    "starter": ("7@100", {"starter": "7@100"}),
    "resuming": ("abc", {"was_resumed": True}),
    "first_dialog": ("seen", {"began_on_dialog": True}),
    "permissions": ("plan", {"permissions": "plan"}),
    "continued": ("3", {"continuations": 3}),
    "failure": ('[1.5, "\\"caf\\u00e9", true, 9.0]', {"failure": Failure(1.5, '"café', True, 9.0)}),
    "unbriefed": ("forgotten", {"owed_briefing": "forgotten"}),
    "step": ("entered", {"line_stage": LineStage.ENTERED}),
    "posted": ("yes", {"was_posted": True}),
    "deaf": ("8@100", {"deaf_process": "8@100"}),
    "declined": ("1798891024.25", {"typing_paused_until": 1798891024.25}),
    "attached": ("1798891025.1", {"attached_at": 1798891025.1}),
    "outage": (
        "abc 1798891023.1629863",
        {"outage_session": "abc", "outage_at": 1798891023.1629863},
    ),
    "retry": ("12", {"retry_id": 12}),
}
# These were cleared by being set to "".
CLEARED = dict.fromkeys(
    ["token_file", "unbriefed", "step", "posted", "deaf", "attached", "outage", "retry"], ""
)

KINDS = {
    "agents.mode": "agent push person headless a2a caller",
    "agents.host": "claude codex",
    "messages.kind": "message broadcast question notice",
    "deliveries.state": "queued sending sent read failed",
    "tasks.state": "open assigned claimed done cancelled",
    "task_steps.action": "added assigned claimed done cancelled rejected released",
    "events.type": "message delivery join leave state status task lease release gap reset",
}


@pytest.fixture
def sample(request, world):
    return Sample(world, request.param)


def narrowed(now, then):
    """Today's value, without the fields that records have gained since."""
    if isinstance(then, dict):
        return {key: narrowed(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [narrowed(*pair) for pair in zip(now, then, strict=True)]
    return now


def hosts_part(details):
    """SQL for what stays in a `details` column."""
    return f"json_remove({details}, {', '.join(repr(f'$.{key}') for key in OWN_KEYS)})"


def as_released(binding):
    """The `details` that a release would have stored, for the keys that the samples have."""
    own = {
        "url": binding.url,
        "machine": binding.machine,
        "runner": binding.has_runner and "yes",
        "reserved_at": binding.reserved_at and repr(binding.reserved_at),
        "failure": binding.failure and json.dumps(binding.failure),
        "outage": binding.outage_at and f"{binding.outage_session} {binding.outage_at}",
        "step": binding.line_stage,
    }
    return binding.details | {key: value for key, value in own.items() if value}


@full_sample
def test_the_full_sample_holds_every_kind_of_row(sample):
    for table, columns in sample.columns().items():
        for column in columns:
            filled = f"SELECT 1 FROM {table} WHERE {column} NOT IN (0, '', '{{}}')"
            assert sample.rows(filled), (table, column)
    for place, kinds in KINDS.items():
        table, column = place.split(".")
        found = sample.rows(f"SELECT DISTINCT {column} FROM {table} WHERE {column} NOT NULL")
        assert sorted(kind for (kind,) in found) == sorted(kinds.split())


@every_sample
def test_every_row_survives_with_every_value(world, sample):
    def rows_of(source, reshaped):
        found = {}
        for table, names in columns.items():
            values = [reshaped.get(f"{table}.{name}", f"[{name}]") for name in names]
            values = [f"json({value})" if "details" in value else value for value in values]
            found[table] = Counter(source.rows(f"SELECT {', '.join(values)} FROM {table}"))
        return found

    columns = sample.columns()
    columns.pop("record_parts", None)  # the hub has these, and the link reads them there again
    columns.pop("outbox", None)  # see the test of what a link had to send
    places = ("agents.details", "conversations.details")  # the next test follows what leaves these
    kept = dict.fromkeys(places, hosts_part("details"))
    kept["conversations.tallies"] = """(SELECT json_group_object(key, json_array(
        json_extract(value, '$[0]'), json_extract(value, '$[1]'))) FROM json_each(tallies))"""
    kept["links.trouble"] = "'connecting'"  # to a new log, of which nobody has confirmed anything
    kept["machines.confirmed"] = "iif(name IN (SELECT machine FROM links), confirmed, 0)"
    if "links" in columns:
        columns["links"].remove("trouble_since")
    before = rows_of(sample, kept)
    last_ids = sample.rows("SELECT name, seq FROM sqlite_sequence")
    db = world.database()
    assert rows_of(db, RESHAPED.get(sample.name.removesuffix("-full"), {})) == before
    for table, last_id in last_ids:
        assert db.value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) >= last_id


@every_sample
def test_a_binding_holds_all_that_its_details_did(world, sample):
    before = sample.rows("SELECT id, details FROM agents")
    db = world.database()
    for agent_id, details in before:
        stated = {
            key: value for key, value in json.loads(details).items() if value or key not in CLEARED
        }
        assert as_released(agent_table.reload(db, agent_id).binding) == stated


@whole_folder
@pytest.mark.parametrize("is_backup", [False, True])
def test_every_key_of_swarms_own_becomes_a_field(world, sample, is_backup):
    cases = [({key: value}, fields) for key, (value, fields) in OWN_KEYS.items()] + [(CLEARED, {})]
    hosts = {"folder": "/somewhere", "transcript": ""}
    everything = {key: value for key, (value, _) in OWN_KEYS.items()}
    if is_backup:
        sample.path = world.state / "backups/deleted@2.db"
    [(swarm_id,)] = sample.rows("SELECT min(id) FROM swarms")
    for agent_id, (own, _) in enumerate(cases, 1000):
        sql = """INSERT INTO agents (id, swarm_id, name, key, joined_at, heartbeat, mode, details)
                 VALUES (?1, ?2, ?1, ?1, 1, 1, 'headless', ?3)"""
        sample.rows(sql, agent_id, swarm_id, json.dumps(hosts | own))
    sql = """INSERT INTO conversations (swarm_id, agent_id, host, session, details, since)
             VALUES (?, 1000, 'claude', 'abc', ?, 1)"""
    sample.rows(sql, swarm_id, json.dumps(hosts | everything))
    if is_backup:
        world.bus().cleanup.restore("deleted@2")
    db = world.database()
    for agent_id, (_, fields) in enumerate(cases, 1000):
        agent = agent_table.reload(db, agent_id)
        expected = Binding(Mode.HEADLESS, details=hosts, **fields)
        assert agent.binding == expected
        assert all(type(getattr(agent.binding, name)) is type(fields[name]) for name in fields)
        agent_table.rebind(db, agent, expected)
        assert agent_table.reload(db, agent_id) == agent
    assert json.loads(db.value("SELECT details FROM conversations WHERE agent_id = 1000")) == hosts


@every_sample
def test_an_opened_sample_is_as_sound_as_a_new_database(world, sample):
    db = world.database()
    assert db.value("PRAGMA integrity_check") == "ok"
    assert db.rows("PRAGMA foreign_key_check") == []
    db.rows("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
    with Database(Home(str(world.root / "new"))) as new:
        for query in ("PRAGMA user_version", "SELECT name, sql FROM sqlite_master ORDER BY name"):
            assert db.rows(query) == new.rows(query)


@every_sample
def test_everything_reads_as_it_did(world, sample):
    then = sample.readings()
    assert narrowed(sample.as_kept(contents(world)), then) == then


@every_sample
def test_work_goes_on_where_it_stopped(world, sample):
    alice, bob = (world.bus(name, "ridge") for name in ("Alice", "Bob"))
    assert alice.send("Bob", "read at the café", key="once").id == 1
    assert [message.body for message in world.member("李雷", "ridge").inbox()] == ["to everyone"]
    assert bob.tasks.claim().title == "Document"
    [call] = (message for message in bob.inbox() if message.body == "from afar")
    assert bob.reply(call.id, "answered").deliveries[0].to == "Carol@remote"


@full_sample
def test_mail_that_was_on_its_way_still_arrives(world, sample):
    again = world.bus("Crash", "ridge").inbox()
    assert [(message.body, message.repeat) for message in again] == [
        ("half read", True),
        ("half read too", True),
    ]
    for name, body in (("Person", "shown as a notice"), ("Stuck", "left in the box")):
        assert [message.body for message in world.bus(name, "tabs").inbox()] == [body]


@full_sample
def test_a_call_that_comes_again_is_known(world, sample):
    served = Served(world, "--token-env", "TOKEN", env={"TOKEN": "sample"}).start()

    def send(text, message_id):
        message = {"messageId": message_id, "role": "ROLE_USER", "parts": [{"text": text}]}
        message["metadata"] = {"swarm": {"from": "Carol"}}
        params = {"message": message, "configuration": {"returnImmediately": True}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
        url, auth = f"{served.url}/agents/ridge/Bob/", {"Authorization": "Bearer sample"}
        return httpx.post(url, json=body, headers=auth).json()["result"]["task"]

    [(task,)] = sample.rows("SELECT id FROM requests WHERE cancelled")
    repeated = send("never mind", "never mind")
    assert (repeated["id"], repeated["status"]["state"]) == (task, "TASK_STATE_CANCELED")
    assert not repeated["status"]["timestamp"].startswith("1970")
    assert send("another text", "never mind")["id"] != task


@whole_folder
def test_the_whole_folder_has_rows_in_every_table(sample):
    assert [table for table in sample.columns() if not sample.rows(f"SELECT 1 FROM {table}")] == []


@whole_folder
def test_its_backup_is_restored_with_its_attachment(world, sample):
    world.bus().cleanup.restore("deleted@2")
    dora = world.member("Dora", "deleted")
    [message] = dora.inbox()
    assert (message.body, dora.attachment(message.id)) == ("backed up", b"only in the backup")
    assert dora.notes.get("saved").text == "a note in the backup"
    assert [task.title for task in dora.tasks.list()] == ["A task in the backup"]


@whole_folder
def test_its_runs_and_its_crashed_member_are_reported(world, sample):
    assert world.json("report", "--run", "1")["result"] == "finished"
    assert "exited with status 7" in world.swarm("report", "--run", "2")
    assert "esc to interrupt" in world.person("read", "Coder", "--previous", "-s", "team")


@whole_folder
def test_its_link_keeps_its_key_and_what_it_had_to_send(world, sample):
    """A notice that was part of a change is now mail. Members and tasks are told anew from rows."""
    old = [record.partition(b"\n") for (record,) in sample.rows("SELECT record FROM outbox")]
    [notice] = [
        notice
        for kind, _, fields in old
        if kind == b"Board"
        for notice in json.loads(fields)["notices"]
    ]
    [mail] = [json.loads(fields) for kind, _, fields in old if kind == b"Mail"]
    kept = world.database().rows("SELECT record FROM outbox ORDER BY id")
    assert [json.loads(record.removeprefix(b"Mail")) for (record,) in kept] == [notice, mail]
    [link] = world.bus(swarm="linked").links.list()
    assert (link.machine, link.unsent, [each.name for each in link.machines]) == (
        "near",
        2,
        ["far"],
    )
    assert [link.key] == [key for _, _, key, _ in sample.readings()["linked"]["links"]]
