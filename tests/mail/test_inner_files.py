"""Electronic invoices, old Office files, and files inside files."""

import base64

import pytest

from gmaild.mail.chosen_files import chosen_files
from tests.mail.test_documents import read
from tests.support import shared
from tests.support.files import outlook_msg, pdf, pdf_with_file, signed, with_files, zipped

BILL = pdf("Bill 88") + b" " * 4096
INVOICE = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<Invoice xmlns="urn:ubl"><Name rfc="AB12">Schäfer &amp; S&#246;hne</Name>
<Binary filename="88.pdf">{base64.encodebytes(BILL).decode()}</Binary>
<Signature>{base64.b64encode(bytes(range(256))).decode()}</Signature></Invoice>""".encode("latin-1")
HOLDERS = {
    "a.xml": INVOICE,
    "unnamed": INVOICE,
    "a.xml.p7m": signed(INVOICE),
    "b.xml.p7m": base64.encodebytes(signed(INVOICE)),
    "a.zip": zipped({"a.xml.p7m": signed(INVOICE)}),
    "hybrid.pdf": pdf_with_file("factur-x.xml", INVOICE),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_an_invoice_gives_its_values_and_its_pdf_however_it_is_wrapped(name):
    text, state = read(HOLDERS[name], name)
    assert (text.removeprefix("Cover\n"), state) == ("AB12\nSchäfer & Söhne\n88.pdf\nBill 88", "read")
    files, shortfall = chosen_files(with_files({name: HOLDERS[name]}), ["application/pdf"])
    assert (files[-1].name, files[-1].content, shortfall) == ("88.pdf", BILL, None)
    assert len(files) == 1 + name.endswith(".pdf")


def test_an_archive_of_every_file_saves_each_once():
    assert [file.name for file in chosen_files(with_files(HOLDERS), ["*"]).files] == list(HOLDERS)


def test_a_pdf_or_xml_file_that_is_broken_is_still_archived_and_read_as_far_as_it_goes():
    broken = {"a.pdf": b"%PDF-1.4 /EmbeddedFile", "a.xml": b"<a>Tom & Jerry"}
    files, shortfall = chosen_files(with_files(broken), ["application/pdf"])
    assert (len(files), shortfall, read(broken["a.xml"], "a.xml")) == (1, None, ("<a>Tom & Jerry", "read"))


def test_xml_reads_no_file_of_this_machine(tmp_path):
    (secret := tmp_path / "secret").write_text("MARMALADE")
    assert (
        "MARMALADE" not in read(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a>&e;</a>'.encode(), "a.xml")[0]
    )


def test_a_mail_that_outlook_saved_gives_its_text_and_its_files():
    saved = outlook_msg("Invoice", "It is attached.", "88.pdf", BILL)
    assert read(saved, "a.msg") == read(saved, "unnamed") == ("Subject: Invoice\n\nIt is attached.\nBill 88", "read")
    assert [file.content for file in chosen_files(with_files({"a.msg": saved}), ["application/pdf"]).files] == [BILL]


@pytest.mark.parametrize(
    "content",
    [
        b"<html><table><tr><td>Refund</td></tr></table>",
        "\ufeff<table><tr><td>Refund".encode("utf-16-le"),
        b'<?xml version="1.0"?><Workbook><Cell><Data>Refund</Data></Cell></Workbook>',
        b"Refund\r\n",
    ],
)
def test_an_xls_that_is_something_else_is_read_as_what_it_is(content):
    assert read(content, "export.xls") == ("Refund", "read")


@pytest.mark.parametrize(("name", "words"), [("letter.doc", "the lazy dog"), ("orders.xls", "PO-7731\tBrass gasket")])
async def test_a_confined_worker_reads_old_office_files(world, name, words):
    box = world.add()
    await world.start()
    sent = box.deliver(with_files({name: (shared("labelled/ordinary") / name).read_bytes()}))
    await world.advance(5)
    found = await world.message(box, sent, "/attachments/0/text")
    assert words in found["text"] and found["state"] == "read"
