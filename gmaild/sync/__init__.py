"""Keeps the store equal to Gmail. A notification wakes a mailbox in `supervisor`, which then takes a turn in
`mailbox`."""
