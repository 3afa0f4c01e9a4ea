-- Version 1 of what gmaild keeps in PostgreSQL. Each block is run only if the relation that it names is missing.

-- relation: messages
CREATE TABLE {schema}.messages (
    mailbox          text COLLATE "C" NOT NULL,
    id               text COLLATE "C" NOT NULL,
    thread_id        text NOT NULL,
    received_at      timestamptz NOT NULL,
    subject          text NOT NULL,
    from_address     text,
    from_name        text,
    to_addresses     text[] NOT NULL,
    cc_addresses     text[] NOT NULL,
    participants     text[] NOT NULL,
    labels           text[] NOT NULL,
    label_names      text[] NOT NULL,
    fingerprint      text,
    message_id       text,
    is_verified      boolean NOT NULL,
    is_auto_reply    boolean NOT NULL,
    is_list_mail     boolean NOT NULL,
    attachment_count integer NOT NULL,
    text             text,
    reply_text       text,
    html             text,
    headers          jsonb,
    links            jsonb,
    search           tsvector,
    message          jsonb NOT NULL,
    sync_digest      text NOT NULL,
    PRIMARY KEY (mailbox, id)
);
CREATE INDEX messages_by_time ON {schema}.messages (received_at);
CREATE INDEX messages_by_thread ON {schema}.messages (mailbox, thread_id);
CREATE INDEX messages_by_fingerprint ON {schema}.messages (fingerprint);
CREATE INDEX messages_by_sender ON {schema}.messages (from_address);
CREATE INDEX messages_by_participant ON {schema}.messages USING gin (participants);
CREATE INDEX messages_by_words ON {schema}.messages USING gin (search) WHERE search IS NOT NULL;

-- relation: messages_by_conversation
ALTER TABLE {schema}.messages
    ADD COLUMN IF NOT EXISTS conversation_id text, ADD COLUMN IF NOT EXISTS correspondent_address text;
CREATE INDEX messages_by_conversation ON {schema}.messages (conversation_id);

-- relation: unanswered
CREATE VIEW {schema}.unanswered AS
SELECT mailbox, id, conversation_id, correspondent_address, received_at, subject FROM {schema}.messages asked
WHERE message @> '{"direction": "incoming", "automatic": false, "deleted_at": null}'
    AND correspondent_address IS NOT NULL AND NOT labels && '{SPAM,TRASH}' AND NOT EXISTS (
        SELECT FROM {schema}.messages answer
        WHERE answer.received_at >= asked.received_at
            AND (answer.conversation_id = asked.conversation_id OR (
                answer.correspondent_address = asked.correspondent_address
                AND answer.message -> 'in_reply_to' = 'null' AND answer.message -> 'references' = '[]'))
            AND answer.message @> '{"direction": "outgoing", "automatic": false}'
            AND answer.participants @> ARRAY[asked.correspondent_address]
    );

-- relation: participants
CREATE VIEW {schema}.participants AS
SELECT m.mailbox, m.id, role, lower(person ->> 'address') AS address, person ->> 'name' AS name
FROM {schema}.messages m,
    unnest(ARRAY['from', 'original_from', 'to', 'cc', 'bcc', 'reply_to']) role,
    jsonb_path_query(m.message -> role, '$[*] ? (exists (@.address))') person;

-- relation: attachments
CREATE VIEW {schema}.attachments AS
SELECT m.mailbox, m.id, file.*
FROM {schema}.messages m, jsonb_to_recordset(m.message -> 'attachments') AS file (
    index integer, filename text, content_type text, detected_type text, size bigint, sha256 text, inline boolean,
    text text, text_state text
);

-- relation: sync_version
CREATE TABLE {schema}.sync_version (version integer NOT NULL);
INSERT INTO {schema}.sync_version VALUES (1);

-- relation: sync_positions
CREATE TABLE {schema}.sync_positions (
    shard    integer PRIMARY KEY,
    seq      bigint NOT NULL,  -- in that shard's log of changes
    filenode bigint NOT NULL   -- of `messages`. It changes when the table is emptied, or made again
);

-- relation: sync_mailboxes
CREATE TABLE {schema}.sync_mailboxes (
    mailbox          text COLLATE "C" PRIMARY KEY,
    settings         text NOT NULL,  -- a digest of all that decides the mailbox's rows
    compared_through text,           -- the last id of a comparison that is under way
    compared_at      double precision NOT NULL
);

-- relation: sync_owners
CREATE TABLE {schema}.sync_owners (
    shard  integer PRIMARY KEY,
    stores text[] NOT NULL,  -- the ids of the store that writes this shard's rows
    target text NOT NULL     -- a digest of how its destination spells this table
);
