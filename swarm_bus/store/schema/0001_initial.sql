-- Times are seconds since the epoch. A `key` is a name with its letter case folded.
-- Ids are never reused, because locks, markers and people hold on to them.

CREATE TABLE swarms (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    name        TEXT NOT NULL,
    key         TEXT NOT NULL UNIQUE,
    root        TEXT,
    description TEXT NOT NULL DEFAULT '',
    created_at  REAL NOT NULL
);

-- A row outlives its member, so that unread mail passes to the next holder of the name.
CREATE TABLE agents (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id    INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    name        TEXT NOT NULL,
    key         TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '',
    status      TEXT NOT NULL DEFAULT '',
    joined_at   REAL NOT NULL,
    left_at     REAL,
    heartbeat   REAL NOT NULL,
    activity    TEXT,
    activity_at REAL NOT NULL DEFAULT 0,
    rings       INTEGER NOT NULL DEFAULT 0,
    typed       TEXT,
    due         INTEGER NOT NULL DEFAULT 0,  -- the router has work to do for it
    briefed     INTEGER,                     -- the last roster event that it was told of
    mode        TEXT NOT NULL,
    host        TEXT,
    session     TEXT,
    process     TEXT,
    login       TEXT,
    pane        TEXT,                        -- JSON
    details     TEXT NOT NULL DEFAULT '{}',  -- JSON
    UNIQUE (swarm_id, key)
);
CREATE INDEX agents_by_session ON agents (session) WHERE session IS NOT NULL;

CREATE TABLE messages (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid       TEXT NOT NULL,
    swarm_id   INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    sender     TEXT NOT NULL,
    sender_id  INTEGER,                      -- NULL for swarm's own notices
    kind       TEXT NOT NULL,
    reply_to   INTEGER,
    thread     INTEGER,                      -- the thread's first message; NULL in that one
    remote     INTEGER NOT NULL DEFAULT 0,
    key        TEXT,                         -- makes a retried send store one message
    created_at REAL NOT NULL,
    body       TEXT NOT NULL
);
CREATE INDEX messages_by_swarm ON messages (swarm_id);
CREATE INDEX messages_by_thread ON messages (thread) WHERE thread IS NOT NULL;
CREATE UNIQUE INDEX messages_by_key ON messages (sender_id, key) WHERE key IS NOT NULL;

CREATE VIRTUAL TABLE search USING fts5 (
    body, content = messages, content_rowid = id, tokenize = 'unicode61 remove_diacritics 2'
);
CREATE TRIGGER message_stored AFTER INSERT ON messages BEGIN
    INSERT INTO search (rowid, body) VALUES (new.id, new.body);
END;
CREATE TRIGGER message_deleted AFTER DELETE ON messages BEGIN
    INSERT INTO search (search, rowid, body) VALUES ('delete', old.id, old.body);
END;

CREATE TABLE deliveries (
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    agent_id   INTEGER NOT NULL,
    state      TEXT NOT NULL DEFAULT 'queued',
    reason     TEXT,
    quiet      INTEGER NOT NULL DEFAULT 0,
    exposed    INTEGER NOT NULL DEFAULT 0,   -- the body may have been seen, unconfirmed
    sent_at    REAL,
    read_at    REAL,
    PRIMARY KEY (message_id, agent_id)
) WITHOUT ROWID;
CREATE INDEX deliveries_unread ON deliveries (agent_id, message_id)
    WHERE state IN ('queued', 'sending', 'sent');

-- Messages that A2A members have accepted, and the tasks that they became there.
CREATE TABLE calls (
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    agent_id   INTEGER NOT NULL,
    task       TEXT NOT NULL,
    context    TEXT NOT NULL,
    stamp      TEXT NOT NULL,                -- of the task's latest question
    following  INTEGER NOT NULL DEFAULT 1,
    answer_id  INTEGER,
    sent_at    REAL NOT NULL,
    polled_at  REAL,
    PRIMARY KEY (message_id, agent_id)
);
CREATE INDEX calls_by_agent ON calls (agent_id, message_id);
CREATE INDEX calls_followed ON calls (agent_id) WHERE following;

-- The A2A tasks that callers of `swarm serve` have started.
CREATE TABLE requests (
    id         TEXT PRIMARY KEY,
    agent_id   INTEGER NOT NULL,
    their_id   TEXT NOT NULL,                -- the caller's messageId
    context    TEXT NOT NULL,
    message_id INTEGER NOT NULL UNIQUE REFERENCES messages ON DELETE CASCADE,
    answer_id  INTEGER UNIQUE REFERENCES messages ON DELETE CASCADE,
    cancelled  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (agent_id, their_id)
);

CREATE TABLE tasks (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id   INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    title      TEXT NOT NULL,
    state      TEXT NOT NULL DEFAULT 'open',
    priority   INTEGER NOT NULL,
    deadline   REAL,
    creator_id INTEGER NOT NULL,
    owner_id   INTEGER
);
CREATE INDEX tasks_by_swarm ON tasks (swarm_id, state);

CREATE TABLE task_order (
    task_id  INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    after_id INTEGER NOT NULL,
    PRIMARY KEY (task_id, after_id)
) WITHOUT ROWID;
CREATE INDEX task_followers ON task_order (after_id);

CREATE TABLE task_steps (
    task_id INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    at      REAL NOT NULL,
    who     TEXT NOT NULL,
    action  TEXT NOT NULL,
    note    TEXT
);
CREATE INDEX task_steps_by_task ON task_steps (task_id);

CREATE TABLE leases (
    agent_id   INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    pattern    TEXT NOT NULL,
    reason     TEXT NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (agent_id, pattern)
);

CREATE TABLE wakes (
    agent_id INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    at       REAL NOT NULL
);
CREATE INDEX wakes_by_agent ON wakes (agent_id, at);

-- The tabs that swarm itself opened, which are the only ones that it may close.
-- They outlive a reset, as their agents do.
CREATE TABLE tabs (
    swarm_id INTEGER NOT NULL,
    name     TEXT NOT NULL,
    process  TEXT NOT NULL,
    pane     TEXT                            -- JSON
);

CREATE TABLE events (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    type     TEXT NOT NULL,
    at       REAL NOT NULL,
    data     TEXT NOT NULL                   -- JSON
);
CREATE INDEX events_by_swarm ON events (swarm_id);
CREATE INDEX events_of_roster ON events (swarm_id) WHERE type IN ('join', 'leave');
