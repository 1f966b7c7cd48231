-- The swarms that want a supervisor. Whatever may give one work adds the row, so that no writer
-- can forget to, and the supervisor deletes it when it ends. It is no part of a swarm or a backup.
CREATE TABLE watches (swarm INTEGER PRIMARY KEY);

INSERT INTO watches
    SELECT swarm_id FROM agents WHERE mode = 'agent' AND left_at IS NULL
    UNION SELECT swarm_id FROM tasks
        WHERE deadline IS NOT NULL AND state NOT IN ('done', 'cancelled');

CREATE TRIGGER agent_added AFTER INSERT ON agents WHEN new.mode = 'agent' BEGIN
    INSERT INTO watches VALUES (new.swarm_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER agent_moved AFTER UPDATE OF mode, process, session, left_at ON agents
WHEN 'agent' IN (old.mode, new.mode) BEGIN
    INSERT INTO watches VALUES (new.swarm_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER task_added AFTER INSERT ON tasks WHEN new.deadline IS NOT NULL BEGIN
    INSERT INTO watches VALUES (new.swarm_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER task_changed AFTER UPDATE ON tasks
WHEN coalesce(old.deadline, new.deadline) IS NOT NULL
    OR EXISTS (SELECT 1 FROM agents WHERE id IN (old.owner_id, new.owner_id) AND mode = 'agent')
BEGIN
    INSERT INTO watches VALUES (new.swarm_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER stalled_task_changed AFTER INSERT ON task_steps BEGIN
    INSERT INTO watches
        SELECT swarm_id FROM alerts WHERE kind = 'stalled' AND cleared_at IS NULL
            AND swarm_id = (SELECT swarm_id FROM tasks WHERE id = new.task_id)
        ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER alert_raised AFTER INSERT ON alerts WHEN new.cleared_at IS NULL BEGIN
    INSERT INTO watches VALUES (new.swarm_id) ON CONFLICT DO NOTHING;
END;
