"""What sync must remember: cursors, owed fetches, listings and spent quota."""
