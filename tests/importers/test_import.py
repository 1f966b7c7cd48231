import sqlite3
from contextlib import closing

import pytest

WHEN = "2026-07-29T12:34:56.789Z"


def old_database(world, named):
    """Left open, as by a running tool, so that its rows are still in the WAL file."""
    path = world.home / ".swarm/swarm.db"
    path.parent.mkdir()
    sql = sqlite3.connect(path, isolation_level=None)
    world.cleanup.callback(sql.close)
    sql.executescript(f"""
        PRAGMA journal_mode = WAL;
        CREATE TABLE agents (id, name, description, surface_id, workspace_id, ppid, joined_at,
                             last_heartbeat);
        CREATE TABLE messages (id, from_agent, to_agent, body, delivered, created_at);
        CREATE TABLE inbox_cursors (agent_name, last_read_id);
        INSERT INTO agents VALUES (1, 'Alice', 'lead', 's', 'w', 1, '{WHEN}', '{WHEN}'),
                                  (2, 'Bob', NULL, 's', 'w', 1, '{WHEN}', '{WHEN}'),
                                  (3, 'Code Reviewer', NULL, 's', 'w', 1, '2026-08-01', NULL);
        INSERT INTO messages VALUES (1, 'Alice', 'bob', 'seen', 1, '{WHEN}'),
                                    (2, 'Alice', 'BOB', 'unseen', 0, '{WHEN}'),
                                    (3, 'Alice', NULL, 'to all', 1, '{WHEN}'),
                                    (4, 'Gone', 'Away', 'between former members', 0, '{WHEN}');
        INSERT INTO inbox_cursors VALUES ('Bob', 1);
    """)
    if named:
        sql.executescript(f"""
            CREATE TABLE swarms (id, name, root_path, description, created_at, last_active_at);
            CREATE TABLE later_feature (x);
            INSERT INTO swarms VALUES ('u1', 'ridge', '/gone', 'the team', '{WHEN}', '{WHEN}'),
                                      ('u2', 'far', NULL, NULL, '{WHEN}', '{WHEN}');
            ALTER TABLE agents ADD agent_type;
            ALTER TABLE agents ADD endpoint_url;
            ALTER TABLE agents ADD swarm_id DEFAULT 'u1';
            ALTER TABLE messages ADD swarm_id DEFAULT 'u1';
            ALTER TABLE inbox_cursors ADD swarm_id DEFAULT 'u1';
            INSERT INTO agents (name, agent_type, endpoint_url, swarm_id)
                VALUES ('Bob', 'a2a', 'http://127.0.0.1:9/', 'u2');
        """)
    return path


@pytest.mark.parametrize("named", [False, True])
def test_importing_twice_adds_everything_once_and_changes_no_source(world, named):
    folder, swarm = old_database(world, named).parent, "ridge" if named else "default"
    before = {path: path.stat()[6:9:2] for path in folder.iterdir()}
    added = world.json("import")
    assert added == {"swarms": 1 + named, "members": 3 + named, "messages": 4, "unread": 3}
    assert set(world.json("import", folder).values()) == {0}
    assert {path: path.stat()[6:9:2] for path in folder.iterdir()} == before
    members = world.json("members", "-s", swarm)
    assert {m["name"]: m["unread"] for m in members} == {"Alice": 0, "Bob": 2, "Code-Reviewer": 0}
    assert "2 unread" in world.swarm("join", "bob", "--headless", "-s", swarm)
    inbox = world.json("inbox", "--as", "bob", "-s", swarm)
    assert [(m["body"], m["created_at"]) for m in inbox] == [("unseen", WHEN), ("to all", WHEN)]
    assert world.member("Away", swarm).inbox()[0].sender == "Gone"
    if named:
        assert world.json("members", "-s", "far")[0]["url"] == "http://127.0.0.1:9/"


def test_what_is_not_that_database_is_refused(world, alice):
    (world.project / "notes").write_text("hello" * 100)
    assert "no database" in world.swarm("import", code=1)
    assert "cannot be read" in world.swarm("import", "notes", code=1)
    assert "not the Node tool's" in world.swarm("import", world.state, code=1)


def write_to(path, script):
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript(script.replace("WHEN", f"'{WHEN}'"))


def bodies(world, name, swarm=None):
    return [(message.body, message.repeat) for message in world.member(name, swarm).inbox()]


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("QA 1", "QA/1", ["QA-1", "QA-1-2"]),
        ("QA 1", "QA-1", ["QA-1-2", "QA-1"]),
        ("straße", "strasse", ["straße", "strasse-2"]),
        ("x" * 70, "x" * 71, ["x" * 64, "x" * 62 + "-2"]),
        ("🐝", "🐜", ["unnamed", "unnamed-2"]),
    ],
)
def test_members_whose_names_become_alike_stay_apart(world, first, second, names):
    write_to(
        old_database(world, named=False),
        f"""INSERT INTO agents (name, joined_at) VALUES ('{first}', WHEN), ('{second}', WHEN);
            INSERT INTO messages VALUES (5, 'Alice', '{first}', 'for the first', 0, WHEN),
                                        (6, 'Alice', '{second}', 'read', 0, WHEN),
                                        (7, 'Alice', '{second}', 'for the second', 0, WHEN);
            INSERT INTO inbox_cursors VALUES ('{first}', 4), ('{second}', 6);""",
    )
    assert world.json("import")["members"] == 5
    [renamed] = (m for m in world.json("members") if m["description"].startswith("(was "))
    assert renamed["description"] == f"(was {(first, second)[names.index(renamed['name'])]})"
    assert bodies(world, names[0]) == [("for the first", False)]
    assert bodies(world, names[1]) == [("for the second", False)]


def test_a_name_stays_with_whoever_got_it_first(world):
    path = old_database(world, named=True)
    world.swarm("import")
    write_to(
        path,
        """INSERT INTO agents (name) VALUES ('Code-Reviewer');
           INSERT INTO messages VALUES (5, 'Alice', 'Code-Reviewer', 'new one', 0, WHEN, 'u1'),
                                       (6, 'Alice', 'Code Reviewer', 'old one', 0, WHEN, 'u1');""",
    )
    world.swarm("import")
    assert bodies(world, "Code-Reviewer", "ridge") == [("old one", False)]
    assert bodies(world, "Code-Reviewer-2", "ridge") == [("new one", False)]


def test_swarms_whose_names_become_alike_stay_apart(world):
    rename = "UPDATE swarms SET name = iif(id = 'u1', 'my app', 'my/app')"
    write_to(old_database(world, named=True), rename)
    world.swarm("import")
    assert set(world.json("import").values()) == {0}
    assert [(s["name"], s["members"]) for s in world.json("swarms")] == [
        ("my-app", 3),
        ("my-app-2", 1),
    ]


def read_everything(world):
    world.swarm("import")
    assert bodies(world, "Bob")
    assert bodies(world, "Away")


@pytest.mark.parametrize("noted", [True, False], ids=["by this release", "by the first"])
def test_importing_after_a_prune_adds_only_what_is_new(world, noted):
    path = old_database(world, named=False)
    write_to(path, "UPDATE messages SET created_at = '2020-01-01'")
    read_everything(world)
    if not noted:
        world.database().run("DELETE FROM events WHERE type = 'import'")
    assert world.json("prune", "--older-than", "0")["messages"] == 4
    world.swarm("prune", "--older-than", "0")
    write_to(path, "INSERT INTO messages VALUES (5, 'Alice', 'Bob', 'new', 0, '2019-01-01')")
    assert world.json("import") == {"swarms": 0, "members": 0, "messages": 1, "unread": 1}
    assert bodies(world, "Bob") == [("new", False)]


def test_mail_that_the_first_release_imported_and_pruned_comes_back_marked(world):
    write_to(old_database(world, named=False), "UPDATE messages SET created_at = '2020-01-01'")
    read_everything(world)
    world.swarm("prune", "--older-than", "0")
    world.database().run("DELETE FROM events WHERE type = 'import'")
    world.swarm("import")
    assert bodies(world, "Bob") == [("unseen", True), ("to all", True)]


def test_a_bad_row_is_found_before_anything_is_added(world):
    bad = "INSERT INTO inbox_cursors VALUES ('Bob', NULL, 'u2')"
    write_to(old_database(world, named=True), bad)
    assert "Nothing was added" in world.swarm("import", code=1)
    assert world.json("swarms") == []
