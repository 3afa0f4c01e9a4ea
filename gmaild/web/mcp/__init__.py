"""The Model Context Protocol, for assistants. It keeps no state, and reads mail only through web/view.py."""
