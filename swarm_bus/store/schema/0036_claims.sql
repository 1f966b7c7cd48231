-- Each issue or pull request that swarm has taken on. A row outlives its run and its swarm, so that
-- an issue is not taken again, and finds its run once more when a backup is restored.
CREATE TABLE claims (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id      INTEGER NOT NULL UNIQUE,
    forge       TEXT NOT NULL,
    repository  TEXT NOT NULL COLLATE NOCASE,
    folder      TEXT NOT NULL,
    base        TEXT NOT NULL,
    auto_merge  INTEGER NOT NULL,
    taken_at    REAL NOT NULL,
    env_file    TEXT,
    issue       INTEGER,
    issue_url   TEXT,
    title       TEXT,
    text        TEXT,
    label_event TEXT,
    backlog_id  INTEGER,
    state       TEXT NOT NULL,
    branch      TEXT,
    pushed      TEXT,
    pr          INTEGER,
    pr_url      TEXT,
    reported    REAL,
    trouble     TEXT,
    answered    TEXT NOT NULL,
    tries       INTEGER NOT NULL,
    reply       TEXT
);
CREATE UNIQUE INDEX live_claims ON claims (repository, issue) WHERE state IN ('working', 'open');

-- The labels whose issues are taken in the background.
CREATE TABLE backlogs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    repository TEXT NOT NULL COLLATE NOCASE,
    label      TEXT NOT NULL,
    request    TEXT NOT NULL,
    env_file   TEXT,
    UNIQUE (repository, label)
);
