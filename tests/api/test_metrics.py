"""/metrics, /readyz and /v1/stats."""

import re
import shutil
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from gmaild.runtime.clock import DAY
from tests.support import ROOT, mail, require


async def scrape(world):
    text = (await world.get("/metrics", token=None)).decode()
    return {
        " ".join([sample.name.removeprefix("gmaild_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def test_metrics_and_stats_count_what_happened(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 500
    await world.start()
    before, units = await scrape(world), world.gmail.counts["units"]
    box.deliver(mail())
    await world.advance(30)
    box.drops_notifications = True
    box.deliver(mail())
    await world.advance(310)
    after = await scrape(world)
    grown = {name: value - before.get(name, 0) for name, value in after.items()}
    assert grown["gmail_units_total"] == world.gmail.counts["units"] - units
    assert (grown["gmail_calls_total get_raw"], grown["events_total message.added"]) == (2, 2)
    assert (grown["delay_seconds_count"], grown["unnotified_messages_total"]) == (1, 1)
    assert (after["delivery_backlog helpdesk"], after["mailboxes live"], after["queue_depth"]) == (2, 1, 0)
    assert 6.9 * DAY < after["watch_expiry_timestamp_seconds"] - world.clock.now() < 7 * DAY
    stats = await world.get("/v1/stats")
    assert sum(minute["messages"] for minute in stats["minutes"]) == 2
    assert stats["quota"]["project_day"]["used"] == world.gmail.counts["units"]


async def test_ready_means_that_some_mailbox_syncs(world):
    box = world.add()
    box.is_revoked = True
    await world.start()
    await world.get("/healthz", token=None)
    assert "no mailbox is syncing" in (await world.get("/readyz", token=None, expect=503))["detail"]
    box.is_revoked = False
    await world.advance(60)
    assert await world.get("/readyz", token=None) == {"status": "ok"}


async def test_promtool_accepts_the_metrics_and_the_alert_rules_name_only_metrics_that_exist(world):
    world.add(), world.add_receiver()
    await world.start()
    text, rules = await world.get("/metrics"), ROOT / "systemd/alerts.yml"
    assert set(re.findall(r"gmaild_\w+", rules.read_text())) <= set(re.findall(r"(?m)^gmaild_\w+", text.decode()))
    promtool = require(shutil.which("promtool"), "promtool")
    subprocess.run([promtool, "check", "metrics"], input=text, check=True)
    subprocess.run([promtool, "check", "rules", rules], check=True)
