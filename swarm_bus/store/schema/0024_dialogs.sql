-- The answers that a question offers, as a JSON list.
ALTER TABLE alerts ADD COLUMN options TEXT NOT NULL DEFAULT '[]';
-- The digest by which the same request is known again, and for how long `--always` allows it.
ALTER TABLE approvals ADD COLUMN request TEXT;
ALTER TABLE approvals ADD COLUMN period TEXT;
ALTER TABLE approvals ADD COLUMN always INTEGER NOT NULL DEFAULT 0;
