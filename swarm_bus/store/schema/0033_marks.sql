-- What has text from another machine. The columns are described in `mark_table.Mark`.
CREATE TABLE marks (
    swarm_id INTEGER NOT NULL REFERENCES links (id) ON DELETE CASCADE,
    kind     TEXT NOT NULL,
    number   INTEGER NOT NULL,
    key      TEXT NOT NULL,
    PRIMARY KEY (swarm_id, kind, number, key)
);

-- Where what is stored has come from was not noted, so all of it may be another machine's.
INSERT OR IGNORE INTO marks SELECT * FROM (
    SELECT swarm_id, 'task', number, '' FROM tasks
    UNION ALL SELECT swarm_id, 'vote', number, '' FROM votes
    UNION ALL SELECT swarm_id, 'note', version, key FROM notes
    UNION ALL SELECT swarm_id, 'note', old.version, key
              FROM notes JOIN note_versions old ON note_id = notes.id
) WHERE swarm_id IN (SELECT id FROM links WHERE has_their_text);
