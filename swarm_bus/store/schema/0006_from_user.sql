-- Set only where the sender was shown to be the person, and no agent.
ALTER TABLE messages ADD COLUMN from_user INTEGER NOT NULL DEFAULT 0;
