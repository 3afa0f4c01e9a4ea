"""Background work on the store: retention, scrubbing, and parsing old mail again."""
