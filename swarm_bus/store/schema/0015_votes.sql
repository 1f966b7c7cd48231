CREATE TABLE votes (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id  INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    number    INTEGER NOT NULL,              -- the id that members know it by
    opener_id INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    question  TEXT NOT NULL,
    options   TEXT NOT NULL,                 -- JSON
    quorum    INTEGER NOT NULL,
    deadline  REAL NOT NULL,
    state     TEXT NOT NULL DEFAULT 'open',
    winner    TEXT,
    UNIQUE (swarm_id, number)
);
CREATE INDEX votes_by_state ON votes (swarm_id, state);
CREATE INDEX votes_by_opener ON votes (opener_id);

CREATE TABLE ballots (
    vote_id  INTEGER NOT NULL REFERENCES votes ON DELETE CASCADE,
    agent_id INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    choice   TEXT,                           -- NULL while it is awaited
    PRIMARY KEY (vote_id, agent_id)
) WITHOUT ROWID;
CREATE INDEX ballots_by_agent ON ballots (agent_id);

CREATE TRIGGER vote_opened AFTER INSERT ON votes WHEN new.state = 'open' BEGIN
    INSERT INTO watches VALUES (new.swarm_id) ON CONFLICT DO NOTHING;
END;
