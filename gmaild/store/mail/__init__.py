"""Stored messages: their rows, their bytes, the search index, and erasing them."""
