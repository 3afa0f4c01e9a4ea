"""Events on their way out. `destination` does order, pace and retries once, for every kind of sender."""
