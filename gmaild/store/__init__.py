"""The SQLite file. All SQL lives here, as plain functions that `Database` runs on its threads."""
