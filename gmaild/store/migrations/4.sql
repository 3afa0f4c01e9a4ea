-- From version 3 to 4. format_4.py finishes it, in the same transaction.

-- One row for an event at a destination, from the decision to the end. See store/delivery/deliveries.py.
ALTER TABLE deliveries RENAME TO deliveries_3;
DROP INDEX deliveries_by_seq;
DROP INDEX deliveries_by_message;
DROP INDEX deliveries_withheld;
CREATE TABLE deliveries (
    seq          INTEGER NOT NULL,
    destination  INTEGER NOT NULL,
    lane         INTEGER NOT NULL,  -- a mailbox's key, or see transaction.py
    state        TEXT NOT NULL,
    at           REAL NOT NULL,     -- when it came to this state
    detail       BLOB,              -- why, as JSON: a Problem for a dead letter, and otherwise a Note
    message      INTEGER,           -- whose content is held until it ends. For stored mail, it stays afterwards
    delivered_at REAL,              -- so that giving up on a repeat does not undo the first delivery
    PRIMARY KEY (seq, destination)
) STRICT, WITHOUT ROWID;

INSERT INTO deliveries
SELECT seq, destination,
    iif(replayed IS NULL, coalesce((SELECT mailbox FROM events e WHERE e.seq = o.seq), 0), -1),
    iif(state = 'nothing_to_send', 'skipped', state),
    at,
    CAST(CASE
        WHEN state = 'duplicate' THEN json_object('code', 'copy', 'facts', json_object(
            'mailbox', CAST(detail AS INTEGER), 'message_id', substr(detail, instr(detail, ' ') + 1)))
        WHEN state = 'discarded' THEN json_object('code', 'discarded_' || detail)
        WHEN detail IS NOT NULL THEN json_object('code', detail)
    END AS BLOB),
    replayed,
    iif(state = 'delivered', at, NULL)
FROM outcomes o;
INSERT INTO deliveries
SELECT seq, destination, lane, 'dead', failed_at, CAST(problem AS BLOB), message, NULL FROM dead_letters WHERE true
ON CONFLICT DO UPDATE SET state = 'dead', at = excluded.at, detail = excluded.detail, message = excluded.message;
INSERT INTO deliveries
SELECT seq, destination, lane, iif(withheld_at IS NULL, 'owed', 'withheld'), coalesce(withheld_at, seq / 1e6), NULL,
    message, NULL
FROM deliveries_3 WHERE true
ON CONFLICT DO UPDATE SET state = excluded.state, at = excluded.at, detail = NULL, message = excluded.message;
UPDATE deliveries SET message = (
    SELECT m.key FROM events e JOIN messages m ON m.mailbox = e.mailbox AND m.id = e.message_id
    WHERE e.seq = deliveries.seq
) WHERE lane = -1 AND message IS NULL;
DROP TABLE deliveries_3;
DROP TABLE dead_letters;
DROP TABLE outcomes;

CREATE INDEX deliveries_owed ON deliveries (destination, lane, seq, at) WHERE state = 'owed';
CREATE INDEX deliveries_withheld ON deliveries (destination, lane, seq, at) WHERE state = 'withheld';
CREATE INDEX deliveries_dead ON deliveries (destination, seq, at) WHERE state = 'dead';
CREATE INDEX deliveries_by_message ON deliveries (message) WHERE message IS NOT NULL;

-- Why each destination of the mailbox did not want an announcement: a Note by destination, as JSON.
ALTER TABLE events ADD COLUMN filtered BLOB;
-- The last seq from before the destination was added, or was put back.
ALTER TABLE destination_states ADD COLUMN added_after INTEGER NOT NULL DEFAULT 0;
INSERT INTO destination_states (destination, added_after)
SELECT destination, min(after_seq) FROM filter_history h WHERE NOT EXISTS (
    SELECT 1 FROM filter_history away
    WHERE away.destination = h.destination AND away.after_seq >= h.after_seq AND CAST(away.filters AS TEXT) = 'null'
) GROUP BY destination
ON CONFLICT DO UPDATE SET added_after = excluded.added_after;


-- See mail/unparsed.py. All stored mail is also read again, which corrects this.
ALTER TABLE messages ADD COLUMN unparsed INTEGER NOT NULL DEFAULT 0;
UPDATE messages SET unparsed = CASE
    WHEN content = 'unavailable' THEN 4
    WHEN CAST(summary AS TEXT) ->> 'fingerprint' IS NULL AND CAST(summary AS TEXT) ->> 'damage' = 'too_complex' THEN 3
    WHEN CAST(summary AS TEXT) ->> 'damage' IN ('too_complex', 'too_large') THEN 2
    ELSE 0
END WHERE content = 'unavailable' OR instr(summary, CAST('"too_' AS BLOB));
CREATE INDEX messages_unparsed ON messages (mailbox) WHERE unparsed > 0;
UPDATE messages INDEXED BY messages_unparsed
SET summary = CAST(json_set(CAST(summary AS TEXT), '$.unparsed', iif(unparsed = 3, 'headers', 'parts')) AS BLOB)
WHERE unparsed > 0 AND unparsed < 4;
DELETE FROM meta WHERE name = 'unmarked_mail';

-- A document is due until today's parser has read it. Meanwhile, a search goes by its older words.
ALTER TABLE documents ADD COLUMN is_due INTEGER NOT NULL DEFAULT 1;
DROP INDEX documents_unread;
CREATE INDEX documents_due ON documents (received_at) WHERE is_due;


-- With no `events`, a destination is now sent each mail once. One that the API made keeps the events that it had.
UPDATE registry SET settings = json_set(settings, '$.events', json_array(
    'message.added', 'message.changed', 'message.deleted', 'message.fetched', 'mailbox.gap', 'mailbox.resynced',
    'mailbox.degraded', 'mailbox.failed', 'mailbox.recovered', 'mailbox.connected'
)) WHERE kind = 'destination' AND source = 'api' AND json_valid(settings) AND settings ->> 'events' IS NULL;
UPDATE registry SET settings = json_insert(settings, '$.table.events', settings -> 'events')
WHERE kind = 'destination' AND source = 'api' AND json_valid(settings) AND json_array_length(settings, '$.events');


-- Mail that must not be fetched again. It is named by its mailbox's pseudonym, so that an erasure outlasts a purge.
ALTER TABLE tombstones RENAME TO tombstones_3;
CREATE TABLE tombstones (
    pseudonym   TEXT NOT NULL,
    id          TEXT NOT NULL,
    why         TEXT NOT NULL,  -- see store/mail/tombstones.py
    thread_id   TEXT,           -- these three are set if it had labels that may keep its thread's later mail out
    labels      TEXT,
    received_at REAL,
    PRIMARY KEY (pseudonym, id)
) STRICT, WITHOUT ROWID;
INSERT INTO tombstones (pseudonym, id, why) SELECT pseudonym, id, 'erased' FROM erased;
INSERT OR IGNORE INTO tombstones (pseudonym, id, why)
SELECT pseudonym(b.address), t.id, iif(t.is_refused, 'refused', 'aged')
FROM mailboxes b CROSS JOIN tombstones_3 t ON t.mailbox = b.key;
DROP TABLE tombstones_3;
DROP TABLE erased;
CREATE INDEX tombstones_by_rule ON tombstones (pseudonym, why) WHERE why IN ('refused', 'doubted');
CREATE INDEX tombstones_by_thread ON tombstones (pseudonym, thread_id) WHERE thread_id IS NOT NULL;

-- The seq of a duplicate, which is sent instead if this copy is lost unsent.
ALTER TABLE claims ADD COLUMN spare INTEGER;

-- Since when a fetch counts towards a mailbox's health: from the start if it may be new mail, or else once it fails.
ALTER TABLE fetches ADD COLUMN awaited_since REAL;
UPDATE fetches SET awaited_since = unixepoch() WHERE priority = 0 OR attempts > 0 OR NOT causes & 96;

-- This store's id, and those of the stores that it has adopted from. See store/identity.py.
CREATE TABLE store_ids (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
-- An upgraded store's id is not random, so that an older backup of it gets the same.
INSERT INTO store_ids SELECT coalesce('upgraded ' || min(enrolled_at), hex(randomblob(16)))
FROM mailboxes WHERE cursor IS NOT NULL;

-- Erasures that have yet to clear some place. See privacy/eraser.py.
CREATE TABLE erasures (id TEXT PRIMARY KEY, task BLOB NOT NULL) STRICT;

-- `include_text` is gone.
UPDATE registry SET settings = json_set(settings, '$.table.include', json((
    SELECT json_group_array(value) FROM (SELECT value FROM json_each(settings, '$.table.include') UNION SELECT 'text')
))) WHERE kind = 'destination' AND json_valid(settings) AND settings ->> '$.table.include_text';
UPDATE registry SET settings = json_remove(settings, '$.table.include_text')
WHERE kind = 'destination' AND json_valid(settings);

-- No API key may have one of the audit log's own names.
UPDATE OR IGNORE registry SET name = name || '-key'
WHERE kind = 'key' AND source = 'api' AND name IN ('main', 'link', 'config', 'restore');

-- See store/mail/conversations.py. Stored mail gets these as it is read again.
ALTER TABLE messages ADD COLUMN conversation TEXT;
ALTER TABLE messages ADD COLUMN correspondent TEXT;
ALTER TABLE messages ADD COLUMN role INTEGER NOT NULL DEFAULT 0;
CREATE INDEX messages_by_conversation ON messages (conversation, role, received_at) WHERE conversation IS NOT NULL;
CREATE INDEX messages_written_anew ON messages (correspondent, received_at) WHERE role = 3;
CREATE TABLE conversation_links (
    digest  INTEGER NOT NULL,
    message INTEGER NOT NULL,
    PRIMARY KEY (digest, message)
) STRICT, WITHOUT ROWID;
CREATE INDEX conversation_links_by_message ON conversation_links (message);

-- What a destination remembers is kept for a conversation. format_4.py moves the rows.
ALTER TABLE remembered RENAME TO remembered_3;
CREATE TABLE remembered (
    conversation TEXT NOT NULL,
    destination  INTEGER NOT NULL,
    target       TEXT NOT NULL,  -- the digest of the URL whose reply gave the value
    value        BLOB NOT NULL,  -- JSON
    PRIMARY KEY (conversation, destination)
) STRICT, WITHOUT ROWID;
ALTER TABLE deliveries ADD COLUMN conversation TEXT;  -- for a destination that keeps conversations in order
CREATE INDEX deliveries_by_conversation ON deliveries (conversation, destination, state, seq)
WHERE conversation IS NOT NULL;
UPDATE registry SET settings = json_set(settings, '$.remembers', json('true'))
WHERE kind = 'destination' AND json_valid(settings) AND settings ->> '$.table.remember' IS NOT NULL;

-- A delivery for `unanswered_for` is pending until this time. See delivery/reminders.py.
ALTER TABLE deliveries ADD COLUMN due_at REAL;
CREATE INDEX deliveries_pending ON deliveries (due_at) WHERE state = 'pending';

-- How far the requests for one event have come. See delivery/templates/sender.py.
ALTER TABLE deliveries ADD COLUMN progress BLOB;
