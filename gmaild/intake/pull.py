"""Pulls notifications, in loops that outlive errors, hangs and bad messages."""

import asyncio
import logging

from gmaild.google.errors import GoogleError, NotFound, Throttled, Transient
from gmaild.google.pubsub import PubSub, Undecodable
from gmaild.intake import notification
from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.runtime.clock import backoff
from gmaild.sync.supervisor import Supervisor

PULLS_AT_ONCE = 2  # one waits while the other starts again, or hangs
BATCH = 500
ACKNOWLEDGE_EVERY = 0.5  # a notification that comes again costs nothing, so there is no hurry
MAX_UNACKNOWLEDGED = 10 * BATCH
LONGEST_RETRY = 30.0
SHORTEST_EMPTY_PULL = 0.5
# Past 100 notifications a second, these let them gather, so that their mail shares its pulls, commits and batches.
PAUSE_PER_NOTIFICATION = PULLS_AT_ONCE / 100
LONGEST_PAUSE = 0.1
FAILURES_BEFORE_ALARM = 8

log = logging.getLogger(__name__)


async def run(supervisor: Supervisor, pubsub: PubSub, subscription: str) -> None:
    ack_ids = asyncio.Queue[str](MAX_UNACKNOWLEDGED)
    async with asyncio.TaskGroup() as loops:
        loops.create_task(_acknowledge(pubsub, subscription, ack_ids))
        for _ in range(PULLS_AT_ONCE):
            loops.create_task(_pull(supervisor, pubsub, subscription, ack_ids))


async def _pull(supervisor: Supervisor, pubsub: PubSub, subscription: str, ack_ids: asyncio.Queue[str]) -> None:
    time = asyncio.get_running_loop().time
    failures, limit, is_reported_well = 0, BATCH, False
    while True:
        began = time()
        try:
            pulled = await pubsub.pull(subscription, limit)
        except Undecodable as error:
            supervisor.activity.poisoned(str(error))
            limit = 1  # so that the good messages of that batch come again without the bad one
            await asyncio.sleep(SHORTEST_EMPTY_PULL)
            continue
        except GoogleError as error:
            failures += 1
            await _report(supervisor, subscription, error, failures)
            await asyncio.sleep(backoff(failures, 0.25, LONGEST_RETRY))
            continue
        for message in pulled:
            notification.accept(supervisor, message.data)
            await ack_ids.put(message.ack_id)
        failures, limit = 0, min(2 * limit, BATCH)
        if supervisor.subscription_problem or not is_reported_well:
            await supervisor.report_subscription(None)
            is_reported_well = True
        if len(pulled) < BATCH:
            pause = min(len(pulled) * PAUSE_PER_NOTIFICATION, LONGEST_PAUSE) if pulled else SHORTEST_EMPTY_PULL
            await asyncio.sleep(began + pause - time())


async def _acknowledge(pubsub: PubSub, subscription: str, ack_ids: asyncio.Queue[str]) -> None:
    while True:
        batch = [await ack_ids.get()]
        batch += [ack_ids.get_nowait() for _ in range(min(ack_ids.qsize(), BATCH - 1))]
        try:
            await pubsub.acknowledge(subscription, batch)
        except GoogleError as error:
            metrics.errors.labels("pull").inc()
            log.info("notifications could not be acknowledged, and will come again: %s", error)
        if len(batch) < BATCH:
            await asyncio.sleep(ACKNOWLEDGE_EVERY)


async def _report(supervisor: Supervisor, subscription: str, error: GoogleError, failures: int) -> None:
    metrics.errors.labels("pull").inc()
    if isinstance(error, NotFound):
        await supervisor.report_subscription(Problem.of("no_subscription", name=subscription))
    elif not isinstance(error, Transient | Throttled) or failures >= FAILURES_BEFORE_ALARM:
        await supervisor.report_subscription(Problem.of("pull_failed", error.problem, name=subscription))
    else:
        log.info("a pull failed, and will be tried again: %s", error)
