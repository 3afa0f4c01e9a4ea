"""Adding a kind of destination."""

from typing import Annotated, ClassVar

from gmaild.admin import check
from gmaild.config import schema
from gmaild.config.secret_keys import SECRET
from gmaild.delivery.kinds import KINDS
from gmaild.delivery.sender import DestinationKind, Outcome, Sender
from tests.support import mail


async def test_a_new_kind_needs_only_its_table_and_its_secret_is_never_stored_or_shown(world, monkeypatch):
    sent = []

    class Pager(DestinationKind, kw_only=True):
        kind: ClassVar[str] = "pager"
        pin: Annotated[str, SECRET]
        target = "the pager"

        def sender(self, clients):
            return PagerSender()

    class PagerSender(Sender):
        def needs_mail(self, event_type):
            return False

        async def send(self, parcel):
            sent.append(parcel.envelope.type)
            return Outcome()

    monkeypatch.setattr(check, "FULL_CONFIG", schema.with_kinds(*KINDS, Pager))
    (world.folder / "pin").write_text("in-a-file")
    box, world.config["pager"] = world.add(), [{"name": "one", "pin_file": "pin"}]
    await world.start()
    made = await world.make("destinations", kind="pager", name="two", pin="zeppelinword")
    box.deliver(mail())
    await world.advance(5)
    assert sent == ["message.added"] * 2
    assert made["settings"] == {"name": "two"}
    assert world.on_disk("zeppelinword", "in-a-file") == []
