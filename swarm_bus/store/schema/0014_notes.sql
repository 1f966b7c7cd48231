-- A deleted note keeps its row, with no text, so that no version of a key is ever used twice.
CREATE TABLE notes (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id   INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    name       TEXT NOT NULL,
    key        TEXT NOT NULL,
    version    INTEGER NOT NULL,
    author     TEXT NOT NULL,
    updated_at REAL NOT NULL,
    text       TEXT,                         -- last, so that a list need not read past it
    UNIQUE (swarm_id, key)
);
