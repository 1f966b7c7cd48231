-- What the team file said of the team as a whole, when `up` last read it.
CREATE TABLE team_settings (
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    key      TEXT NOT NULL,
    value    TEXT NOT NULL,                  -- JSON
    PRIMARY KEY (swarm_id, key)
);
