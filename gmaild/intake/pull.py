"""Pulls notifications, in loops that outlive errors, hangs and bad messages."""

import asyncio
import logging

from gmaild import metrics
from gmaild.clock import backoff
from gmaild.google.errors import GoogleError, NotFound, Throttled, Transient
from gmaild.google.pubsub import Undecodable
from gmaild.intake import notification
from gmaild.sync.fleet import Fleet

PULLS_AT_ONCE = 2  # one waits while the other acknowledges, or hangs
BATCH = 500
LONGEST_RETRY = 30.0
SHORTEST_EMPTY_PULL = 0.5
FAILURES_BEFORE_ALARM = 8

log = logging.getLogger(__name__)


async def run(fleet: Fleet, subscription: str) -> None:
    async with asyncio.TaskGroup() as loops:
        for _ in range(PULLS_AT_ONCE):
            loops.create_task(_loop(fleet, subscription))


async def _loop(fleet: Fleet, subscription: str) -> None:
    pubsub, time = fleet.google.pubsub, asyncio.get_running_loop().time
    failures, limit, is_reported_well = 0, BATCH, False
    while True:
        began = time()
        try:
            pulled = await pubsub.pull(subscription, limit)
            for message in pulled:
                notification.accept(fleet, message.data)
            if pulled:
                await pubsub.acknowledge(subscription, [message.ack_id for message in pulled])
        except Undecodable as error:
            fleet.activity.poisoned(str(error))
            limit = 1  # so that the good messages of that batch come again without the bad one
            await asyncio.sleep(SHORTEST_EMPTY_PULL)
            continue
        except GoogleError as error:
            failures += 1
            await _report(fleet, subscription, error, failures)
            await asyncio.sleep(backoff(failures, 0.25, LONGEST_RETRY))
            continue
        failures, limit = 0, min(2 * limit, BATCH)
        if fleet.subscription_problem or not is_reported_well:
            await fleet.report_subscription(None)
            is_reported_well = True
        if not pulled:
            await asyncio.sleep(began + SHORTEST_EMPTY_PULL - time())


async def _report(fleet: Fleet, subscription: str, error: GoogleError, failures: int) -> None:
    metrics.errors.labels("pull").inc()
    if isinstance(error, NotFound):
        await fleet.report_subscription(f"The subscription {subscription} does not exist: run `gmaild setup`.")
    elif not isinstance(error, Transient | Throttled) or failures >= FAILURES_BEFORE_ALARM:
        await fleet.report_subscription(f"{error} (pulling {subscription}). Run `gmaild doctor`.")
    else:
        log.info("a pull failed, and will be tried again: %s", error)
