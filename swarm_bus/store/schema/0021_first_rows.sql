-- Rows that format version 1 wrote take the shapes of later ones. `migrations.py` has the functions.

-- A call was known by its caller's id alone.
UPDATE requests SET their_id = their_id || ' ' || (
    SELECT sha256(quote(iif(sender = 'caller@remote', '', replace(sender, '@remote', '')))
                  || ' ' || body)
    FROM messages WHERE id = message_id
) WHERE their_id NOT GLOB '* ' || replace(hex(zeroblob(32)), '0', '[0-9a-f]') || '*';

-- `cancelled` was 1, and not the time of cancelling.
UPDATE requests SET cancelled = coalesce(
    (SELECT read_at FROM deliveries d
     WHERE (d.message_id, d.agent_id) = (requests.message_id, requests.agent_id)),
    (SELECT created_at FROM messages WHERE id = message_id)
) WHERE cancelled = 1;

-- An endpoint's token was in a file named for the member's id, which the row did not record.
UPDATE agents SET details = json_set(details, '$.token_file', token_file(id, joined_at))
WHERE mode = 'a2a' AND left_at IS NULL AND json_extract(details, '$.token_file') IS NULL;
