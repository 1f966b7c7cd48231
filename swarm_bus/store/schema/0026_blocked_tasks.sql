-- Whether a task waits for another. With it, the ready ones are found without reading the rest.
ALTER TABLE tasks ADD COLUMN blocked INTEGER NOT NULL DEFAULT 0;
CREATE VIEW task_blockers AS
SELECT task_id FROM task_order JOIN tasks earlier ON earlier.id = after_id
WHERE earlier.state != 'done' AND NOT overtaken;
UPDATE tasks SET blocked = 1 WHERE id IN task_blockers;

CREATE INDEX ready_tasks
ON tasks (swarm_id, state, priority DESC, deadline IS NULL, deadline, number) WHERE NOT blocked;
CREATE INDEX tasks_with_deadline ON tasks (swarm_id, state) WHERE deadline IS NOT NULL;

CREATE TRIGGER order_added AFTER INSERT ON task_order BEGIN
    UPDATE tasks SET blocked = EXISTS (SELECT 1 FROM task_blockers WHERE task_id = tasks.id)
    WHERE id = new.task_id;
END;
CREATE TRIGGER order_changed AFTER UPDATE ON task_order BEGIN
    UPDATE tasks SET blocked = EXISTS (SELECT 1 FROM task_blockers WHERE task_id = tasks.id)
    WHERE id = new.task_id;
END;
CREATE TRIGGER order_dropped AFTER DELETE ON task_order BEGIN
    UPDATE tasks SET blocked = EXISTS (SELECT 1 FROM task_blockers WHERE task_id = tasks.id)
    WHERE id = old.task_id;
END;
CREATE TRIGGER task_done_or_undone AFTER UPDATE OF state ON tasks
WHEN (old.state = 'done') != (new.state = 'done') BEGIN
    UPDATE tasks SET blocked = EXISTS (SELECT 1 FROM task_blockers WHERE task_id = tasks.id)
    WHERE id IN (SELECT task_id FROM task_order WHERE after_id = new.id);
END;
