ALTER TABLE launches RENAME COLUMN "order" TO spec;
ALTER TABLE launches RENAME COLUMN reprise TO pending_words;
ALTER TABLE launches RENAME COLUMN ticket TO start_file;
