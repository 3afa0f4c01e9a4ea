"""Turns Gmail's reply into a message that is ready to store. CPU only, so it may run on any thread."""

import logging

from gmaild import metrics
from gmaild.google.errors import Transient
from gmaild.google.resources import Snapshot
from gmaild.mail import parse
from gmaild.mail.packing import Fetched, Packed, pack
from gmaild.model import Content, Summary
from gmaild.store.in_hand import InHand
from gmaild.store.transaction import Owner
from gmaild.sync.context import Context
from gmaild.sync.downloads import Download

log = logging.getLogger(__name__)


def read(download: Download, context: Context) -> Fetched:
    snapshot, form = download.reply.decode(Snapshot), download.form
    content: Content = "full" if form == "raw" else "headers"
    summary, body = Summary(), None
    if form != "minimal":
        if form == "raw" and snapshot.raw is None and snapshot.size_estimate:
            raise Transient("Gmail sent a message without its content")
        headers = ((header.name, header.value) for header in snapshot.payload.headers)
        try:
            raw = snapshot.take_raw() if form == "raw" else parse.header_block(headers)
        except ValueError:
            raise Transient("Gmail sent a message that is not base64") from None
        summary, body = interpret(
            context.db.in_hand, context.owner, snapshot.id, raw, content, context.settings.own_domains
        )
    if download.was_too_large:
        summary.damage = "too_large"
    return Fetched(
        id=snapshot.id,
        thread_id=snapshot.thread_id,
        labels=frozenset(snapshot.label_ids),
        version=int(snapshot.history_id),
        received_at=snapshot.internal_date / 1000,
        size=snapshot.size_estimate,
        content=content,
        summary=summary,
        body=body,
    )


def interpret(
    in_hand: InHand, owner: Owner, message_id: str, raw: bytes, content: Content, own_domains: frozenset[str]
) -> tuple[Summary, Packed]:
    """Mail that cannot be read at all is still kept raw."""
    if in_hand.is_unreadable(owner.key, message_id):
        log.warning(
            "%s: message %s is stored unread, since gmaild died twice while reading it", owner.address, message_id
        )
    else:
        try:
            with in_hand.holding(owner.key, message_id):
                mail = parse.parse(raw, own_domains) if content == "full" else parse.parse_headers(raw, own_domains)
                return mail.summary, pack(raw, mail, owner.address)
        except Exception:
            metrics.errors.labels("unexpected").inc()
            log.exception("%s: message %s is stored unread", owner.address, message_id)
    unread = parse.Mail(Summary(damage="too_complex"))
    return unread.summary, pack(raw, unread, owner.address)
