"""What the set-up and upkeep commands do. `cli` only reads their arguments and prints their results."""
