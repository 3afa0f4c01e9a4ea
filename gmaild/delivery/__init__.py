"""Events on their way out. `outbox` does order, pace and retries once, for every kind of sender."""
