"""Runs the parsers of untrusted content in workers, so that a parser that is wrong or taken over harms nothing.

`scheduler` is the entry point. This file imports nothing, since each worker loads it too.
"""
