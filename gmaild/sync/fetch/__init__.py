"""Downloads, parses and stores the messages that a mailbox owes. `fetcher` is the entry point."""
