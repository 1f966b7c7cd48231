CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id   INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    job        TEXT NOT NULL,                -- JSON: what was asked, for `--resume`
    entry      TEXT NOT NULL,
    process    TEXT NOT NULL,                -- the one that conducts it, or last did
    state      TEXT NOT NULL,
    error      TEXT,
    branch     TEXT,
    passed     TEXT,                         -- the check
    started_at REAL NOT NULL,
    ended_at   REAL
);
CREATE TABLE run_members (
    run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name   TEXT NOT NULL,
    answer TEXT,
    PRIMARY KEY (run_id, name)
);
