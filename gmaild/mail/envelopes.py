"""Opens what a mail program wraps a whole mail in: Outlook's winmail.dat, and opaque-signed S/MIME.

Opening a signed mail verifies nothing.
"""

import re
from typing import Any, NamedTuple

from gmaild.mail import file_types
from gmaild.mail.decoding import decode
from gmaild.mail.documents import rtf
from gmaild.mail.headers import MAX_FIELD, MAX_LISTED
from gmaild.mail.mime import Part, Splitter
from gmaild.sandbox.faults import third_party_parser

_CMS_TYPES = (file_types.CMS, "application/x-pkcs7-mime")
_PGP_MESSAGE = re.compile(r"\s{0,200}-----BEGIN PGP MESSAGE-----")
_MAPI_CONTENT_ID = 0x3712


class Opened(NamedTuple):
    content: Part | None = None
    is_encrypted: bool = False
    is_broken: bool = False


class Signed(NamedTuple):
    content: bytes | None
    is_encrypted: bool


def open_envelope(splitter: Splitter, part: Part, content: bytes, detected_type: str) -> Opened | None:
    """None if the part is no envelope. A signed document that someone attached is not one."""
    if detected_type == file_types.TNEF:
        inner = open_tnef(content)
        return Opened(inner, is_broken=inner is None)
    name = part.filename.lower()
    is_whole_mail = not part.parent_type and name.count(".") < 2
    if name != "smime.p7m" and not (part.content_type in _CMS_TYPES and (is_whole_mail or not name)):
        return None
    if (signed := open_cms(content)) is None:
        return Opened(is_broken=True)
    return Opened(None if signed.content is None else splitter.message(signed.content), signed.is_encrypted)


def is_pgp_encrypted(root: Part, text: str) -> bool:
    has_version_part = any(part.content_type == "application/pgp-encrypted" for part in root.leaves())
    return has_version_part or root.content_type == "multipart/encrypted" or bool(_PGP_MESSAGE.match(text))


def open_cms(content: bytes) -> Signed | None:
    with third_party_parser():
        from asn1crypto.cms import ContentInfo

        info = ContentInfo.load(content)
        kind = info["content_type"].native
        inner = info["content"]["encap_content_info"]["content"].native if kind == "signed_data" else None
        return Signed(inner if isinstance(inner, bytes) else None, "enveloped" in kind or "encrypted" in kind)
    return None


def open_tnef(content: bytes) -> Part | None:
    with third_party_parser():
        from tnefparse import TNEF

        tnef = TNEF(content, do_checksum=False)
        return Part.holding([*_tnef_body(tnef), *map(_tnef_file, tnef.attachments[: MAX_LISTED + 1])])
    return None


def _tnef_body(tnef: Any) -> list[Part]:
    kind, body = ("text/html", tnef.htmlbody) if tnef.htmlbody else ("text/plain", tnef.body)
    text = decode(body, tnef.codepage or "")[0] if isinstance(body, bytes) else body
    if not text and (formatted := tnef.rtfbody):
        text = rtf.text_of(formatted)
    return [Part.of(text.rstrip("\0\ufffd").encode(errors="replace"), kind)] if text else []


def _tnef_file(file: Any) -> Part:
    try:
        name = str(file.long_filename())
    except UnicodeError:  # the library takes an old-style name for UTF-8
        name = decode(file._name, file.codepage or "")[0]
    name = name.strip("\0\ufffd").replace("\0", "").encode(errors="replace").decode()
    ids = [f"Content-ID: {one.data}"[:MAX_FIELD] for one in file.mapi_attrs if one.name == _MAPI_CONTENT_ID]
    headers = "\n".join(["Content-Disposition: attachment", *(" ".join(one.split()) for one in ids)])
    return Part.of(file.data, file_types.by_name(name) or "application/octet-stream", headers, name=name)
