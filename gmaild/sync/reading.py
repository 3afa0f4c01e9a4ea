"""Turns Gmail's reply into a message that is ready to store. CPU only, so it may run on any thread."""

from gmaild.google.errors import Transient
from gmaild.google.gmail import Format, Snapshot
from gmaild.google.http import Reply
from gmaild.mail import parse
from gmaild.model import Summary
from gmaild.store import bodies
from gmaild.store.messages import Fetched


def read(reply: Reply, form: Format) -> Fetched:
    snapshot = reply.decode(Snapshot)
    summary, body = Summary(), None
    if form != "minimal":
        if form == "raw" and snapshot.raw is None and snapshot.size_estimate:
            raise Transient("Gmail sent a message without its content")
        headers = ((header.name, header.value) for header in snapshot.payload.headers)
        raw = snapshot.take_raw() if form == "raw" else parse.header_block(headers)
        mail = parse.parse(raw) if form == "raw" else parse.parse_headers(raw)
        summary, body = mail.summary, bodies.prepare(raw, mail)
    return Fetched(
        id=snapshot.id,
        thread_id=snapshot.thread_id,
        labels=frozenset(snapshot.label_ids),
        version=int(snapshot.history_id),
        received_at=snapshot.internal_date / 1000,
        size=snapshot.size_estimate,
        content="full" if form == "raw" else "headers",
        summary=summary,
        body=body,
    )
