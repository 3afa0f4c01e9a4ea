"""The text of a PDF, with the values of its form."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gmaild.mail.documents.limits import MAX_PAGES, Encrypted, Output, PastLimit

_NEEDS_PASSWORD = (4, 5)  # PDFium's error codes
_LINE_END_HYPHEN = "\ufffe"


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


def read(content: bytes, output: Output) -> None:
    with closing(_open(content)) as document:
        document.init_forms()
        for number in range(len(document)):
            if number == MAX_PAGES:
                raise PastLimit
            output.spend()
            if document.formenv:
                with closing(document[number]) as page:  # its values are text only once it has been loaded again
                    page.flatten()
            with closing(document[number]) as page, closing(page.get_textpage()) as text:
                output.write(text.get_text_range().replace(_LINE_END_HYPHEN, "").replace("\r\n", "\n"))
                output.separate("\n")
