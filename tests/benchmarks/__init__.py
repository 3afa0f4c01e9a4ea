"""`make bench`: gmaild beside the alternatives. docs/performance.md has the method and the figures."""
