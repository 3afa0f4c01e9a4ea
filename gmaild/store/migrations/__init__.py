"""N.sql takes a database to format N. A released one never changes."""
