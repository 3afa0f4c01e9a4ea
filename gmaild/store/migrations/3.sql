-- From version 2 to 3. It touches neither messages nor events, so it takes seconds however many there are.

DROP TABLE suspects;

ALTER TABLE destination_states ADD COLUMN delivered_to TEXT;  -- the digest of the last target that took an event
