"""Lists a message's files. An index is public and must never move, so whatever is new here is listed last."""

import hashlib
import re
from collections import deque
from typing import NamedTuple
from urllib.parse import unquote

from pathvalidate import sanitize_filename

from gmaild.mail import envelopes, file_types
from gmaild.mail.body import Body
from gmaild.mail.headers import MAX_FIELD, MAX_LISTED
from gmaild.mail.mime import Part, Splitter
from gmaild.model import Attachment, Damage

MAX_FORWARD_DEPTH = 5  # each attached message is hashed whole, and then its parts are
MAX_NAME_BYTES = 150
_SHOWN_IN_PLACE = re.compile(r"""cid:([^\s"'<>()]{1,500})""", re.IGNORECASE)
_NAMES = {"text/calendar": "invite.ics", "message/delivery-status": "delivery-status.txt"}
_NAMES["text/rfc822-headers"] = "headers.txt"
_CALENDAR_TYPES = (file_types.CALENDAR, "application/ics")
_SIGNATURE_NAMES = ("", "smime.p7s", "signature.asc", "openpgp_signature", "openpgp_signature.asc")
_MACHINERY = (
    "/pgp-encrypted",
    "email-reaction+json",
    "delivery-status",
    "disposition-notification",
    "/feedback-report",
)


class _Inner(NamedTuple):
    """A message, or an envelope's content, whose files are yet to be listed."""

    root: Part
    depth: int
    is_own: bool = False  # part of the sender's mail, and not of one that is attached to it


class Attachments:
    """Lists the message's own files, then those of attached messages, and then those that had to be unpacked."""

    def __init__(self, splitter: Splitter, root: Part, body: Body) -> None:
        self.listed: list[Attachment] = []
        self.parts: list[Part] = []
        self.first_message: Part | None = None  # the root of the first message that is attached
        self.own_calendar: Part | None = None
        self.unwrapped: list[Part] = []  # what the message's own envelopes held
        self.is_encrypted = False
        self.damage: Damage | None = None
        self.is_whole = True
        self._splitter = splitter
        self._attached, self._packed = deque[_Inner](), deque[_Inner]()
        self._add_files_of(_Inner(root, 0, is_own=True), body)
        while self._attached:
            self._add_files_of(self._attached.popleft(), None)
        self.outer_count = len(self.listed)
        while self._packed or self._attached:
            self._add_files_of((self._packed or self._attached).popleft(), None)

    def _add_files_of(self, message: _Inner, body: Body | None) -> None:
        files = [part for part in message.root.leaves() if _is_file(part)]
        has_ids = any("content-id" in part.headers for part in files)
        in_place = _shown_in_place(message.root, body) if has_ids else set()
        for part in files:
            if len(self.listed) >= MAX_LISTED:
                self.damage = "too_complex"
                self.is_whole = False
                return
            content, is_whole = part.decode()
            self.damage = self.damage or (None if is_whole or message.depth else "bad_encoding")
            filename = name = part.filename
            detected_type = file_types.detect(content, filename, part.content_type)
            is_opened = False
            if detected_type in (file_types.MESSAGE, "message/global"):
                subject = self._add_message(part, message)
                name = name or (subject is not None and f"{subject[:100] or 'message'}.eml") or ""
            elif detected_type == file_types.CALENDAR or part.content_type in _CALENDAR_TYPES:
                self.own_calendar = self.own_calendar or (part if message.is_own else None)
            elif message.depth < MAX_FORWARD_DEPTH:
                is_opened = self._add_envelope(part, content, detected_type, message)
            content_id = part.headers.first("content-id").strip("<>")[:MAX_FIELD] or None
            is_picture = not part.content_type.startswith(("application/pdf", "text/", "message/"))
            is_shown = (is_picture and (content_id or "").lower() in in_place) or bool(body and part in body.parts)
            attachment = Attachment(
                index=len(self.listed),
                filename=filename,
                save_as="".join(safe_name(name or _name_for(part.content_type, len(self.listed)))),
                content_type=part.content_type,
                detected_type=detected_type,
                charset=part.parameters.get("charset", "")[:40].lower() or None,
                size=len(content),
                content_id=content_id,
                sha256=hashlib.sha256(content).hexdigest(),
                inline=is_shown or is_opened or _is_machinery(part),
            )
            self.listed.append(attachment)
            self.parts.append(part)

    def _add_message(self, part: Part, within: _Inner) -> str | None:
        """Gives its subject, unless it lies too deep."""
        if within.depth >= MAX_FORWARD_DEPTH:
            return None
        root = self._splitter.attached(part)
        (self._attached if part.is_message else self._packed).append(_Inner(root, within.depth + 1))
        if within.is_own and "from" in root.headers:
            self.first_message = self.first_message or root
        return root.headers.text("subject")

    def _add_envelope(self, part: Part, content: bytes, detected_type: str, within: _Inner) -> bool:
        """True if it was opened. A mail that Outlook attaches inside winmail.dat has the same format, and a name."""
        if (opened := envelopes.open_envelope(self._splitter, part, content, detected_type)) is None:
            return False
        is_wrapper = (
            detected_type != file_types.TNEF or part.filename.lower() in ("", "winmail.dat") or not within.depth
        )
        is_own = within.is_own and is_wrapper
        self.is_encrypted |= opened.is_encrypted and is_own
        self.damage = self.damage or ("bad_structure" if opened.is_broken and is_own else None)
        self.is_whole &= not (opened.is_broken and is_own)
        if opened.content:
            self._packed.append(_Inner(opened.content, within.depth + 1, is_own))
            self.unwrapped += [opened.content] * is_own
        return opened.content is not None and is_wrapper


def _is_machinery(part: Part) -> bool:
    """A signature under another name is a document's, which a person attached."""
    if part.content_type.endswith("-signature"):
        return part.parent_type == "multipart/signed" or part.filename.lower() in _SIGNATURE_NAMES
    return part.parent_type == "multipart/report" or part.content_type.endswith(_MACHINERY)


def _is_file(part: Part) -> bool:
    if part.content_type in ("text/plain", "text/html"):
        return part.is_attached or bool(part.filename)
    return not part.content_type.startswith("multipart/")


def _shown_in_place(message: Part, body: Body | None) -> set[str]:
    if body:
        markup = " ".join(piece.markup for piece in body.html_pieces)
    else:
        pages = (part.content() for part in message.leaves() if part.content_type == "text/html")
        markup = b" ".join(pages).decode(errors="replace")
    return {unquote(found).lower() for found in _SHOWN_IN_PLACE.findall(markup)}


def _name_for(content_type: str, index: int) -> str:
    return _NAMES.get(content_type) or f"attachment-{index}{file_types.usual_suffix(content_type)}"


def safe_name(filename: str) -> tuple[str, str]:
    """A stem and a suffix that can name no other folder and no hidden file."""
    stem, dot, suffix = filename.rpartition(".") if "." in filename[1:-1] else (filename, "", "")
    shortened = stem.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore") + dot + suffix[:20]
    name = sanitize_filename(shortened, "_").lstrip(".") or "attachment"  # it would cut a long name's suffix off
    stem, dot, suffix = name.rpartition(".") if "." in name[:-1] else (name, "", "")
    return stem.encode()[:MAX_NAME_BYTES].decode(errors="ignore"), (dot + suffix)[:12]
