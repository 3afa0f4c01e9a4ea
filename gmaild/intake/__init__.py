"""A notification in, a mailbox woken. Nothing here waits for Gmail or the disk, so acknowledging is instant."""
