"""The text inside attachments. `extract` is the entry point, and all of this runs in a worker."""
