"""Confirms gmaild against a real Google account: `make live`. docs/live-test.md describes it."""
