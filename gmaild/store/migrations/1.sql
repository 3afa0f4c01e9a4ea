-- Version 1. Times are seconds since 1970. History ids are text, since they can exceed SQLite's integers.
-- There are no foreign keys or triggers: they make FTS5 flush on every statement, which undoes group commit.

CREATE TABLE meta (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE mailboxes (
    key           INTEGER PRIMARY KEY AUTOINCREMENT,
    address       TEXT NOT NULL UNIQUE,
    cursor        TEXT,                        -- every record up to here is applied, or owed in `fetches`
    enrolled_at   REAL NOT NULL DEFAULT 0,
    synced_at     REAL,
    last_mail_at  REAL,
    stopped       INTEGER NOT NULL DEFAULT 0,  -- by `gmaild stop`
    banned_until  REAL NOT NULL DEFAULT 0,
    renamed_to    TEXT,
    watch         TEXT,                        -- JSON, as are the four below: see mailboxes.py
    troubles      TEXT NOT NULL DEFAULT '{}',
    coverage      TEXT NOT NULL DEFAULT '{}',
    backfill      TEXT,
    resync        TEXT
) STRICT;

CREATE TABLE labels (
    mailbox     INTEGER NOT NULL,
    id          TEXT NOT NULL,
    name        TEXT NOT NULL,
    search_name TEXT NOT NULL,
    PRIMARY KEY (mailbox, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE messages (
    key         INTEGER PRIMARY KEY,
    mailbox     INTEGER NOT NULL,
    id          TEXT NOT NULL,
    thread_id   TEXT NOT NULL,
    labels      TEXT NOT NULL,     -- sorted ids, each with a space on both sides
    version     TEXT NOT NULL,     -- the last history id that this row reflects
    announced   INTEGER NOT NULL,
    content     TEXT NOT NULL,
    received_at REAL NOT NULL,
    size        INTEGER NOT NULL,
    attachments INTEGER NOT NULL,
    summary     BLOB NOT NULL      -- JSON
) STRICT;
CREATE UNIQUE INDEX messages_by_id ON messages (mailbox, id);
CREATE INDEX messages_by_mailbox ON messages (mailbox, received_at);
CREATE INDEX messages_by_thread ON messages (mailbox, thread_id);
CREATE INDEX messages_by_time ON messages (received_at);

-- Apart from `messages`, so that lists do not read them. Both blobs are zstd.
CREATE TABLE bodies (
    key     INTEGER PRIMARY KEY,
    indexed BLOB NOT NULL,  -- a JSON list of what went into `search`, which needs the same again to delete it
    raw     BLOB NOT NULL   -- the message, or only its headers
) STRICT;

CREATE VIRTUAL TABLE search USING fts5(
    "from", "to", cc, deliveredto, subject, filename, body,
    content = '', columnsize = 0, tokenize = "unicode61 remove_diacritics 0 categories 'L* N* Co M*'"
);
INSERT INTO search (search, rank) VALUES ('automerge', 8);  -- each commit makes a segment: rewrite them less often

-- Mail that retention erased, so that it is never fetched or announced again.
CREATE TABLE tombstones (mailbox INTEGER NOT NULL, id TEXT NOT NULL, PRIMARY KEY (mailbox, id)) STRICT, WITHOUT ROWID;

CREATE TABLE fetches (
    mailbox       INTEGER NOT NULL,
    id            TEXT NOT NULL,
    thread_id     TEXT NOT NULL,
    causes        INTEGER NOT NULL,  -- flags: see fetches.py
    priority      INTEGER NOT NULL,
    position      INTEGER NOT NULL,
    due_at        REAL NOT NULL DEFAULT 0,
    attempts      INTEGER NOT NULL DEFAULT 0,
    missing_since REAL,
    error         TEXT,
    PRIMARY KEY (mailbox, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX fetches_in_order ON fetches (mailbox, priority, position);
CREATE INDEX fetches_put_off ON fetches (mailbox, due_at) WHERE due_at > 0;

-- The ids that a resync's current listing has shown so far.
CREATE TABLE listed (mailbox INTEGER NOT NULL, id TEXT NOT NULL, PRIMARY KEY (mailbox, id)) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    seq        INTEGER PRIMARY KEY,
    mailbox    INTEGER NOT NULL,
    type       TEXT NOT NULL,
    message_id TEXT,
    body       BLOB NOT NULL  -- JSON, as it is served and delivered
) STRICT;
CREATE INDEX events_by_mailbox ON events (mailbox);

CREATE TABLE deliveries (
    destination TEXT NOT NULL,
    mailbox     INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    PRIMARY KEY (destination, mailbox, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_by_seq ON deliveries (seq);

CREATE TABLE dead_letters (
    seq         INTEGER NOT NULL,
    destination TEXT NOT NULL,
    mailbox     INTEGER NOT NULL,
    failed_at   REAL NOT NULL,
    error       TEXT NOT NULL,
    PRIMARY KEY (seq, destination)
) STRICT, WITHOUT ROWID;

-- Quota spent: by the second for each mailbox, and in longer slots for the whole day under the address ''.
CREATE TABLE spent (
    at      INTEGER NOT NULL,
    address TEXT NOT NULL,
    units   INTEGER NOT NULL,
    PRIMARY KEY (at, address)
) STRICT, WITHOUT ROWID;

-- The last good listing of each [[directory]].
CREATE TABLE members (
    source    TEXT NOT NULL,
    user_id   TEXT NOT NULL,
    address   TEXT NOT NULL,  -- what gmaild calls the mailbox
    listed_as TEXT NOT NULL,  -- differs once the user is renamed
    PRIMARY KEY (source, user_id)
) STRICT, WITHOUT ROWID;
