"""Events on their way out. `dispatcher` does ordering and retries once, for every kind of sender."""
