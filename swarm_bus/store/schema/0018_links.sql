-- A task that came from another machine keeps the number that it has there.
ALTER TABLE tasks ADD COLUMN alias INTEGER;
ALTER TABLE tasks ADD COLUMN number INTEGER GENERATED ALWAYS AS (coalesce(alias, id));
CREATE UNIQUE INDEX tasks_by_number ON tasks (swarm_id, number);

-- The machine that a message or an alert is from. NULL for a message that has never left this one.
ALTER TABLE messages ADD COLUMN machine TEXT;
CREATE INDEX messages_shared ON messages (uuid) WHERE machine IS NOT NULL;
ALTER TABLE alerts ADD COLUMN machine TEXT;

-- The columns are described in `link_table.Link`.
CREATE TABLE links (
    id             INTEGER NOT NULL UNIQUE REFERENCES swarms ON DELETE CASCADE,
    url            TEXT NOT NULL,
    machine        TEXT NOT NULL,
    is_trusted     INTEGER NOT NULL,
    token_file     TEXT NOT NULL,
    creds          TEXT,
    ca             TEXT,
    history_end    INTEGER NOT NULL,
    exported       INTEGER NOT NULL,
    owes_board     INTEGER NOT NULL,
    position       INTEGER NOT NULL DEFAULT 0,
    anchor         BLOB,
    version        INTEGER NOT NULL DEFAULT 0,
    has_their_text INTEGER NOT NULL DEFAULT 0,
    trouble        TEXT,
    trouble_since  REAL NOT NULL DEFAULT 0,
    dropped        INTEGER NOT NULL DEFAULT 0
);

-- Every machine that the log has shown, this one included. See `machine_table.Peer`.
CREATE TABLE machines (
    swarm_id  INTEGER NOT NULL REFERENCES links (id) ON DELETE CASCADE,
    name      TEXT NOT NULL,
    key       TEXT NOT NULL,
    heard     INTEGER NOT NULL DEFAULT 0,
    stamp     INTEGER NOT NULL DEFAULT 0,
    has_left  INTEGER NOT NULL DEFAULT 0,
    confirmed INTEGER NOT NULL DEFAULT 0,
    seen_at   REAL NOT NULL,
    beat      INTEGER NOT NULL DEFAULT 0,
    reports   TEXT NOT NULL DEFAULT '{}',    -- JSON
    PRIMARY KEY (swarm_id, name)
);

-- The start of a record whose last frame has yet to come.
CREATE TABLE record_parts (
    swarm_id INTEGER NOT NULL REFERENCES links (id) ON DELETE CASCADE,
    machine  TEXT NOT NULL,
    part     INTEGER NOT NULL,
    data     BLOB NOT NULL,
    PRIMARY KEY (swarm_id, machine, part)
);

-- Which machine holds each name, and what it has said of that member.
CREATE TABLE name_holders (
    swarm_id INTEGER NOT NULL REFERENCES links (id) ON DELETE CASCADE,
    key      TEXT NOT NULL,
    machine  TEXT NOT NULL,
    record   BLOB NOT NULL,
    PRIMARY KEY (swarm_id, key)
);

-- This machine's records, until the other machines have confirmed them.
CREATE TABLE outbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id INTEGER NOT NULL REFERENCES links (id) ON DELETE CASCADE,
    event    INTEGER NOT NULL,               -- records go out in the order of these events
    at       REAL NOT NULL,
    first    INTEGER,                        -- the numbers of its frames, once it has them
    last     INTEGER,
    has_won  INTEGER,                        -- NULL until it has come back through the log
    record   BLOB NOT NULL
);
CREATE INDEX outbox_by_frame ON outbox (swarm_id, last);
