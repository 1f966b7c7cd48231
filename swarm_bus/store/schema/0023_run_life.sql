ALTER TABLE runs ADD COLUMN base TEXT;                             -- the commit that it starts from
ALTER TABLE runs ADD COLUMN cost REAL;                             -- dollars, once it has ended
ALTER TABLE runs ADD COLUMN iteration INTEGER NOT NULL DEFAULT 0;  -- 0 until its members have started
CREATE INDEX unfinished_runs ON runs (swarm_id) WHERE ended_at IS NULL;
UPDATE runs SET iteration = 1;
