"""The cells of an Excel workbook: a line for each row, with tabs between its values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zipfile import ZipFile

from gmaild.mail.documents import xml_stream
from gmaild.mail.documents.limits import MAX_CHARACTERS, Output
from gmaild.mail.documents.office import in_order

_BUILT_IN_DATES = {*map(str, (*range(14, 18), 22))}
_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')


class _Workbook(xml_stream.Listener):
    """Hears the workbook's settings, its styles and its shared strings, and then each sheet."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._epoch = datetime(1899, 12, 30, tzinfo=UTC)
        self._date_formats = set(_BUILT_IN_DATES)
        self._style_is_date: list[bool] = []
        self._strings: list[str] = []
        self._room = 4 * MAX_CHARACTERS  # for shared strings, of which far fewer can be written out
        self._within: set[str] = set()
        self._cell: Mapping[str, str] = {}
        self._value: list[str] = []

    def open(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._within.add(tag)
        if tag in ("c", "si"):
            self._cell, self._value = attributes, []
        elif tag == "numFmt" and re.search("[dy]", _LITERAL.sub("", attributes.get("formatCode", "")[:255]).lower()):
            self._date_formats.add(attributes.get("numFmtId", ""))
        elif tag == "xf" and "cellXfs" in self._within:
            self._style_is_date.append(attributes.get("numFmtId") in self._date_formats)
        elif tag == "workbookPr" and attributes.get("date1904") in ("1", "true"):
            self._epoch = datetime(1904, 1, 1, tzinfo=UTC)

    def data(self, text: str) -> None:
        if ("t" in self._within or "v" in self._within) and "rPh" not in self._within:
            self._value.append(text)

    def shut(self, tag: str) -> None:
        self._within.discard(tag)
        if tag == "si":
            self._strings.append("".join(self._value) if self._room > 0 else "…")
            self._room -= len(self._strings[-1])
        elif tag == "c" and self._value:
            self._output.write(self._shown("".join(self._value)))
            self._output.separate("\t")
        elif tag == "row":
            self._output.separate("\n")

    def _shown(self, value: str) -> str:
        kind, style = self._cell.get("t", "n"), self._cell.get("s", "")
        with suppress(ValueError, IndexError, OverflowError):
            if kind == "s":
                return self._strings[int(value)]
            if kind == "n" and style and self._style_is_date[int(style)]:
                moment = self._epoch + timedelta(minutes=round(float(value) * 24 * 60))
                return moment.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
            if kind == "n":
                number = float(value)
                return f"{number:.0f}" if number.is_integer() and abs(number) < 1e21 else f"{number:.15g}"
        return value


def read(archive: ZipFile, output: Output) -> None:
    workbook = _Workbook(output)
    for pattern in (r"xl/(?:workbook|styles|sharedStrings)\.xml", r"xl/worksheets/[^/]+\.xml"):
        for name in in_order(archive, pattern):
            xml_stream.feed(archive, name, workbook, output)
