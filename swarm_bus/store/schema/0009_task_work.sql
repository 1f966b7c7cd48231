-- Where the work of a done task is, if it was finished in a repository.
ALTER TABLE tasks ADD COLUMN commit_id TEXT;
ALTER TABLE tasks ADD COLUMN branch TEXT;
ALTER TABLE tasks ADD COLUMN uncommitted INTEGER;

-- The later task was under way when the earlier one was reopened, and so does not wait for it.
ALTER TABLE task_order ADD COLUMN overtaken INTEGER NOT NULL DEFAULT 0;

-- Apart from `tasks`, so that listing and claiming never read past a megabyte of text.
CREATE TABLE task_bodies (
    task_id INTEGER NOT NULL UNIQUE REFERENCES tasks ON DELETE CASCADE,
    body    TEXT NOT NULL
);
