-- A link moves to a log of batches. Its place in the earlier log is kept until the rest of that has
-- been read. The columns are described in `link_table.LinkRow`.
ALTER TABLE links ADD COLUMN log TEXT NOT NULL DEFAULT '';
ALTER TABLE links ADD COLUMN changed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE links ADD COLUMN backlog INTEGER NOT NULL DEFAULT 0;
ALTER TABLE links ADD COLUMN is_adrift INTEGER NOT NULL DEFAULT 0;
ALTER TABLE links ADD COLUMN numbered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE links ADD COLUMN earlier INTEGER;
ALTER TABLE links ADD COLUMN made_at REAL NOT NULL DEFAULT 0;
ALTER TABLE links ADD COLUMN place TEXT NOT NULL DEFAULT '';
ALTER TABLE links ADD COLUMN placed_at REAL NOT NULL DEFAULT 0;
UPDATE links SET earlier = position, position = 0, trouble = 'connecting',
    trouble_since = CAST(strftime('%s') AS REAL);

ALTER TABLE machines ADD COLUMN is_behind INTEGER NOT NULL DEFAULT 0;
UPDATE machines SET is_behind = 1, confirmed = 0
WHERE name != (SELECT machine FROM links WHERE id = swarm_id);

DROP TABLE record_parts;

-- The mail, notices and receipts in the outbox go to the new log.
DROP INDEX outbox_by_frame;
ALTER TABLE outbox RENAME TO earlier_outbox;
CREATE TABLE outbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id INTEGER NOT NULL REFERENCES links (id) ON DELETE CASCADE,
    event    INTEGER NOT NULL,               -- records go out in the order of these events
    at       REAL NOT NULL,
    is_work  INTEGER NOT NULL,               -- it changes tasks, notes or votes
    number   INTEGER,                        -- NULL until it is about to be sent
    verdict  TEXT,                           -- JSON. NULL until it has come back through the log.
    record   BLOB NOT NULL
);
INSERT INTO sqlite_sequence SELECT 'outbox', seq FROM sqlite_sequence WHERE name = 'earlier_outbox';
INSERT INTO outbox (swarm_id, event, at, is_work, record)
SELECT swarm_id, event, at, 0, record FROM (
    SELECT id, 0 AS place, swarm_id, event, at, record FROM earlier_outbox
    WHERE CAST(substr(record, 1, 4) AS TEXT) IN ('Mail', 'Rece')
    UNION ALL
    SELECT board.id, key, swarm_id, event, at, CAST('Mail' || char(10) || value AS BLOB)
    FROM (SELECT * FROM earlier_outbox
          WHERE has_won AND CAST(substr(record, 1, 5) AS TEXT) = 'Board' LIMIT -1) AS board,
         json_each(CAST(substr(record, 7) AS TEXT), '$.notices')
) ORDER BY id, place;
DROP TABLE earlier_outbox;
CREATE INDEX outbox_by_number ON outbox (swarm_id, number);
