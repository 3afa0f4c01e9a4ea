"""Runs the parsers of untrusted content, so that its cost is bounded even if a parser is wrong.

`scheduler` is the entry point. This file imports nothing, since the child process loads it too.
"""
