-- A name with no row has no skills and no limit, and is available.
CREATE TABLE profiles (
    agent_id INTEGER NOT NULL UNIQUE REFERENCES agents ON DELETE CASCADE,
    skills   TEXT NOT NULL,                  -- JSON
    capacity INTEGER,
    mode     TEXT NOT NULL
);

ALTER TABLE tasks ADD COLUMN skill TEXT;
CREATE INDEX tasks_with_skill ON tasks (swarm_id, state) WHERE skill IS NOT NULL;
