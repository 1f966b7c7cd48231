-- The sender's swarm, where that is not the reader's. The message outlasts it.
ALTER TABLE messages ADD COLUMN from_swarm INTEGER;
CREATE INDEX messages_from_swarm ON messages (from_swarm) WHERE from_swarm IS NOT NULL;
