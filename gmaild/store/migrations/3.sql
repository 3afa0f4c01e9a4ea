-- From version 2 to 3. It touches neither messages nor events, so it takes seconds however many there are.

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
