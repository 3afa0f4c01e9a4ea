"""/metrics: the counters, and gauges that are read at the moment of the scrape."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from aiohttp import web
from msgspec.structs import asdict
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from gmaild import metrics
from gmaild.store import fetches
from gmaild.store.fetches import Backlog
from gmaild.sync.fleet import Fleet
from gmaild.web import destinations, health
from gmaild.web.destinations import DestinationStatus
from gmaild.web.routing import Call, Routes

routes = Routes()


@routes.add("GET", "/metrics", "nothing", "text/plain")
async def get_metrics(call: Call) -> web.Response:
    """Prometheus metrics."""
    backlogs = await call.services.readers.read(fetches.backlogs)
    gauges = _Gauges(call.services.fleet, backlogs, await destinations.statuses(call.services))
    body = generate_latest(metrics.REGISTRY) + generate_latest(gauges)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


@dataclass
class _Gauges:
    fleet: Fleet
    backlogs: dict[int, Backlog]
    destinations: list[DestinationStatus]

    def collect(self) -> Iterator[Metric]:
        fleet, now, quota = self.fleet, self.fleet.clock.now(), self.fleet.google.quota
        active = [box for box in fleet.mailboxes.values() if box.is_active]
        backlogs = [self.backlogs.get(box.row.key, Backlog()) for box in active]
        watched = [box for box in active if box.row.watch and "access" not in box.row.troubles]
        retrying = [box.watch_retries.next_at for box in active if box.watch_retries.error]
        yield _by(
            "mailboxes", "Mailboxes in each state.", "state", asdict(health.count(list(fleet.mailboxes.values())))
        )
        yield _gauge("queue_depth", "Mailboxes waiting for a turn, or in one.", fleet.turns.depth)
        yield _gauge("fetches_pending", "Messages still to fetch.", sum(backlog.pending for backlog in backlogs))
        yield _gauge("fetches_failing", "Of those, the ones that failed.", sum(backlog.failing for backlog in backlogs))
        yield _gauge("storage_full", "1 while the database cannot be written.", bool(fleet.db.problem))
        yield _gauge("watches_failing", "Watches whose last renewal failed.", len(retrying))
        yield _gauge("watch_retry_timestamp_seconds", "The next retry of one.", min(retrying, default=None))
        soonest = min((box.row.watch.expires_at for box in watched if box.row.watch), default=None)
        yield _gauge("watch_expiry_timestamp_seconds", "When the first watch would lapse.", soonest)
        oldest = min((box.row.synced_at for box in active if box.row.synced_at), default=None)
        yield _gauge("oldest_sync_timestamp_seconds", "The last sync of the mailbox that has waited longest.", oldest)
        used = {"minute": quota.minute.used(now) / quota.minute.limit, "day": quota.day.used(now) / quota.day.limit}
        yield _by("quota_used_ratio", "The project's quota in use.", "window", used)
        named = {status.name: status for status in self.destinations}
        yield _by("delivery_backlog", "Events owed.", "destination", {n: s.backlog for n, s in named.items()})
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
