-- The columns are described in `link_table.LinkRow`. A link that exists goes on as it was.
ALTER TABLE links ADD COLUMN pin TEXT;
ALTER TABLE links ADD COLUMN is_insecure INTEGER NOT NULL DEFAULT 0;
UPDATE links SET is_insecure = 1;
