"""Walks through Gmail's listings, which find what history does not tell of."""
