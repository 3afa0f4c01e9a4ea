"""The files inside a file: a zip, a signed file, an XML invoice, a PDF, or Outlook's .msg."""

import binascii
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from zipfile import ZipFile, ZipInfo

from gmaild.mail import envelopes, file_types
from gmaild.mail.documents import outlook, pdf, xml_files, zips
from gmaild.mail.documents.limits import MAX_MEMBERS, Allowance, Encrypted, PastLimit

ONLY_WRAPPERS = (file_types.ZIP, file_types.CMS, file_types.MSG)
TYPES = (*ONLY_WRAPPERS, file_types.PDF, *file_types.XML_TYPES)
_PEM_LINE = re.compile(rb"-----[A-Z0-9 ]{1,40}-----")


class Inner(NamedTuple):
    """`load` may raise, and then spoils no other file. `peek` gives at least the start, and spends nothing."""

    name: str
    load: Callable[[], bytes]
    peek: Callable[[], bytes]
    default_type: str = file_types.UNKNOWN


def files_in(content: bytes, detected_type: str, name: str, allowance: Allowance) -> Iterator[Inner]:
    if detected_type == file_types.ZIP:
        yield from _members(content, allowance)
    elif detected_type == file_types.CMS:
        signed = _signed_content(content)
        inner = at_hand(re.sub(r"(?i)\.p7m$", "", name), signed, allowance)
        is_text = b"\0" not in signed and file_types.detect(signed, "", file_types.UNKNOWN) == file_types.UNKNOWN
        yield inner._replace(default_type="text/plain") if is_text else inner
    else:
        for count, found in enumerate(_carried(content, detected_type, allowance)):
            if count == MAX_MEMBERS:
                raise PastLimit
            yield at_hand(*found, allowance)


def at_hand(name: str, content: bytes | None, allowance: Allowance) -> Inner:
    def load() -> bytes:
        if content is None:
            raise NotImplementedError
        allowance.spend(len(content))
        return content

    return Inner(name, load, lambda: content or b"")


def _carried(content: bytes, detected_type: str, allowance: Allowance) -> Iterator[tuple[str, bytes | None]]:
    if detected_type == file_types.MSG:
        yield from outlook.files_in(content)
    elif detected_type == file_types.PDF:
        yield from pdf.files_in(content)
    elif detected_type in file_types.XML_TYPES and (parsed := xml_files.parse(content, allowance)):
        yield from parsed.files


def _members(content: bytes, allowance: Allowance) -> Iterator[Inner]:
    with zips.opened(content) as archive:
        yield from (member_of(archive, name, member, allowance) for name, member in zips.members(archive))


def member_of(archive: ZipFile, name: str, member: ZipInfo, allowance: Allowance) -> Inner:
    return Inner(name, partial(zips.unpack, archive, member, allowance), partial(zips.start_of, archive, member))


def _signed_content(content: bytes) -> bytes:
    is_base64 = not content.startswith(b"\x30")
    if (
        signed := envelopes.open_cms(binascii.a2b_base64(_PEM_LINE.sub(b"", content)) if is_base64 else content)
    ) is None:
        raise ValueError
    if signed.is_encrypted:
        raise Encrypted
    return signed.content or b""
