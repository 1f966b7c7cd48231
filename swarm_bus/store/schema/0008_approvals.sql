-- The hook that waits behind an alert of the kind `approval`, and the person's verdict.
CREATE TABLE approvals (
    alert_id    INTEGER NOT NULL UNIQUE REFERENCES alerts ON DELETE CASCADE,
    process     TEXT NOT NULL,
    holds_back  INTEGER NOT NULL,            -- the host shows no dialog while the hook waits
    allowed     INTEGER,                     -- NULL until there is a verdict
    reason      TEXT NOT NULL DEFAULT '',
    handed_over INTEGER NOT NULL DEFAULT 0   -- the hook has given the verdict to its host
);
