"""The cells of an Excel workbook: a line for each row, with tabs between its values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zipfile import ZipFile

from gmaild.mail.documents import xml_stream
from gmaild.mail.documents.limits import MAX_CHARACTERS, Output
from gmaild.mail.documents.office import in_order

MAX_EMPTY_CELLS = 30  # that are kept between two values
_DATE, _TIME = "yyyy", "hh:mm"
_BUILT_IN = dict.fromkeys(map(str, (*range(14, 18), 22, *range(27, 32), 36, *range(50, 59))), _DATE)  # from 27, Asia's
_BUILT_IN |= dict.fromkeys(map(str, (*range(18, 22), 32, 33, 45, 46, 47)), _TIME)
_COLUMN = re.compile("[A-Z]{1,3}")
_PAGE_HEADER = re.compile("(?:odd|even|first)(?:Header|Footer)")
_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K[0-9A-F+-]{6}|\d+|[A-Z])')
_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')


class _Workbook(xml_stream.Listener):
    """Hears the workbook's settings, its styles and its shared strings, and then each sheet."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._epoch = datetime(1899, 12, 30, tzinfo=UTC)
        self._formats = dict(_BUILT_IN)
        self._format_of_style: list[str] = []
        self._column = self._last_written = 0
        self._strings: list[str] = []
        self._room = 4 * MAX_CHARACTERS  # for shared strings, of which far fewer can be written out
        self._within: set[str] = set()
        self._cell: Mapping[str, str] = {}
        self._value: list[str] = []
        self._is_in_page_header = False
        self.captions: dict[str, None] = {}  # the sheets' names, headers and footers

    def open(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._within.add(tag)
        if tag in ("c", "si"):
            self._cell, self._value = attributes, []
            self._column = _column_of(attributes.get("r", "")) or self._column + 1
        elif tag == "row":
            self._column = self._last_written = 0
        elif tag == "sheet":
            self.captions[attributes.get("name", "")] = None
        elif tag.endswith("er") and _PAGE_HEADER.fullmatch(tag):
            self._is_in_page_header = True
            self._value = []
        elif tag == "numFmt":
            code = _LITERAL.sub("", attributes.get("formatCode", "")[:255].replace("[h]", "h")).lower()
            self._formats[attributes.get("numFmtId", "")] = (
                _DATE if re.search("[dy]", code) else _TIME if "h" in code else code
            )
        elif tag == "xf" and "cellXfs" in self._within:
            self._format_of_style.append(self._formats.get(attributes.get("numFmtId", ""), ""))
        elif tag == "workbookPr" and attributes.get("date1904") in ("1", "true"):
            self._epoch = datetime(1904, 1, 1, tzinfo=UTC)

    def data(self, text: str) -> None:
        if self._is_in_page_header or (("t" in self._within or "v" in self._within) and "rPh" not in self._within):
            self._value.append(text)

    def shut(self, tag: str) -> None:
        self._within.discard(tag)
        if self._is_in_page_header:
            self._is_in_page_header = False
            self.captions[" ".join(_HEADER_CODE.sub(" ", "".join(self._value)).split())] = None
        elif tag == "si":
            self._strings.append("".join(self._value) if self._room > 0 else "…")
            self._room -= len(self._strings[-1])
        elif tag == "c" and self._value:
            skipped, self._last_written = self._column - self._last_written - 1, self._column
            self._output.write("\t" * min(skipped, MAX_EMPTY_CELLS) + self._shown("".join(self._value)))
            self._output.separate("\t")
        elif tag == "row":
            self._output.separate("\n")

    def _shown(self, value: str) -> str:
        kind, style = self._cell.get("t", "n"), self._cell.get("s", "")
        with suppress(ValueError, IndexError, OverflowError):
            if kind == "s":
                return self._strings[int(value)]
            if kind == "n":
                return self._number(float(value), self._format_of_style[int(style)] if style else "")
        return value

    def _number(self, number: float, number_format: str) -> str:
        if number_format == _DATE:
            moment = self._epoch + timedelta(minutes=round(number * 24 * 60))
            return moment.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
        if number_format == _TIME:
            return "{:02}:{:02}".format(*divmod(round(number * 24 * 60), 60))
        if number.is_integer() and abs(number) < 1e21:
            return f"{number:.0f}".zfill(0 if number_format.strip("0") else len(number_format))  # as in a postcode
        return f"{number:.15g}"


def _column_of(reference: str) -> int:
    """3 for "C7", and 0 if it names none."""
    number = 0
    for letter in found[0] if (found := _COLUMN.match(reference)) else "":
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def read(archive: ZipFile, output: Output) -> None:
    workbook = _Workbook(output)
    for pattern in (r"xl/(?:workbook|styles|sharedStrings)\.xml", r"xl/worksheets/[^/]+\.xml"):
        for name in in_order(archive, pattern):
            xml_stream.feed(archive, name, workbook, output)
    output.write("".join(f"{caption}\n" for caption in workbook.captions))
