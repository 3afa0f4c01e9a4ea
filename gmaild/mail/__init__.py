"""Mail and the search syntax, free of I/O."""
