"""A conversation is what its people take for one, whatever Gmail's threads say."""

import itertools
from collections import defaultdict

import pytest

from tests.support import form, letter


async def conversations(world, **query):
    found = defaultdict(list)
    for message in (await world.get("/v1/search", limit=100, **query))["messages"]:
        found[message["conversation_id"]].append(message["snippet"])
    return sorted("".join(sorted(keys)) for keys in found.values())


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
async def test_replies_join_across_threads_and_mailboxes_in_any_order(world, order):
    boxes = [world.add(), world.add("billing@acme.com"), world.add("sales@acme.com")]
    letters = [letter("a"), letter("b", "a", subject="[#12] Urgent"), letter("c", "a", "b", subject="Lid")]
    await world.start()
    for number in order:
        boxes[number].deliver(letters[number]), boxes[0].deliver(letter("x", Message_ID=f"<x{number}@x>"))
        await world.advance(5)
    assert await conversations(world) == ["abc", "x", "x", "x"]


async def test_a_thread_is_split_by_correspondent_even_under_one_message_id(world):
    box = world.add()
    await world.start()
    same = {"Message_ID": "<form@site>"}
    thread = box.deliver(form("a", "ann@example.org", **same))
    for key, visitor in (("b", "bo@example.net"), ("c", "Ann@example.org"), ("d", "bo@example.net")):
        box.deliver(form(key, visitor, **(same if key == "b" else {})), thread_id=thread)
    await world.advance(5)
    assert await conversations(world) == ["ac", "bd"]


async def test_a_key_finds_only_its_part_of_a_conversation(world):
    box, other = world.add(), world.add("billing@acme.com")
    await world.start()
    first = box.deliver(letter("a"))
    box.deliver(letter("x")), other.deliver(letter("a")), other.deliver(letter("b", "a"))
    await world.advance(5)
    query = f"conversation:{(await world.message(box, first))['conversation_id']}"
    token = (await world.make("keys", name="bot", mailboxes=[box.address]))["token"]
    assert (await conversations(world, q=query), await conversations(world, q=query, token=token)) == (["aab"], ["a"])
