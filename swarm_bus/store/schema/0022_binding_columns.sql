-- swarm's own facts about a member's program were texts in `details`, and become columns.
-- `Binding` says what each means. `failure` is JSON, as `pane` is.
ALTER TABLE agents ADD COLUMN url TEXT;
ALTER TABLE agents ADD COLUMN token_file TEXT NOT NULL DEFAULT '';
ALTER TABLE agents ADD COLUMN machine TEXT;
ALTER TABLE agents ADD COLUMN is_endpoint_elsewhere INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN has_runner INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN reserved_at REAL;
ALTER TABLE agents ADD COLUMN starter TEXT;
ALTER TABLE agents ADD COLUMN was_resumed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN began_on_dialog INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN permissions TEXT;
ALTER TABLE agents ADD COLUMN continuations INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN failure TEXT;
ALTER TABLE agents ADD COLUMN owed_briefing TEXT;
ALTER TABLE agents ADD COLUMN line_stage TEXT NOT NULL DEFAULT '';
ALTER TABLE agents ADD COLUMN was_posted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN deaf_process TEXT;
ALTER TABLE agents ADD COLUMN typing_paused_until REAL NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN attached_at REAL NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN outage_at REAL;
ALTER TABLE agents ADD COLUMN outage_session TEXT;
ALTER TABLE agents ADD COLUMN retry_id INTEGER;

-- `exact_real` is in `migrations.py`: a CAST may change the last digit, and times are compared.
UPDATE agents SET
    url = json_extract(details, '$.url'),
    token_file = coalesce(json_extract(details, '$.token_file'), ''),
    machine = json_extract(details, '$.machine'),
    is_endpoint_elsewhere = json_extract(details, '$.endpoint') NOT NULL,
    is_imported = json_extract(details, '$.imported') NOT NULL,
    has_runner = json_extract(details, '$.runner') NOT NULL,
    reserved_at = exact_real(json_extract(details, '$.reserved_at')),
    starter = json_extract(details, '$.starter'),
    was_resumed = json_extract(details, '$.resuming') NOT NULL,
    began_on_dialog = json_extract(details, '$.first_dialog') NOT NULL,
    permissions = json_extract(details, '$.permissions'),
    continuations = coalesce(json_extract(details, '$.continued'), 0),
    failure = json_extract(details, '$.failure'),
    owed_briefing = nullif(json_extract(details, '$.unbriefed'), ''),
    line_stage = coalesce(json_extract(details, '$.step'), ''),
    was_posted = json_extract(details, '$.posted') IS 'yes',
    deaf_process = nullif(json_extract(details, '$.deaf'), ''),
    typing_paused_until = coalesce(exact_real(json_extract(details, '$.declined')), 0),
    attached_at = coalesce(exact_real(json_extract(details, '$.attached')), 0),
    outage_session = nullif(json_extract(details, '$.outage'), ''),
    retry_id = nullif(json_extract(details, '$.retry'), '');

-- An outage was its session, or "None", then a space and its time.
UPDATE agents SET
    outage_at = exact_real(substr(outage_session, instr(outage_session, ' ') + 1)),
    outage_session = nullif(substr(outage_session, 1, instr(outage_session, ' ') - 1), 'None')
WHERE outage_session NOT NULL;

UPDATE agents SET details = json_remove(
    details, '$.url', '$.token_file', '$.machine', '$.endpoint', '$.imported', '$.runner',
    '$.reserved_at', '$.starter', '$.resuming', '$.first_dialog', '$.permissions', '$.continued',
    '$.failure', '$.unbriefed', '$.step', '$.posted', '$.deaf', '$.declined', '$.attached',
    '$.outage', '$.retry'
);

-- A conversation had a copy of them, which nothing read.
UPDATE conversations SET details = json_remove(
    details, '$.url', '$.token_file', '$.machine', '$.endpoint', '$.imported', '$.runner',
    '$.reserved_at', '$.starter', '$.resuming', '$.first_dialog', '$.permissions', '$.continued',
    '$.failure', '$.unbriefed', '$.step', '$.posted', '$.deaf', '$.declined', '$.attached',
    '$.outage', '$.retry'
);
