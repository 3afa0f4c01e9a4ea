"""The text of Word, PowerPoint and OpenDocument files, as a reader sees it: no deleted or hidden words."""

import re
from collections.abc import Mapping
from zipfile import ZipFile

from gmaild.mail.documents import xml_stream, zips
from gmaild.mail.documents.limits import Encrypted, Output

_OOXML_PARTS = (
    r"word/document\d*\.xml",
    r"word/(?:footnotes|endnotes|comments|header\d*|footer\d*)\.xml",
    r"ppt/slides/slide\d+\.xml",
    r"ppt/notesSlides/notesSlide\d+\.xml",
    r"(?:word|ppt|xl)/diagrams/data\d+\.xml",
    r"xl/(?:comments\d*|drawings/drawing\d+)\.xml",  # a workbook's notes and text boxes
)
_ALT_CHUNK = r"(?:word/)?[^/]+\.(?:x?html?|mht|rtf|txt|docx|dat)"  # which may be the whole body
_EMBEDDED = r"(?:word|ppt|xl)/embeddings/[^/]+"
_UNSEEN = {"Fallback", "del", "moveFrom", "rt", "tracked-changes", "ruby-text", "note-citation", "tabs", "tabLst"}
_CELLS = ("tc", "table-cell")
_SEPARATORS = {"tab": "\t", "br": "\n", "cr": "\n", "line-break": "\n", "s": " ", "note-body": " "}


class _Prose(xml_stream.Listener):
    def __init__(self, output: Output, text_tags: tuple[str, ...]) -> None:
        self._output = output
        self._text_tags = text_tags
        self._in_text = self._in_unseen = self._in_cell = 0
        self._is_hidden_run = False
        self._is_spreadsheet = False

    def open(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._count(tag, 1)
        if tag in ("r", "vanish"):
            self._is_hidden_run = tag == "vanish" and attributes.get("val") not in ("0", "false", "off")
        elif tag in _SEPARATORS and not self._in_unseen:
            self._output.separate(_SEPARATORS[tag])
        elif tag == "table" and self._is_spreadsheet:
            self._output.write(attributes.get("name", "") + "\n")
        elif tag == "spreadsheet":
            self._is_spreadsheet = True
        elif tag == "noBreakHyphen":
            self._output.write("-")

    def shut(self, tag: str) -> None:
        self._count(tag, -1)
        if tag in ("p", "h", "tr", "table-row", "comment"):
            self._output.separate(" " if self._in_cell else "\n")
        elif tag in _CELLS:
            self._output.separate("\t")

    def data(self, text: str) -> None:
        if self._in_text and not (self._in_unseen or self._is_hidden_run):
            self._output.write(text)

    def _count(self, tag: str, step: int) -> None:
        self._in_text += step * (tag in self._text_tags)
        self._in_unseen += step * (tag in _UNSEEN)
        self._in_cell += step * (tag in _CELLS)


def read_ooxml(archive: ZipFile, output: Output) -> None:
    for pattern in _OOXML_PARTS:
        for name in in_order(archive, pattern):
            xml_stream.feed(archive, name, _Prose(output, ("t",)), output)


def embedded_files(archive: ZipFile) -> list[str]:
    return in_order(archive, _ALT_CHUNK) + in_order(archive, _EMBEDDED)


def read_open_document(archive: ZipFile, output: Output) -> None:
    if any(
        b"encryption-data" in zips.unpack(archive, name, output) for name in in_order(archive, "META-INF/manifest.xml")
    ):
        raise Encrypted
    for name in ("content.xml", *in_order(archive, r"styles\.xml|[^/]+/content\.xml")):  # headers, and embedded files
        xml_stream.feed(archive, name, _Prose(output, ("p", "h")), output)


def in_order(archive: ZipFile, pattern: str) -> list[str]:
    """So that slide 2 comes before slide 10."""
    return sorted(filter(re.compile(pattern).fullmatch, set(archive.namelist())), key=lambda name: (len(name), name))
