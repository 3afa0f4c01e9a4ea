"""The public pages on which a person connects their own mailbox."""
