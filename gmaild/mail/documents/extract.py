"""Takes the text out of one file, and out of the files that are inside it."""

import re
from collections.abc import Callable
from functools import partial
from html import unescape
from typing import Literal, NamedTuple

from gmaild.mail import file_types, html, invitation, parse, visible_text
from gmaild.mail.decoding import decode
from gmaild.mail.documents import containers, limits, office, outlook, pdf, rtf, spreadsheet, xml_files, zips
from gmaild.mail.documents.limits import Encrypted, Output, PastLimit
from gmaild.model import PAST_A_LIMIT, TextState
from gmaild.sandbox.faults import third_party_parser

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\xad\ud800-\udfff]")
_LINE_END = re.compile("\r\n?|[\v\f]")
_TITLE = re.compile(r"<title>\s{0,100}([^<]{1,500})", re.IGNORECASE)
_SIDE_FILE = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|desktop\.ini)$")
_OLD_OFFICE: dict[str, Literal["doc", "xls", "ppt"]] = {
    file_types.DOC: "doc",
    file_types.XLS: "xls",
    file_types.PPT: "ppt",
}
_WORST_FIRST: tuple[TextState, ...] = ("cut", "encrypted", "failed", "unsupported")


class File(NamedTuple):
    content: bytes
    detected_type: str
    charset: str = ""
    depth: int = 0
    name: str = ""


class Extracted(NamedTuple):
    text: str
    state: TextState
    other_spellings: str = ""


def can_read(detected_type: str) -> bool:
    return _reader_for(detected_type) is not None


def text_of(file: File) -> Extracted:
    if not can_read(file.detected_type):
        return Extracted("", "unsupported")
    reading = _Reading()
    try:
        reading.read(file)
    except PastLimit:
        reading.problems.add("cut")
    text = _CONTROL.sub("", _LINE_END.sub("\n", reading.output.text)).strip()
    if text:
        return Extracted(text, "cut" if reading.problems else "read", " ".join(reading.output.other_spellings))
    return Extracted("", next((state for state in _WORST_FIRST if state in reading.problems), "empty"))


class _Reading:
    def __init__(self) -> None:
        self.output = Output()
        self.problems: set[TextState] = set()

    def read(self, file: File) -> None:
        if reader := _reader_for(file.detected_type):
            self._attempt(partial(reader, self, file))
            self.output.separate("\n")

    def _attempt(self, work: Callable[[], object]) -> None:
        """One file that fails spoils no other."""
        self.output.spend()
        with third_party_parser():
            try:
                work()
            except Encrypted:
                self.problems.add("encrypted")
            return
        self.problems.add("failed")

    def _read_inner(self, outer: File, name: str, content: bytes, content_type: str = "", charset: str = "") -> None:
        if outer.depth == limits.MAX_NESTING:
            self.problems.add("cut")
        else:
            self.read(File(content, file_types.detect(content, name, content_type), charset, outer.depth + 1, name))

    def plain(self, file: File) -> None:
        self.output.write(self._decode(file.content[: 4 * limits.MAX_CHARACTERS + 4], file.charset))

    def _decode(self, content: bytes, charset: str) -> str:
        text, is_whole = decode(content, charset)
        if not is_whole:
            self.problems.add("cut")
        return text

    def page(self, file: File) -> None:
        declared = re.search(rb"""<meta[^>]{0,200}charset=["']?([\w-]{1,40})""", file.content[:2048], re.IGNORECASE)
        charset = file.charset or (declared[1].decode() if declared else "")
        markup = self._decode(file.content[: 2 * html.MAX_CHARACTERS], charset)
        seen, titles = (
            html.read(markup, strictly=True),
            _TITLE.findall(markup[:10_000])[:1],
        )  # a mail's is unseen, but not a page's
        self.output.write("\n".join([*map(unescape, titles), seen.text]))
        if not seen.is_whole or len(file.content) > 2 * html.MAX_CHARACTERS:
            self.problems.add("cut")

    def formatted(self, file: File) -> None:
        self.output.write(rtf.text_of(file.content))
        if b"\\objemb" in file.content:
            self.problems.add("unsupported")

    def portable(self, file: File) -> None:
        self.problems |= pdf.read(file.content, self.output)
        self.container(file)

    def structured(self, file: File) -> None:
        if (parsed := xml_files.parse(file.content, self.output)) is None:
            self.plain(file)
            return
        self.output.write("".join(f"{value}\n" for value in parsed.values))
        for name, content in parsed.files:
            self._attempt(partial(self._read_member, file, containers.at_hand(name, content, self.output)))

    def saved_by_outlook(self, file: File) -> None:
        self.output.write(outlook.text_of(file.content))
        self.output.separate("\n")
        self.container(file)

    def old_office_file(self, file: File) -> None:
        from office_oxide import Document, OfficeOxideError

        try:
            document = Document.from_bytes(file.content, _OLD_OFFICE[file.detected_type])
        except OfficeOxideError as error:
            raise Encrypted if re.search("(?i)encrypt|password", str(error)) else error from None
        self.output.write(document.plain_text())

    def meeting(self, file: File) -> None:
        for event in invitation.events_in(invitation.text_of(file.content, file.charset), limits.MAX_CHARACTERS):
            self.output.spend()
            self.output.write("\n".join(filter(None, (event.summary, event.location, event.description))))
            self.output.separate("\n")
        if len(file.content) > invitation.MAX_BYTES:
            self.problems.add("cut")

    def office_file(self, file: File) -> None:
        if file.content.startswith(file_types.OLE) and "EncryptedPackage".encode("utf-16-le") in file.content:
            raise Encrypted
        with zips.opened(file.content) as archive:
            if file.detected_type.startswith(file_types.OPEN_DOCUMENT):
                office.read_open_document(archive, self.output)
                return
            if file.detected_type == file_types.XLSX:
                spreadsheet.read(archive, self.output)
            office.read_ooxml(archive, self.output)
            for name in office.embedded_files(archive):
                inner = containers.member_of(archive, name, archive.getinfo(name), self.output)
                self._attempt(partial(self._read_member, file, inner))

    def container(self, file: File) -> None:
        for inner in containers.files_in(file.content, file.detected_type, file.name, self.output):
            named = file_types.by_name(inner.name)
            if named is None or can_read(named):
                self._attempt(partial(self._read_member, file, inner))
            else:
                self._note_unsupported(named)

    def _read_member(self, file: File, inner: containers.Inner) -> None:
        if (content := inner.load()) and not _SIDE_FILE.search(inner.name):
            self._note_unsupported(file_types.detect(content, inner.name, inner.default_type))
            self._read_inner(file, inner.name, content, inner.default_type)

    def _note_unsupported(self, detected_type: str) -> None:
        """No one expects the words of a picture or a film."""
        if not (can_read(detected_type) or detected_type.startswith(("image/", "audio/", "video/"))):
            self.problems.add("unsupported")

    def message(self, file: File) -> None:
        head = b"Content-Type: application/ms-tnef\n\n" * (file.detected_type == file_types.TNEF)
        mail = parse.parse(head + file.content)
        lines = [f"{name.title()}: {value}" for name in ("from", "to", "subject") if (value := mail.headers.text(name))]
        self.output.write("\n".join([*lines, "", visible_text.of(mail), ""]))
        if mail.summary.encrypted or mail.summary.damage in PAST_A_LIMIT:
            self.problems.add("encrypted" if mail.summary.encrypted else "cut")
        for listed, part in zip(mail.summary.attachments, mail.files, strict=True):
            # An attached message's files have indexes of their own. One in a zip lists those of all that it holds.
            if file.depth and not listed.inline:
                if listed.detected_type in (file_types.MESSAGE, file_types.TNEF):
                    self.read(File(part.content(), listed.detected_type))
                else:
                    charset = part.parameters.get("charset", "")
                    self._read_inner(file, listed.filename, part.content(), part.content_type, charset)


_READERS: dict[str, Callable[[_Reading, File], None]] = {
    file_types.PDF: _Reading.portable,
    file_types.RTF: _Reading.formatted,
    file_types.ZIP: _Reading.container,
    file_types.CMS: _Reading.container,
    file_types.MSG: _Reading.saved_by_outlook,
    file_types.CALENDAR: _Reading.meeting,
    **dict.fromkeys((file_types.MESSAGE, "message/global", file_types.TNEF), _Reading.message),
    **dict.fromkeys(("text/html", "application/xhtml+xml"), _Reading.page),
    "application/json": _Reading.plain,
    **dict.fromkeys(file_types.XML_TYPES, _Reading.structured),
    **dict.fromkeys(_OLD_OFFICE, _Reading.old_office_file),
    **dict.fromkeys((file_types.DOCX, file_types.XLSX, file_types.PPTX), _Reading.office_file),
    **{file_types.OPEN_DOCUMENT + kind: _Reading.office_file for kind in ("text", "spreadsheet", "presentation")},
}


def _reader_for(detected_type: str) -> Callable[[_Reading, File], None] | None:
    return _READERS.get(detected_type) or (_Reading.plain if detected_type.startswith("text/") else None)
