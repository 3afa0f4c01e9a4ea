"""A morning's mail, in which exactly the mails whose text begins with "waits" wait for an answer."""

from tests.support import BOUNCE, answer, form, letter

SENT = ["SENT"]
WAITING = [
    "waits",
    "waits-again",
    "waits-away",
    "waits-form",
    "waits-group",
    "waits-note",
    "waits-other",
    "waits-vendor",
]


def add_team(world):
    world.config["sync"]["labels"] = ["INBOX", "SENT"]
    return world.add(), world.add("sam@acme.com"), world.add("help@rival.example")


async def deliver_a_morning(world, support, colleague, rival):
    group = {"X_Original_From": "lee@example.net", "X_Google_Group_Id": "1", "List_ID": "<help.acme.com>"}
    for key in ("done", "by-sam", "in-cc", "first", "waits", "waits-away", "waits-note", "waits-other", "waits-vendor"):
        support.deliver(letter(key))
    for raw in (
        BOUNCE,
        letter("news", List_Id="<news.shop.example>"),
        letter("alert", Auto_Submitted="auto-generated"),
        letter("code", sender="no-reply@bank.example"),
        letter("colleague", sender="sam@acme.com"),
        letter("waits-group", sender="help@acme.com", **group),
        form("waits-form", "ann@example.org"),
        letter("anew", sender="kim@example.net"),
        form("form-done", "pat@example.org"),
    ):
        support.deliver(raw)
    binned = support.deliver(letter("binned"))
    await world.advance(5)
    support.relabel(binned, add=["TRASH"], remove=["INBOX"])
    for raw in (
        answer("r1", "done"),
        answer("r2", "form-done"),
        answer("fresh", To="kim@example.net"),
        answer("r3", "first"),
        answer("r4", "in-cc", To="boss@example.org", Cc="Pat@example.org"),
        answer("r5", "waits-away", Auto_Submitted="auto-replied"),
        answer("r6", "waits-note", To="sam@acme.com"),
        answer("r7", "waits-vendor", To="parts@vendor.example"),
    ):
        support.deliver(raw, SENT)
    colleague.deliver(answer("r8", "by-sam", sender=colleague.address), SENT)
    rival.deliver(answer("r9", "waits-other", sender=rival.address), SENT)
    await world.advance(5)
    support.deliver(letter("waits-again", "first", "r3"))
    await world.advance(5)
