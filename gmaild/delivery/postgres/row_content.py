"""What a row takes from the mail itself: the included fields, and the words for `search`. It runs in the sandbox."""

import re

import msgspec

from gmaild.mail import detail, parse
from gmaild.mail.words import fold
from gmaild.model import Content

# A tsvector may have 1 MB. The worst text of the first length makes 925 KB.
MAX_INDEXED_CHARACTERS = 100_000
MAX_OTHER_FORMS = 15_000
_NOT_A_PLAIN_WORD = re.compile(r"(?<!\S)(?![A-Za-z]*+[.,;:!?]?(?!\S))\S+")
_WORD = re.compile(r"[^\W_]+")


def content_of(
    raw: bytes, depth: parse.Depth, content: Content, names: list[str], original: str, file_texts: list[str] | None
) -> bytes:
    """Returns a JSON object of these of `detail.FIELDS`. It also has "search", unless `file_texts` is None."""
    mail = parse.read(raw, content, depth)
    mail.original = original
    fields = {name: detail.FIELDS[name](mail) for name in names}
    if file_texts is not None:
        summary = mail.summary
        people = filter(None, (summary.sender, summary.original_from, *summary.to[:100], *summary.cc[:100]))
        pieces = [summary.subject, *(f"{one.name} {one.address}" for one in people)]
        pieces += [*(file.filename for file in summary.attachments), mail.text or "", *file_texts]
        fields["search"] = _searched(" ".join(piece[:MAX_INDEXED_CHARACTERS] for piece in pieces))
    return msgspec.json.encode(fields)


def _searched(text: str) -> str:
    """PostgreSQL keeps accents, takes a file's name for one word, and reads PO-88213 as a negative number. So the
    words that gmaild's own search would make of those follow the text."""
    text = text[:MAX_INDEXED_CHARACTERS].replace("<", " ")  # it would skip what looks like a tag
    other_forms = dict.fromkeys(_WORD.findall(fold(" ".join(_NOT_A_PLAIN_WORD.findall(text)))))
    return f"{text} {' '.join(other_forms)[:MAX_OTHER_FORMS]}"
