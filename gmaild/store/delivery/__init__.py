"""The event log, and what each destination is owed from it."""
