"""Erasing mail on request, and keeping erasures and revocations in force after a restore."""
