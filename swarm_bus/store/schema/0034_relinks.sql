-- What a swarm has to remember between one link and the next.

-- The hub of its last link, and this machine's name there.
CREATE TABLE past_links (
    swarm_id INTEGER NOT NULL UNIQUE REFERENCES swarms ON DELETE CASCADE,
    url      TEXT NOT NULL,
    machine  TEXT NOT NULL
);

-- The log of that link may lack the message, or a receipt for it.
ALTER TABLE messages ADD COLUMN is_owed INTEGER NOT NULL DEFAULT 0;

-- The shared messages that were pruned here, and are not to be taken from a log again.
CREATE TABLE pruned_mail (
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    uuid     TEXT NOT NULL,
    PRIMARY KEY (swarm_id, uuid)
);

-- Marks outlast their link, and show only while there is one.
ALTER TABLE marks RENAME TO earlier_marks;
CREATE TABLE marks (
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    kind     TEXT NOT NULL,
    number   INTEGER NOT NULL,
    key      TEXT NOT NULL,
    PRIMARY KEY (swarm_id, kind, number, key)
);
INSERT INTO marks SELECT * FROM earlier_marks;
DROP TABLE earlier_marks;
