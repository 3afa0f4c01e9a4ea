"""Keeps the store equal to Gmail. A notification wakes a mailbox in `fleet`, which then takes a `turn`."""
