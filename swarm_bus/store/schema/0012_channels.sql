CREATE TABLE channels (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE,
    name     TEXT NOT NULL,
    key      TEXT NOT NULL,
    UNIQUE (swarm_id, key)
);

CREATE TABLE subscriptions (
    channel_id INTEGER NOT NULL REFERENCES channels ON DELETE CASCADE,
    agent_id   INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE,
    PRIMARY KEY (channel_id, agent_id)
) WITHOUT ROWID;
CREATE INDEX subscriptions_by_agent ON subscriptions (agent_id);

-- The channel's name, which never changes, so that reading mail needs no join.
ALTER TABLE messages ADD COLUMN channel TEXT;
CREATE INDEX messages_by_channel ON messages (swarm_id, channel) WHERE channel IS NOT NULL;
