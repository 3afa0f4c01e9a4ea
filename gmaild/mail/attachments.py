"""Lists a message's files. An index is public and must never move, so whatever is new here is listed last."""

import hashlib
import mimetypes
import re
from collections import deque
from functools import cache
from urllib.parse import unquote

from pathvalidate import sanitize_filename

from gmaild.mail.body import Body
from gmaild.mail.headers import MAX_FIELD, MAX_LISTED
from gmaild.mail.mime import Part, Splitter
from gmaild.model import Attachment, Damage

MAX_FORWARD_DEPTH = 5  # each attached message is hashed whole, and then its parts are
MAX_NAME_BYTES = 150
_SHOWN_IN_PLACE = re.compile(r"""cid:([^\s"'<>()]{1,500})""", re.IGNORECASE)
_NAMES = {"text/calendar": "invite.ics", "message/delivery-status": "delivery-status.txt"}
_NAMES["text/rfc822-headers"] = "headers.txt"


class Attachments:
    def __init__(self, splitter: Splitter, root: Part, body: Body) -> None:
        self.listed: list[Attachment] = []
        self.parts: list[Part] = []
        self.first_message: Part | None = None  # the root of the first message that is attached
        self.damage: Damage | None = None
        self._splitter = splitter
        self._inner = deque[tuple[Part, int]]()
        self._add_files_of(root, body, 0)
        while self._inner:
            message, depth = self._inner.popleft()
            self._add_files_of(message, None, depth)

    def _add_files_of(self, message: Part, body: Body | None, depth: int) -> None:
        files = [part for part in message.leaves() if _is_file(part)]
        in_place = _shown_in_place(message, body) if any("content-id" in part.headers for part in files) else set()
        for part in files:
            if len(self.listed) >= MAX_LISTED:
                self.damage = "too_complex"
                return
            content, is_whole = part.decode()
            self.damage = self.damage or (None if is_whole or depth else "bad_encoding")
            filename = name = part.filename
            if part.is_message and depth < MAX_FORWARD_DEPTH:
                self._inner.append((self._splitter.attached(part), depth + 1))
                self.first_message = self.first_message or self._inner[-1][0]
                name = name or f"{self._inner[-1][0].headers.text('subject')[:100] or 'message'}.eml"
            content_id = part.headers.first("content-id").strip("<>")[:MAX_FIELD] or None
            is_picture = not part.content_type.startswith(("application/pdf", "text/", "message/"))
            attachment = Attachment(
                index=len(self.listed),
                filename=filename,
                save_as="".join(safe_name(name or _name_for(part.content_type, len(self.listed)))),
                content_type=part.content_type,
                size=len(content),
                content_id=content_id,
                sha256=hashlib.sha256(content).hexdigest(),
                inline=(is_picture and (content_id or "").lower() in in_place) or bool(body and part in body.parts),
            )
            self.listed.append(attachment)
            self.parts.append(part)


def _is_file(part: Part) -> bool:
    if part.content_type in ("text/plain", "text/html"):
        return part.is_attached or bool(part.filename)
    return not part.content_type.startswith("multipart/")


def _shown_in_place(message: Part, body: Body | None) -> set[str]:
    if body:
        markup = body.html or ""
    else:
        pages = (part.content() for part in message.leaves() if part.content_type == "text/html")
        markup = b" ".join(pages).decode(errors="replace")
    return {unquote(found).lower() for found in _SHOWN_IN_PLACE.findall(markup)}


@cache
def _known_types() -> mimetypes.MimeTypes:
    return mimetypes.MimeTypes()  # Python's own table, so that a name is the same on every machine


def _name_for(content_type: str, index: int) -> str:
    return _NAMES.get(content_type) or f"attachment-{index}{_known_types().guess_extension(content_type) or '.bin'}"


def safe_name(filename: str) -> tuple[str, str]:
    """A stem and a suffix that can name no other folder and no hidden file."""
    name = sanitize_filename(filename, "_", max_len=10**4).lstrip(".") or "attachment"
    stem, dot, suffix = name.rpartition(".") if "." in name[:-1] else (name, "", "")
    return stem.encode()[:MAX_NAME_BYTES].decode(errors="ignore"), (dot + suffix)[:12]
