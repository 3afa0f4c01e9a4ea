"""`is:unanswered` finds exactly those who wait."""

from tests.support.waiting import WAITING, add_team, deliver_a_morning


async def found(world, **more):
    return sorted(one["snippet"] for one in (await world.get("/v1/search", q="is:unanswered", **more))["messages"])


async def test_a_search_and_the_feed_name_those_who_wait_and_a_key_learns_nothing_of_hidden_answers(world):
    team = add_team(world)
    await world.start()
    await deliver_a_morning(world, *team)
    assert await found(world) == WAITING
    events = (await world.get("/v1/events", q="is:unanswered"))["events"]
    assert sorted(event["data"]["message"]["snippet"] for event in events) == WAITING
    one_mailbox = await world.make("keys", name="a", mailboxes=[team[0].address])
    assert await found(world, token=one_mailbox["token"]) == ["by-sam", *WAITING]
    narrow = await world.make("keys", name="b", mailboxes=["*"], query="-r1")
    assert await found(world, token=narrow["token"]) == ["done", *WAITING]
