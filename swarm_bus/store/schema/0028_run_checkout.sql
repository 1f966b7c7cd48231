-- How the user's checkout was as the run began, as JSON, and what had become of it at the end.
ALTER TABLE runs ADD COLUMN checkout TEXT;
ALTER TABLE runs ADD COLUMN unchanged INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN checkout_changes TEXT NOT NULL DEFAULT '[]';
