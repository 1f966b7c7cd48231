-- Each conversation that a member has had with its model, and the tokens counted in it so far.
CREATE TABLE conversations (
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    agent_id INTEGER NOT NULL,
    host     TEXT NOT NULL,
    session  TEXT NOT NULL,
    details  TEXT NOT NULL,                  -- JSON, from the member's binding
    since    REAL NOT NULL,                  -- when the member joined
    until    REAL,                           -- when it left, or went on to another conversation
    settled  INTEGER NOT NULL DEFAULT 0,     -- nothing more is to be counted
    tallies  TEXT NOT NULL DEFAULT '{}',     -- JSON: how far each transcript has been read
    input    INTEGER NOT NULL DEFAULT 0,
    output   INTEGER NOT NULL DEFAULT 0,
    UNIQUE (swarm_id, host, session)
);
CREATE INDEX conversations_by_agent ON conversations (agent_id);

INSERT OR IGNORE INTO conversations (swarm_id, agent_id, host, session, details, since)
SELECT swarm_id, id, host, session, details, joined_at FROM agents
WHERE left_at IS NULL AND host IS NOT NULL AND session IS NOT NULL;

ALTER TABLE agents ADD COLUMN cwd TEXT;
ALTER TABLE agents ADD COLUMN activity_since REAL;  -- when `activity` last changed
