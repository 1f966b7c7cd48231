-- What a write or a deletion has replaced in a note. Two machines may have used one version.
CREATE TABLE note_versions (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    note_id     INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    version     INTEGER NOT NULL,
    author      TEXT NOT NULL,
    updated_at  REAL NOT NULL,
    replaced_at REAL NOT NULL,
    text        TEXT
);
CREATE INDEX note_versions_by_note ON note_versions (note_id, version);

-- What an edit has replaced in a task.
CREATE TABLE task_wordings (
    task_id     INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    replaced_at REAL NOT NULL,
    title       TEXT NOT NULL,
    body        TEXT NOT NULL
);
CREATE INDEX task_wordings_by_task ON task_wordings (task_id);
