-- What a prune leaves behind, so that a merge knows which of a copy's steps have been seen.
CREATE TABLE pruned_steps (
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    added_at REAL NOT NULL,
    seen     TEXT NOT NULL,                  -- JSON: the times of the task's steps
    PRIMARY KEY (swarm_id, number, added_at)
);
INSERT INTO pruned_steps
SELECT swarm_id, number, added_at, '[' || quote(added_at) || ',' || quote(latest_at) || ']'
FROM pruned_tasks;
DROP TABLE pruned_tasks;
ALTER TABLE pruned_steps RENAME TO pruned_tasks;

CREATE TABLE pruned_versions (
    swarm_id   INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    written_at REAL NOT NULL,                -- of a note's version
    PRIMARY KEY (swarm_id, written_at)
);
