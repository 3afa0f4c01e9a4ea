"""The ports that gmaild listens on, and how its own calls leave the machine."""
