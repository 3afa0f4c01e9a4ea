"""An event as a post for Slack, Discord, Teams or Google Chat. Mail stays text: it can neither mention nor link."""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_TITLE, MAX_DETAIL = 150, 1800  # within every service's limits, at four bytes a character too

_LINK_LIKE = re.compile(r"(?<=\w)(?=\.[^\W\d]{2}|:\S|@\w)|(?<=\d)(?=\.\d{1,3}\.\d)|(?<=@)(?=\w)")
_MARKDOWN = re.compile(r"[\\*_~`|<>\[\]()#@:-]")
_LOOKALIKES = str.maketrans("<>*_~`", "‹›∗‗∼ˋ")
_TITLES = {
    "mailbox.failed": "{mailbox} has stopped syncing",
    "mailbox.degraded": "Mail of {mailbox} is late",
    "mailbox.recovered": "{mailbox} is well again",
    "mailbox.connected": "{mailbox} is connected",
    "mailbox.backfilled": "The older mail of {mailbox} is stored",
    "mailbox.purged": "The stored mail of {mailbox} is erased",
    "mailbox.gap": "{mailbox} is being compared with Gmail after a gap",
    "mailbox.resynced": "{mailbox} matches Gmail again",
    "message.deleted": "A message was deleted from {mailbox}",
    "destination.failing": "Deliveries to {destination} are failing",
    "destination.recovered": "Deliveries to {destination} work again",
    "destination.dead_letter": "{destination} has dead letters ({count})",
}

Json = dict[str, Any]


class Post(NamedTuple):
    title: str
    detail: str
    footer: str


def post_of(event: Json, reply: str) -> Post:
    data, message = event["data"], event["data"].get("message", {})
    title = (
        _TITLES[event["type"]].format(**data) if event["type"] in _TITLES else message.get("subject") or "(no subject)"
    )
    sender = message.get("original_from") or message.get("from")
    files = [
        file["filename"] or file.get("save_as", "") for file in message.get("attachments", ()) if not file.get("inline")
    ]
    lines = [
        f"From: {sender['name']} <{sender['address']}>".replace(":  ", ": ")[:300] if sender else "",
        f"Attached: {', '.join(files)}"[:300] if files else "",
        data.get("error") or reply or message.get("snippet") or "",
    ]
    footer = f"{data.get('mailbox') or data['destination']} · {event['type']}"
    texts = (" ".join(title.split()) or "(no subject)", "\n".join(filter(None, lines)).strip(), footer)
    # Each service makes links of what looks like one, and none can be told not to. An unseen character breaks them.
    return Post(*(_LINK_LIKE.sub("\u200b", text[: 2 * MAX_DETAIL]) for text in texts))


def _cut(text: str, limit: int, escape: Callable[[str], str] = str) -> str:
    """Never inside an escape."""
    pieces, length = list[str](), 0
    for piece in map(escape, text):
        if (length := length + len(piece.encode("utf-16-le")) // 2) >= limit:  # as the services count
            return "".join(pieces) + "…"
        pieces.append(piece)
    return "".join(pieces)


def _slack(post: Post) -> Json:
    def plain(text: str, limit: int) -> Json:
        return {"type": "plain_text", "text": _cut(text, limit, lambda c: html.escape(c, quote=False)), "emoji": False}

    blocks: list[Json] = [{"type": "header", "text": plain(post.title, MAX_TITLE)}]
    blocks += [{"type": "section", "text": plain(post.detail, MAX_DETAIL)}] * bool(post.detail)
    blocks.append({"type": "context", "elements": [plain(post.footer, MAX_DETAIL)]})
    preview = plain(f"{post.footer.partition(' ')[0]}: {post.title}", MAX_DETAIL)["text"]
    return {"text": preview, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _discord(post: Post) -> Json:
    def escape(character: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", character)

    embed = {"title": _cut(post.title, MAX_TITLE, escape), "footer": {"text": _cut(post.footer, MAX_DETAIL)}}
    embed |= {"description": _cut(post.detail, MAX_DETAIL, escape)} if post.detail else {}
    return {"embeds": [embed], "allowed_mentions": {"parse": []}}


def _teams(post: Post) -> Json:
    def run(text: str, **style: object) -> Json:  # a TextBlock would render Markdown
        return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}

    body = [run(_cut(post.title, MAX_TITLE), weight="Bolder", size="Medium")]
    body += [
        *map(run, filter(None, _cut(post.detail, MAX_DETAIL).split("\n", 40))),
        run(_cut(post.footer, 400), isSubtle=True, size="Small"),
    ]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": body}
    return {
        "type": "message",
        "attachments": [
            {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
        ],
    }


def _google_chat(post: Post) -> Json:
    """It has no escape, so each character with a meaning becomes one that looks like it."""
    title, text, footer = (
        _cut(part, limit).translate(_LOOKALIKES) for part, limit in zip(post, (MAX_TITLE, MAX_DETAIL, 400), strict=True)
    )
    return {"text": "\n".join(filter(None, (f"*{title}*", text, f"_{footer}_")))}


# Each with the seconds between posts that its service allows.
FORMATS = {
    "slack": (_slack, 1.0),
    "discord": (_discord, 2.0),
    "teams": (_teams, 12.0),
    "google_chat": (_google_chat, 1.0),
}
