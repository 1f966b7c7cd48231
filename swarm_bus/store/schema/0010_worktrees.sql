-- The file in `environments/` that has the member's own variables.
ALTER TABLE launches ADD COLUMN env_file TEXT;

-- JSON: the ids of the members who have been told of the lease from another worktree.
ALTER TABLE leases ADD COLUMN warned TEXT NOT NULL DEFAULT '[]';
