"""The text of a PDF, with the values of its form and what has been typed or stamped onto it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

from gmaild.mail.documents.limits import MAX_PAGES, Encrypted, Output, PastLimit
from gmaild.model import TextState
from gmaild.sandbox.faults import third_party_parser

_NEEDS_PASSWORD = (4, 5)  # PDFium's error codes
_LINE_END_HYPHEN = "\ufffe"
_BROKEN_WORD = re.compile(f"([^\\s{_LINE_END_HYPHEN}]{{0,60}}){_LINE_END_HYPHEN}([^\\s{_LINE_END_HYPHEN}]{{0,60}})")
_LONGEST_STAMP = 200  # characters that a scanner may add to its picture of a page
_SHAPES_IN_A_LINE = 50  # a page with more, and no text, has its letters drawn as shapes


def files_in(content: bytes) -> Iterator[tuple[str, bytes]]:
    if b"/EmbeddedFile" in content:  # so that archiving an ordinary PDF never depends on parsing it
        with closing(_open(content)) as document:
            for file in map(document.get_attachment, range(document.count_attachments())):
                yield file.get_name(), bytes(file.get_data())


def _open(content: bytes) -> Any:
    import pypdfium2

    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        raise Encrypted if error.err_code in _NEEDS_PASSWORD else error from None


def read(content: bytes, output: Output) -> set[TextState]:
    """Returns what kept some pages from being read."""
    problems: set[TextState] = set()
    with closing(_open(content)) as document:
        document.init_forms()
        for number in range(len(document)):
            if number == MAX_PAGES:
                raise PastLimit
            output.spend()
            problem: TextState | None = "failed"
            with third_party_parser():
                problem = "empty" if _read_page(document, number, output) else None
            problems.update([problem] if problem else [])
    return problems


def _read_page(document: Any, number: int, output: Output) -> bool:
    """Returns True if the page is only a picture."""
    from pypdfium2 import raw

    with ExitStack() as stack:
        page = stack.enter_context(closing(document[number]))
        if notes := list(_notes(page)):  # what they show is text only once the page has been loaded again
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            stack.close()
            page = stack.enter_context(closing(document[number]))
        text = stack.enter_context(closing(page.get_textpage())).get_text_range()
        shown = " ".join(text.split())
        unshown = [note for note in dict.fromkeys(notes) if " ".join(note.split()) not in shown]
        for piece in (_with_hyphens_settled(text, output), *unshown):
            output.write(piece.replace("\r\n", "\n"))
            output.separate("\n")
        return len(shown) < _LONGEST_STAMP and _is_picture(page, has_text=bool(shown))


def _notes(page: Any) -> Iterator[str]:
    """Yields the text of each annotation that is not a link, which may be empty."""
    from pypdfium2 import raw

    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        if raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_LINK:
            is_hidden = raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW)
            size = raw.FPDFAnnot_GetStringValue(annotation, b"Contents", None, 0)
            buffer = (raw.FPDF_WCHAR * (size // 2))()
            raw.FPDFAnnot_GetStringValue(annotation, b"Contents", buffer, size)
            yield "" if is_hidden else bytes(buffer)[:-2].decode("utf-16-le", "replace")
        raw.FPDFPage_CloseAnnot(annotation)


def _with_hyphens_settled(text: str, output: Output) -> str:
    """A hyphen at a line's end may belong to the word. The text has the likelier form, and the index has both."""

    def settle(broken: re.Match[str]) -> str:
        before, after = broken.groups()
        forms = [before + after, f"{before}-{after}"]
        is_one_word = before[-1:].islower() and after[:1].islower()
        output.other_spellings[forms[is_one_word]] = None
        return forms[not is_one_word]

    text = text.replace("\xad\r\n", _LINE_END_HYPHEN).replace("\xad", "-")  # a PDF has only those that it draws
    return _BROKEN_WORD.sub(settle, text) if _LINE_END_HYPHEN in text else text


def _is_picture(page: Any, *, has_text: bool) -> bool:
    from pypdfium2 import raw

    objects = list(islice(page.get_objects(), 100 * _SHAPES_IN_A_LINE))
    images = [one for one in objects if one.type == raw.FPDF_PAGEOBJ_IMAGE]
    if not has_text:
        return bool(images) or len(objects) > _SHAPES_IN_A_LINE
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in (one.get_bounds() for one in images))
    return bool(area > page.get_width() * page.get_height() / 2)
