CREATE TABLE attachments (
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    position   INTEGER NOT NULL,
    name       TEXT NOT NULL,                -- a label, and never part of a path
    size       INTEGER NOT NULL,
    file       TEXT NOT NULL,                -- in the folder of attachments
    PRIMARY KEY (message_id, position)
) WITHOUT ROWID;
CREATE INDEX attachments_by_file ON attachments (file);

-- The only files that may be deleted: those that this database has had. It is no part of a swarm.
CREATE TABLE released_files (file TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER attachment_deleted AFTER DELETE ON attachments BEGIN
    INSERT INTO released_files VALUES (old.file) ON CONFLICT DO NOTHING;
END;
