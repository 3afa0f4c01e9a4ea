"""Turns Gmail's reply into a message that is ready to store. It runs in the sandbox."""

import msgspec

from gmaild.google.resources import Format, Snapshot
from gmaild.mail import parse
from gmaild.mail.correspondent import Place
from gmaild.mail.packing import Fetched, parse_and_pack
from gmaild.model import Content, Summary


def decode_message(
    reply: bytes, depth: parse.Depth, form: Format, mailbox: str, own_domains: frozenset[str]
) -> Fetched | None:
    """None if the reply is not a message as Gmail sends them."""
    try:
        snapshot = msgspec.json.decode(reply, type=Snapshot, strict=False)
        headers = ((header.name, header.value) for header in snapshot.payload.headers)
        raw = snapshot.take_raw() if form == "raw" else parse.header_block(headers)
    except ValueError:
        return None
    if not raw and snapshot.size_estimate:
        return None
    content: Content = "full" if form == "raw" else "headers"
    place = Place(mailbox, own_domains, is_sent="SENT" in snapshot.label_ids)
    summary, body = (Summary(), None) if form == "minimal" else parse_and_pack(raw, depth, content, place)
    return Fetched(
        id=snapshot.id,
        thread_id=snapshot.thread_id,
        labels=frozenset(snapshot.label_ids),
        history_id=snapshot.history_id,
        received_at=snapshot.internal_date / 1000,
        size=snapshot.size_estimate,
        content=content,
        summary=summary,
        body=body,
    )


def decode_raw(reply: bytes) -> bytes | None:
    try:
        return msgspec.json.decode(reply, type=Snapshot, strict=False).take_raw()
    except ValueError:
        return None
