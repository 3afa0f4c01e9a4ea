"""What a file really is, and what is inside winmail.dat and signed mail."""

import codecs
import json
from email import message_from_bytes, policy

import pytest
from asn1crypto import cms

from gmaild.mail import file_types
from gmaild.mail.attachments import safe_name
from gmaild.mail.parse import Place, parse
from tests.support import BOUNCE, mail, shared
from tests.support.files import docx, pdf, tnef, with_files, zipped


def attached(read):
    return [file.filename for file in read.summary.attachments if not file.inline]


def in_cms(kind, content):
    return with_files({"smime.p7m": cms.ContentInfo({"content_type": kind, "content": content}).dump()}, text="")


def test_public_envelopes_give_up_their_text_and_their_files():
    folder = shared("labelled/documents")
    for name, right in json.loads((folder / "expected.json").read_text()).items():
        if "files" in right:
            content = (folder / name).read_bytes()
            read = parse(content if name.endswith(".eml") else with_files({"winmail.dat": content}))
            assert set(right["files"]) <= {file.filename for file in read.summary.attachments}, name
            assert [words for words in right["words"] if words not in " ".join(read.text.split())] == [], name


def test_files_from_an_envelope_come_last_so_that_no_index_moves():
    outer = message_from_bytes(with_files({"winmail.dat": tnef({"bill.pdf": pdf("a")})}), policy=policy.default)
    outer.add_attachment(message_from_bytes(with_files({"inner.txt": b"a"}), policy=policy.default), filename="m.eml")
    read = parse(outer.as_bytes())
    assert [file.filename for file in read.summary.attachments] == ["winmail.dat", "m.eml", "inner.txt", "bill.pdf"]
    assert (attached(read), read.files[3].content()) == (["m.eml", "inner.txt", "bill.pdf"], pdf("a"))


def test_an_envelopes_text_is_added_unless_the_mail_says_the_same():
    wrapped = {"winmail.dat": tnef({}, "Please cancel order 88.")}
    texts = [parse(with_files(wrapped, text=text)).text for text in ("", "Please cancel order 88.")]
    assert [text.strip() for text in texts] == ["Please cancel order 88."] * 2


def test_an_envelope_that_does_not_open_stays_an_attachment_and_says_so():
    read = parse(with_files({"smime.p7m": b"0\x80 broken"}))
    assert (attached(read), read.summary.damage) == (["smime.p7m"], "bad_structure")


def test_signed_mail_is_opened_and_encrypted_mail_says_that_it_is():
    inner = {"content_type": "data", "content": mail(text="Cancel order 88.", files={"a.pdf": b"%PDF-"})}
    nothing = {"version": "v1", "digest_algorithms": [], "signer_infos": []}
    signed = parse(in_cms("signed_data", nothing | {"encap_content_info": inner}))
    assert (signed.text.strip(), attached(signed), signed.summary.encrypted) == ("Cancel order 88.", ["a.pdf"], False)
    secret = {"content_type": "data", "content_encryption_algorithm": {"algorithm": "aes128_cbc"}}
    sealed = in_cms("enveloped_data", {"version": "v0", "recipient_infos": [], "encrypted_content_info": secret})
    for raw in (sealed, mail(text="-----BEGIN PGP MESSAGE-----\n\nabc\n")):
        assert parse(raw).summary.encrypted


def test_what_no_person_attached_is_inline():
    signature = with_files({"smime.p7s": b"a", "return.pdf.p7s": b"a"}, kind="application/pkcs7-signature")
    assert (attached(parse(signature)), attached(parse(BOUNCE))) == (["return.pdf.p7s"], [])


def test_a_uuencoded_part_is_decoded():
    raw = b"Content-Type: application/pdf\nContent-Transfer-Encoding: x-uuencode\n\n" + codecs.encode(pdf("a"), "uu")
    for sent in (raw, raw.replace(b"\n", b"\r\n").rstrip()):
        assert parse(sent).files[0].content() == pdf("a")


@pytest.mark.parametrize(
    ("content", "name", "kind"),
    [
        (pdf("a"), "photo.jpg", file_types.PDF),
        (docx("a"), "letter.zip", file_types.DOCX),
        (zipped({"a.docx": docx("a")}), "letter.docx", file_types.ZIP),
        (b"a,b", "Table.CSV", "text/csv"),
        (b"a,b", "table", "a/b"),
    ],
    ids=range(5),
)
def test_a_file_is_known_by_its_bytes_then_its_name_then_its_type(content, name, kind):
    assert file_types.detect(content, name, "a/b") == kind


def test_a_long_name_keeps_its_suffix():
    assert safe_name("請求書" * 600 + ".pdf") == ("請求書" * 16 + "請求", ".pdf")


def test_a_mail_has_one_fingerprint_direct_and_through_a_group():
    def fingerprint(subject="Order", text="Ten more.", html="<p>Ten more.</p>", sender="pat@example.org", **headers):
        raw = mail(subject, text, sender, html, Message_ID="<5@example.org>", **headers)
        return parse(raw, Place("sam@acme.com", frozenset({"acme.com"}))).summary.fingerprint

    group = {"X_Google_Group_Id": "1", "List_ID": "<sales.acme.com>", "X_Original_From": "pat@example.org"}
    footer = "To leave, write to sales+unsubscribe@acme.com."
    text, html = f"Ten more.\n\n-- \n{footer}", f"<p>Ten more.</p>\n\n<p></p>\n\n-- <br />\n{footer}"
    assert fingerprint("[Sales] Order", text, html, "Pat via Sales <sales@acme.com>", **group) == fingerprint()
    assert fingerprint(text="Ten more.\n-- \nOr rather, none.", **group) != fingerprint()


@pytest.mark.parametrize(
    "written", ["1@a.org 2@a.org", "<1@a.org>,<2@a\n .org>", "=?utf-8?q?=3C1@a.org=3E_<2@a.org>?="]
)
def test_reply_ids_that_are_written_oddly_are_read(written):
    assert parse(f"References: {written}\n\n".encode()).summary.references == ["<1@a.org>", "<2@a.org>"]


def test_invisible_padding_stays_out_of_the_snippet():
    page = "<div>Sale" + "&zwnj;&nbsp;&#847;" * 400 + "</div><p>می\u200cخواهم</p>"
    assert parse(f"Content-Type: text/html\n\n{page}".encode()).summary.snippet == "Sale می\u200cخواهم"
