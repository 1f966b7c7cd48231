ALTER TABLE runs ADD COLUMN commit_id TEXT;                        -- the one that holds its work
ALTER TABLE runs ADD COLUMN checked INTEGER NOT NULL DEFAULT 0;    -- the check passed on just that
ALTER TABLE runs ADD COLUMN left_out TEXT NOT NULL DEFAULT '[]';   -- JSON: names and reasons
ALTER TABLE run_members ADD COLUMN edits TEXT;                     -- JSON: in the user's checkout
