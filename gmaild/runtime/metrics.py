"""What gmaild counts. No label names a mailbox: /metrics needs no token, and must stay small with thousands."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, description: str, *labels: str) -> Counter:
    return Counter(name, description, labels, namespace="gmaild", registry=REGISTRY)


notifications = _counter("notifications", "Notifications received.", "outcome")
gmail_calls = _counter("gmail_calls", "Calls made to Gmail, named as in [quota.costs].", "call")
gmail_units = _counter("gmail_units", "Gmail quota units spent.")
errors = _counter("errors", "Errors, by what gmaild does about them.", "kind")
events = _counter("events", "Events committed.", "type")
unnotified_messages = _counter("unnotified_messages", "Mail that only polling found.")
swept_messages = _counter("swept_messages", "Mail that history never told of, and a sweep found.")
refused_tokens = _counter("refused_tokens", "Requests to the API with a wrong token, or none.")
reader_starts = _counter("reader_starts", "Times that the child reader was started.")
deliveries = _counter("deliveries", "Attempts to deliver an event.", "destination", "outcome")
delay = Histogram(
    "gmaild_delay_seconds",
    "From a notification to the commit of the mail it told of.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300),
    registry=REGISTRY,
)
