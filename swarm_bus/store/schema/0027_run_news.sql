-- The notification of a run's end, as JSON, until the person has been told.
ALTER TABLE runs ADD COLUMN news TEXT;
CREATE INDEX runs_with_news ON runs (swarm_id) WHERE news IS NOT NULL;
