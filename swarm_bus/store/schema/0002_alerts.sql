-- What needs a person. A row stays after its cause has ended, for the report.
CREATE TABLE alerts (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id     INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    kind         TEXT NOT NULL,
    cause        TEXT NOT NULL,              -- tells it from other open alerts of its kind
    agent        TEXT,                       -- the name of the member that it is about
    task_id      INTEGER,
    message_id   INTEGER,
    text         TEXT NOT NULL,
    since        REAL NOT NULL,
    announced_at REAL,
    cleared_at   REAL
);
CREATE UNIQUE INDEX alerts_open ON alerts (swarm_id, kind, cause) WHERE cleared_at IS NULL;
