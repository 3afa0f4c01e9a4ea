"""Webhooks that shape their own request, and remember a ticket for each thread."""
