"""The API listener: JSON routes, the event feed, metrics and the dashboard."""
