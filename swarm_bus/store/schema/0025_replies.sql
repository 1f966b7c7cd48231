-- Each answer of a model's. A price depends on the model, the day and the size of the request.
CREATE TABLE replies (
    swarm_id            INTEGER NOT NULL,
    host                TEXT NOT NULL,
    session             TEXT NOT NULL,
    id                  TEXT NOT NULL,              -- its transcript's name, and its id there
    at                  REAL NOT NULL,
    model               TEXT NOT NULL DEFAULT '',
    input               INTEGER NOT NULL,
    output              INTEGER NOT NULL,
    cached              INTEGER,                    -- the part of `input` that a cache supplied
    written             INTEGER NOT NULL DEFAULT 0, -- the part of `input` that went into a cache
    written_for_an_hour INTEGER NOT NULL DEFAULT 0, -- the part of `written` that costs more
    priced              INTEGER NOT NULL DEFAULT 0, -- its price has been looked up
    cost                REAL,                       -- dollars, if that price is known
    UNIQUE (swarm_id, host, session, id),
    FOREIGN KEY (swarm_id, host, session) REFERENCES conversations (swarm_id, host, session)
        ON DELETE CASCADE
);
CREATE INDEX replies_by_time ON replies (swarm_id, at);
CREATE INDEX replies_to_price ON replies (swarm_id) WHERE NOT priced;

-- What has been counted so far becomes one reply, of no known model.
INSERT INTO replies (swarm_id, host, session, id, at, input, output, priced)
SELECT swarm_id, host, session, '', since, input, output, 1 FROM conversations
WHERE input + output > 0;

ALTER TABLE conversations RENAME COLUMN tallies TO bookmarks;
UPDATE conversations SET bookmarks = (
    SELECT json_group_object(
        key, json_array(json_extract(value, '$[0]'), json_extract(value, '$[1]'))
    ) FROM json_each(bookmarks)
);
ALTER TABLE conversations DROP COLUMN input;
ALTER TABLE conversations DROP COLUMN output;
-- Earlier replies do not count against the team's limits.
ALTER TABLE conversations ADD COLUMN counted_from REAL NOT NULL DEFAULT 0;
