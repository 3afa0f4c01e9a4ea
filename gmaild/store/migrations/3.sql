-- From version 2 to 3. It touches no message, and only the events that are still owed.

DROP TABLE suspects;

ALTER TABLE destination_states ADD COLUMN delivered_to TEXT;  -- the digest of the last target that took an event


-- One state, in place of two flags: see store/sync/lifecycle.py. The registry refines it at the first start.
ALTER TABLE mailboxes ADD COLUMN state TEXT NOT NULL DEFAULT 'syncing';
UPDATE mailboxes SET state = CASE WHEN purging THEN 'purging' WHEN stopped THEN 'stopped' ELSE 'syncing' END;
ALTER TABLE mailboxes DROP COLUMN stopped;
ALTER TABLE mailboxes DROP COLUMN purging;

-- Every kind of registration now keeps the keys that a user gave under `table`.
UPDATE registry SET settings = json_object(
    'table', json_remove(settings, '$.credentials_file'), 'credentials_file', settings ->> 'credentials_file'
) WHERE kind = 'mailbox';


-- Set while the event's mailbox is not among the destination's.
ALTER TABLE deliveries ADD COLUMN withheld_at REAL;
CREATE INDEX deliveries_withheld ON deliveries (withheld_at) WHERE withheld_at IS NOT NULL;


-- For once_per_mail: which copy of a mail stands for the others. See store/delivery/claims.py.
CREATE TABLE claims (
    fingerprint TEXT NOT NULL,
    destination INTEGER NOT NULL,
    mailbox     INTEGER NOT NULL,  -- 0 if the copy is not known
    message_id  TEXT NOT NULL,
    seq         INTEGER NOT NULL,  -- of the event that was delivered, or is owed
    announces   INTEGER NOT NULL,  -- 0 if that event only tells of a change
    orphaned_at REAL,              -- when the copy was erased
    PRIMARY KEY (fingerprint, destination)
) STRICT, WITHOUT ROWID;
CREATE INDEX claims_by_copy ON claims (mailbox, message_id);
CREATE INDEX claims_orphaned ON claims (orphaned_at) WHERE orphaned_at IS NOT NULL;

INSERT OR IGNORE INTO claims
SELECT s.fingerprint, s.destination, e.mailbox, e.message_id, e.seq, e.type != 'message.changed', NULL
FROM (SELECT destination, seq FROM deliveries UNION SELECT destination, seq FROM dead_letters) d
CROSS JOIN events e ON e.seq = d.seq
CROSS JOIN sent_once s
    ON s.destination = d.destination AND s.fingerprint = CAST(e.body AS TEXT) ->> '$.data.message.fingerprint';
-- The others learn their copy when stored mail is read again.
INSERT OR IGNORE INTO claims SELECT fingerprint, destination, 0, '', 0, 1, NULL FROM sent_once;
DROP TABLE sent_once;


-- The text of each distinct attachment, which goes with its last message. See store/mail/documents.py.
CREATE TABLE documents (
    id            INTEGER PRIMARY KEY,
    sha256        TEXT NOT NULL,
    detected_type TEXT NOT NULL,
    received_at   REAL NOT NULL,  -- the newest are read first
    state         TEXT,           -- NULL until it has been read
    text          BLOB,           -- zstd, as is the next
    indexed       BLOB,           -- what went into `document_search`, which needs the same again to delete it
    UNIQUE (sha256, detected_type)
) STRICT;
CREATE INDEX documents_unread ON documents (received_at) WHERE state IS NULL;
CREATE TABLE message_documents (
    key INTEGER NOT NULL, position INTEGER NOT NULL, document INTEGER NOT NULL, PRIMARY KEY (key, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX message_documents_by_document ON message_documents (document);
CREATE VIRTUAL TABLE document_search USING fts5(
    text, content = '', columnsize = 0, tokenize = "unicode61 remove_diacritics 0 categories 'L* N* Co M*'"
);
INSERT INTO document_search (document_search, rank) VALUES ('automerge', 8);


-- See store/delivery/remembered.py.
CREATE TABLE remembered (
    mailbox     INTEGER NOT NULL,
    thread_id   TEXT NOT NULL,
    destination INTEGER NOT NULL,
    target      TEXT NOT NULL,  -- the digest of the URL whose reply gave the value
    value       BLOB NOT NULL,  -- JSON
    PRIMARY KEY (mailbox, thread_id, destination)
) STRICT, WITHOUT ROWID;


-- Which messages have changed, for the copies in PostgreSQL. See store/mail/change_log.py.
CREATE TABLE change_log (
    seq        INTEGER PRIMARY KEY,
    mailbox    INTEGER NOT NULL,
    message_id TEXT  -- NULL for all of the mailbox's
) STRICT;


-- Mail that a never_store rule refused. The others aged out.
ALTER TABLE tombstones ADD COLUMN is_refused INTEGER NOT NULL DEFAULT 0;
CREATE INDEX tombstones_refused ON tombstones (mailbox) WHERE is_refused;

-- Mail that was erased on request. It is named by its mailbox's pseudonym, so that it outlasts a purge or a deletion.
CREATE TABLE erased (pseudonym TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (pseudonym, id)) STRICT, WITHOUT ROWID;

CREATE INDEX events_by_message ON events (message_id) WHERE message_id IS NOT NULL;
ALTER TABLE attempts ADD COLUMN message_id TEXT;


ALTER TABLE audit ADD COLUMN scope TEXT;    -- the mailboxes that a search or the feed covered: their keys, or '*'
ALTER TABLE audit ADD COLUMN changed TEXT;  -- the names of the settings that a change touched


-- The entries of the revocations file that this database has carried out. See store/admin/revocations.py.
CREATE TABLE revocations_applied (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;


-- What became of each event that a destination was to be sent. See store/delivery/outcomes.py.
CREATE TABLE outcomes (
    seq         INTEGER NOT NULL,
    destination INTEGER NOT NULL,
    state       TEXT NOT NULL,
    at          REAL NOT NULL,
    detail      TEXT,
    replayed    INTEGER,  -- the message's key, if it was sent as stored mail, whose event is not kept
    PRIMARY KEY (seq, destination)
) STRICT, WITHOUT ROWID;
CREATE INDEX outcomes_replayed ON outcomes (replayed) WHERE replayed IS NOT NULL;

-- The filters that each destination had. See store/delivery/filter_history.py.
CREATE TABLE filter_history (
    destination INTEGER NOT NULL,
    after_seq   INTEGER NOT NULL,
    filters     BLOB NOT NULL,  -- JSON, and null while the destination was not in the config
    PRIMARY KEY (destination, after_seq)
) STRICT, WITHOUT ROWID;


-- Mail above this key is not in `search` yet. See store/mail/search_index.py.
INSERT INTO meta (name, value) SELECT 'indexed_through', coalesce(max(key), 0) FROM bodies;
