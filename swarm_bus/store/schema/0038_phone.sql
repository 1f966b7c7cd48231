-- The paired phone, if there is one. Its topics and token are in the private file that this names.
-- No row here belongs to a swarm, so none is in a backup.
CREATE TABLE phone (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    server TEXT NOT NULL,
    secrets_file TEXT NOT NULL,
    heard_until INTEGER NOT NULL,  -- by the server's clock
    switch_set_at REAL,
    trouble TEXT
);

-- What is to be shown on the phone, or has been.
CREATE TABLE phone_notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    at REAL NOT NULL,
    alert INTEGER,
    title TEXT NOT NULL,
    text TEXT NOT NULL,
    link TEXT,
    replaces INTEGER,
    origin TEXT UNIQUE
);
CREATE INDEX phone_notices_live ON phone_notices (id) WHERE state != 'over';

CREATE TABLE phone_buttons (
    hash TEXT PRIMARY KEY,
    notice INTEGER NOT NULL REFERENCES phone_notices ON DELETE CASCADE,
    choice TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX phone_buttons_by_notice ON phone_buttons (notice);

-- The taps that the server may repeat. One keeps its button's hash until it has been carried out.
CREATE TABLE phone_taps (id TEXT PRIMARY KEY, at INTEGER NOT NULL, pending TEXT);

-- The alert's text has a secret's name in place of a part of the request.
ALTER TABLE approvals ADD COLUMN masked INTEGER NOT NULL DEFAULT 0;
