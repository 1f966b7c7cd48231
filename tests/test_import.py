import sqlite3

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
