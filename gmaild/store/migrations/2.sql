-- From version 1 to 2. It touches neither messages nor events, so it takes seconds however many there are.

-- What exists. Only registry/ writes here. A secret from the config file is never stored.
CREATE TABLE registry (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    kind       TEXT NOT NULL,  -- mailbox, destination or key
    name       TEXT NOT NULL,
    source     TEXT NOT NULL,  -- config, directory or api
    settings   TEXT NOT NULL,  -- JSON
    digest     TEXT,           -- of a key's token, or of where a destination sends to
    sealed     BLOB,           -- its secrets, as encrypted JSON
    removed_at REAL
) STRICT;

INSERT INTO registry (kind, name, source, settings)
SELECT 'mailbox', address, 'config', json_object('credentials_file', watch ->> 'credentials_file') FROM mailboxes;
INSERT INTO registry (kind, name, source, settings)
SELECT 'destination', destination, 'config', '{}'
FROM (SELECT DISTINCT destination FROM deliveries UNION SELECT destination FROM dead_letters);

ALTER TABLE mailboxes RENAME COLUMN troubles TO problems;
ALTER TABLE mailboxes ADD COLUMN purging INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mailboxes ADD COLUMN swept_at REAL;
ALTER TABLE mailboxes ADD COLUMN swept_messages INTEGER NOT NULL DEFAULT 0;
UPDATE mailboxes SET swept_at = synced_at, watch = json_remove(watch, '$.credentials_file'), problems = (
    SELECT json_group_object(code, json_object('code', code, 'worded', value)) FROM (
        SELECT value, CASE key WHEN 'access' THEN 'access_lost' WHEN 'watch' THEN 'watch_refused'
            WHEN 'subscription' THEN 'subscription_broken' WHEN 'quota' THEN 'quota_spent' ELSE key END AS code
        FROM json_each(problems)
    )
);

ALTER TABLE deliveries RENAME TO deliveries_1;
DROP INDEX deliveries_by_seq;
CREATE TABLE deliveries (
    destination INTEGER NOT NULL,
    lane        INTEGER NOT NULL,  -- a mailbox's key, or see transaction.py
    seq         INTEGER NOT NULL,
    message     INTEGER,           -- whose content must be held until this is sent
    PRIMARY KEY (destination, lane, seq)
) STRICT, WITHOUT ROWID;
INSERT INTO deliveries
SELECT r.id, d.mailbox, d.seq, NULL FROM registry r CROSS JOIN deliveries_1 d ON d.destination = r.name
WHERE r.kind = 'destination';
DROP TABLE deliveries_1;
CREATE INDEX deliveries_by_seq ON deliveries (seq);
CREATE INDEX deliveries_by_message ON deliveries (message) WHERE message IS NOT NULL;

ALTER TABLE dead_letters RENAME TO dead_letters_1;
CREATE TABLE dead_letters (
    destination INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    lane        INTEGER NOT NULL,
    message     INTEGER,
    failed_at   REAL NOT NULL,
    problem     TEXT NOT NULL,  -- JSON
    PRIMARY KEY (destination, seq)
) STRICT, WITHOUT ROWID;
INSERT INTO dead_letters
SELECT r.id, d.seq, d.mailbox, NULL, d.failed_at, json_object('code', 'receiver_refused', 'worded', d.error)
FROM registry r CROSS JOIN dead_letters_1 d ON d.destination = r.name WHERE r.kind = 'destination';
DROP TABLE dead_letters_1;
CREATE INDEX dead_letters_by_seq ON dead_letters (seq);
CREATE INDEX dead_letters_by_message ON dead_letters (message) WHERE message IS NOT NULL;

CREATE TABLE attempts (
    destination INTEGER NOT NULL,
    failed      INTEGER NOT NULL,  -- numbered apart, so that successes do not push failures out
    number      INTEGER NOT NULL,
    at          REAL NOT NULL,
    mailbox     INTEGER NOT NULL,
    attempt     BLOB NOT NULL,     -- JSON
    PRIMARY KEY (destination, failed, number)
) STRICT, WITHOUT ROWID;

-- For once_per_mail.
CREATE TABLE sent_once (
    destination INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (destination, fingerprint)
) STRICT, WITHOUT ROWID;

-- What outlives a restart of a destination's own state: see destinations.py.
CREATE TABLE destination_states (destination INTEGER PRIMARY KEY, alarm TEXT, replay TEXT) STRICT;

-- Rows of `messages` that sync regards as gone. Those that are not kept wait only for a destination.
CREATE TABLE deleted (key INTEGER PRIMARY KEY, at REAL NOT NULL, is_kept INTEGER NOT NULL) STRICT;
CREATE INDEX deleted_in_order ON deleted (is_kept, at);

-- A large MIME part is stored once, and cut out of each `bodies.raw` that has it.
CREATE TABLE parts (id INTEGER PRIMARY KEY, sha256 BLOB NOT NULL UNIQUE, content BLOB NOT NULL) STRICT;
CREATE TABLE body_parts (
    key      INTEGER NOT NULL,
    position INTEGER NOT NULL,  -- in what is left of the message
    part     INTEGER NOT NULL,
    width    INTEGER NOT NULL,  -- of its lines of base64, or 0 if it goes in as it is
    newline  BLOB NOT NULL,
    PRIMARY KEY (key, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX body_parts_by_part ON body_parts (part);

-- Mail that was being read when the process died, and at how many exits in a row.
CREATE TABLE suspects (
    mailbox INTEGER NOT NULL, id TEXT NOT NULL, exits INTEGER NOT NULL, PRIMARY KEY (mailbox, id)
) STRICT, WITHOUT ROWID;

-- Bytes that Gmail sent, by the hour; and the units a minute that it was found to allow.
CREATE TABLE downloaded (
    address TEXT NOT NULL, at INTEGER NOT NULL, bytes INTEGER NOT NULL, PRIMARY KEY (address, at)
) STRICT, WITHOUT ROWID;
CREATE TABLE discovered (address TEXT PRIMARY KEY, at REAL NOT NULL, units INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE own_domains (domain TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE connect_links (
    digest     TEXT PRIMARY KEY,  -- of the secret in the link
    address    TEXT,
    tags       TEXT NOT NULL,     -- JSON
    return_url TEXT,
    expires_at REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    id      INTEGER PRIMARY KEY,
    at      REAL NOT NULL,
    key     TEXT NOT NULL,
    action  TEXT NOT NULL,
    address TEXT,  -- of the mailbox that `target` names
    target  TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_address ON audit (address) WHERE address IS NOT NULL;

INSERT INTO meta SELECT 'unmarked_mail', 1 WHERE EXISTS (SELECT 1 FROM bodies);
