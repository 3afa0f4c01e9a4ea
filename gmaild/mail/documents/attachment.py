"""The sandbox's reader for one attachment's text, which it packs for the store."""

from typing import NamedTuple

import zstandard

from gmaild.mail import parse
from gmaild.mail.documents import extract
from gmaild.mail.index import mentions
from gmaild.mail.words import fold
from gmaild.model import AttachmentText, TextState


class PackedText(NamedTuple):
    state: TextState
    text: bytes
    indexed: bytes

    @classmethod
    def of(cls, found: extract.Extracted) -> "PackedText":
        words = fold(f"{found.text} {found.other_spellings}")[: 3 * len(found.text)]
        words = " ".join([words, *mentions(words)])
        compress = zstandard.ZstdCompressor(write_checksum=True).compress  # so that a backup notices damage
        return cls(found.state, compress(found.text.encode()), compress(words.encode()))

    def unpack(self) -> AttachmentText:
        return AttachmentText(zstandard.decompress(self.text).decode(), self.state)


FAILED = extract.Extracted("", "failed")


def read_text(raw: bytes, index: int) -> PackedText:
    mail = parse.parse(raw)
    if index >= len(mail.files):
        return PackedText.of(FAILED)
    listed = mail.summary.attachments[index]
    file = extract.File(
        mail.files[index].content(), listed.detected_type or "", listed.charset or "", name=listed.filename
    )
    return PackedText.of(extract.text_of(file))
