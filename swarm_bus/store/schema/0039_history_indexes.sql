-- One member's mail, and the mail since a time, are found without reading the rest.
CREATE INDEX messages_by_sender ON messages (sender_id) WHERE sender_id IS NOT NULL;
CREATE INDEX messages_by_time ON messages (created_at);
-- It has what `deliveries_unread` lacks, so no query for unread mail can choose it.
CREATE INDEX deliveries_ended ON deliveries (agent_id, message_id)
    WHERE state NOT IN ('queued', 'sending', 'sent');

-- Nearly all events are about mail, and those are never looked up by their type alone.
CREATE INDEX events_by_type ON events (swarm_id, type) WHERE type NOT IN ('message', 'delivery');
