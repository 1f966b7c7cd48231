-- The tasks that a linked team has pruned. No copy brings one back, and its id is not used again.
CREATE TABLE pruned_tasks (
    swarm_id  INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    number    INTEGER NOT NULL,
    added_at  REAL NOT NULL,
    latest_at REAL NOT NULL,                 -- of its steps
    PRIMARY KEY (swarm_id, number, added_at)
);

-- What each machine's team file allows, as the log has it.
CREATE TABLE shared_limits (
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    machine  TEXT NOT NULL,
    limits   TEXT NOT NULL,                  -- JSON
    PRIMARY KEY (swarm_id, machine)
);

-- What other machines say that they have used, and how much of that was before the present job.
CREATE TABLE spent_elsewhere (
    swarm_id       INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    machine        TEXT NOT NULL,
    tokens         INTEGER NOT NULL,
    cost           REAL NOT NULL,
    earlier_tokens INTEGER NOT NULL DEFAULT 0,
    earlier_cost   REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (swarm_id, machine)
);

-- A linked swarm keeps a digest of each task, until anything of the task changes.
CREATE TABLE task_digests (
    task_id INTEGER NOT NULL UNIQUE REFERENCES tasks ON DELETE CASCADE,
    digest  INTEGER NOT NULL
);
CREATE TRIGGER digest_after_task AFTER UPDATE ON tasks BEGIN
    DELETE FROM task_digests WHERE task_id = new.id;
END;
CREATE TRIGGER digest_after_step AFTER INSERT ON task_steps BEGIN
    DELETE FROM task_digests WHERE task_id = new.task_id;
END;
CREATE TRIGGER digest_after_body AFTER INSERT ON task_bodies BEGIN
    DELETE FROM task_digests WHERE task_id = new.task_id;
END;
CREATE TRIGGER digest_after_earlier_task AFTER DELETE ON tasks BEGIN
    DELETE FROM task_digests WHERE task_id IN (SELECT task_id FROM task_order WHERE after_id = old.id);
END;
