"""Keeps a table in PostgreSQL equal to the stored mail. `mirror` is the entry point."""
