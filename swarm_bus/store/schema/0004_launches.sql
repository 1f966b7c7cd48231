-- How each member that swarm started is started again. A row outlives its member, and goes when
-- another program takes the name.
CREATE TABLE launches (
    agent_id    INTEGER NOT NULL UNIQUE REFERENCES agents ON DELETE CASCADE,
    "order"     TEXT NOT NULL,               -- JSON
    variables   TEXT NOT NULL,               -- JSON
    terminal    TEXT NOT NULL,
    server      TEXT NOT NULL,
    session     TEXT,
    reprise     TEXT,
    ticket      TEXT,
    folder      TEXT,
    process     TEXT,
    keeper      TEXT,
    status      INTEGER,
    ended_at    REAL,
    last_screen TEXT,
    dropped     TEXT NOT NULL DEFAULT '[]'   -- JSON
);
