"""/metrics: the counters, and gauges that are read at the moment of the scrape."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web
from msgspec.structs import asdict
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from gmaild.runtime import metrics
from gmaild.store.failures import Unavailable
from gmaild.store.sync import fetches
from gmaild.sync import status
from gmaild.web import destinations
from gmaild.web.destinations import DestinationStatus
from gmaild.web.routing import Call, Endpoints
from gmaild.web.services import Services

routes = Endpoints()


@routes.add("GET", "/metrics", "nothing", media_type="text/plain")
async def get_metrics(call: Call) -> web.Response:
    """Prometheus metrics."""
    services, failures = call.services, {}
    with suppress(Unavailable):
        failures = await services.readers.read(fetches.failures, listed=0)
    owed = await destinations.counts(services)
    gauges = _Gauges(
        services,
        failures,
        [destinations.describe(one, owed, services.clock) for one in services.dispatcher.destinations.values()],
    )
    body = generate_latest(metrics.REGISTRY) + generate_latest(gauges)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


@dataclass
class _Gauges:
    services: Services
    failures: dict[int, fetches.Failures]
    destinations: list[DestinationStatus]

    def collect(self) -> Iterator[Metric]:
        supervisor, db, now, quota = (
            self.services.supervisor,
            self.services.db,
            self.services.clock.now(),
            self.services.google.quota,
        )
        active = [mailbox for mailbox in supervisor.mailboxes.values() if mailbox.is_active]
        keys = {mailbox.context.owner.key for mailbox in active}
        watches = [mailbox.watcher.watch for mailbox in active if "access_lost" not in mailbox.health.problems]
        retrying = [
            self.services.clock.to_wall(mailbox.watcher.backoff.until)
            for mailbox in active
            if mailbox.watcher.backoff.problem
        ]
        yield _by("mailboxes", "Mailboxes in each state.", "state", asdict(status.count(supervisor.mailboxes.values())))
        yield _gauge(
            "mailboxes_behind",
            "Mailboxes whose mail waits long for quota.",
            sum("behind" in one.health.problems for one in active),
        )
        yield _gauge("queue_depth", "Mailboxes waiting for a turn, or in one.", supervisor.turns.depth)
        yield _gauge(
            "fetches_pending",
            "Messages still to fetch.",
            sum(count for (key, _), count in db.owed.items() if key in keys),
        )
        failing = sum(found.total for key, found in self.failures.items() if key in keys)
        yield _gauge("fetches_failing", "Of those, the ones that failed.", failing)
        yield _gauge("storage_full", "1 while the database cannot be written.", bool(db.problem))
        yield _gauge("watches_failing", "Watches whose last renewal failed.", len(retrying))
        yield _gauge("watch_retry_timestamp_seconds", "The next retry of one.", min(retrying, default=None))
        soonest = min((watch.expires_at for watch in watches if watch), default=None)
        yield _gauge("watch_expiry_timestamp_seconds", "When the first watch would lapse.", soonest)
        oldest = min(filter(None, (mailbox.history.synced_at for mailbox in active)), default=None)
        yield _gauge("oldest_sync_timestamp_seconds", "The last sync of the mailbox that has waited longest.", oldest)
        windows = {"minute": quota.minute, "day": quota.day}
        used = {name: window.used(self.services.clock.monotonic()) / window.limit for name, window in windows.items()}
        yield _by("quota_used_ratio", "The project's quota in use.", "window", used)
        named = {one.name: one for one in self.destinations}
        yield _by("delivery_backlog", "Events owed.", "destination", {n: s.backlog for n, s in named.items()})
        yield _by("withheld_events", "Events held back.", "destination", {n: s.withheld for n, s in named.items()})
        yield _by("dead_letters", "Events given up on.", "destination", {n: s.dead_letters for n, s in named.items()})
        ages = {n: now - s.oldest_owed_at.timestamp() if s.oldest_owed_at else 0 for n, s in named.items()}
        yield _by("delivery_lag_seconds", "Age of the oldest event owed.", "destination", ages)


def _gauge(name: str, description: str, value: float | None) -> Metric:
    return GaugeMetricFamily(f"gmaild_{name}", description, value)


def _by(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"gmaild_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
