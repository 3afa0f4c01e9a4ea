"""`gmaild demo`: the real daemon against the simulator, with things for a visitor to break."""
