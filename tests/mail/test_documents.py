"""The text inside files."""

import json
import unicodedata
from itertools import count

import pytest

from gmaild.mail import file_types
from gmaild.mail.documents import limits
from gmaild.mail.documents.extract import File, text_of
from tests.support import shared
from tests.support.files import W, docx, pdf, with_files, zipped


def read(content, name="", charset=""):
    found = text_of(File(content, file_types.detect(content, name, "application/octet-stream"), charset))
    return found.text, found.state


def flat(text):
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def test_public_documents_give_their_words_or_say_why_not():
    folder, wrong = shared("labelled/documents"), []
    for name, right in json.loads((folder / "expected.json").read_text()).items():
        if "files" not in right:
            text, state = read((folder / name).read_bytes(), name, right.get("charset", ""))
            has_words = all(flat(words) in flat(text) for words in right["words"])
            has_absent = any(flat(words) in flat(text) for words in right.get("absent", []))
            whole = "cut" if name == "testPPT_various2.pptx" else "read"  # it embeds objects of other programs
            if not has_words or has_absent or state not in ([whole] if right["readable"] else ["empty", "encrypted"]):
                wrong.append(name)
    assert wrong == []


def locked(archive):
    """Sets the flag for encryption on a zip's last member."""
    at = archive.rindex(b"PK\x01\x02") + 8
    return archive[:at] + b"\1" + archive[at + 1 :]


@pytest.mark.parametrize(
    ("content", "name", "text", "state"),
    [
        (zipped({"a.docx": docx("One"), "b.zip": zipped({"c": pdf("Two")}), "d.png": b"a"}), "", "One\nTwo", "read"),
        (
            zipped({"m.eml": with_files({"a.txt": b"Inner"}, "Hi", "Outer")}),
            "",
            "Subject: Hi\n\nOuter\n\nInner",
            "read",
        ),
        (zipped({"broken.pdf": b"%PDF-", "a.txt": b"One"}), "", "One", "cut"),
        (locked(zipped({"a.txt": b"One"})), "", "", "encrypted"),
        (zipped({"a": zipped({"b": zipped({"c": zipped({"d.txt": b"Deep"})})})}), "", "", "cut"),
        (
            b"BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Review\nDESCRIPTION:Bring it\nEND:VEVENT",
            "",
            "Review\nBring it",
            "read",
        ),
        (b"<meta charset=latin1><p>Gr\xfc\xdfe<script>x</script>", "a.html", "Grüße", "read"),
        ("Müller;Köln".encode("cp1252"), "a.csv", "Müller;Köln", "read"),
        (b"Ann,paid\rBob,open\r\nCy,open", "a.csv", "Ann,paid\nBob,open\nCy,open", "read"),
        (zipped({"a.txt": b"One", "contract.doc": b"\xd0\xcf\x11\xe0"}), "", "One", "cut"),
        (zipped({"a.txt": b"One", ".DS_Store": b"\0"}), "", "One", "read"),
        (zipped({"README": b"One"}), "", "", "unsupported"),
        (
            b"BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Out\nEND:VEVENT\n"
            b"BEGIN:VEVENT\nSUMMARY:Zur\xc3\n \xbcck\nEND:VEVENT",
            "",
            "Out\nZurück",
            "read",
        ),
        (pdf(""), "", "", "empty"),
        (b"%PDF-1.4 and no more", "", "", "failed"),
        (b"\x89PNG\r\n", "a.txt", "", "unsupported"),
    ],
    ids=count(),
)
def test_each_file_gives_its_text_or_the_reason(content, name, text, state):
    found = read(content, name)
    assert found[1] == state and found[0].endswith(text) and bool(found[0]) == bool(text)


def workbook(rows, **more):
    formats = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 14, 20, 57, 164))
    parts = {
        "[Content_Types].xml": "<a/>",
        "xl/workbook.xml": "<a/>",
        "xl/styles.xml": f'<a><numFmt numFmtId="164" formatCode="00000"/><cellXfs>{formats}</cellXfs></a>',
        "xl/sharedStrings.xml": "<a><si><t>Due</t></si></a>",
        "xl/worksheets/sheet1.xml": "<a>" + "".join(f"<row>{row}</row>" for row in rows) + "</a>",
    }
    return zipped(parts | more)


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        ('<c t="s"><v>0</v></c><c s="1"><v>46388</v></c><c s="3"><v>46388</v></c>', "Due\t2027-01-01\t2027-01-01"),
        ("<c><v>19.989999999999998</v></c><c><v>4.1e15</v></c>", "19.99\t4100000000000000"),
        ('<c s="2"><v>0.395833333333333</v></c><c s="4"><v>1067</v></c>', "09:30\t01067"),
        ('<c r="A2"><v>1</v></c><c r="B2" s="1"/><c r="D2"><v>500</v></c>', "1\t\t\t500"),
        ('<c r="B2"><v>500</v></c>', "\t500"),
    ],
)
def test_a_spreadsheet_gives_each_value_in_its_column_as_a_person_reads_it(cells, line):
    assert read(workbook(["<c><v>2</v></c>", cells])) == (f"2\n{line}", "read")


def test_hidden_words_and_outside_entities_stay_out(tmp_path):
    (secret := tmp_path / "secret").write_text("SECRET")
    runs = "<w:r><w:rPr><w:vanish/></w:rPr><w:t>Hidden</w:t></w:r><w:r><w:t>Seen&e;</w:t></w:r>"
    document = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{secret.as_uri()}">]><d xmlns:w="{W}"><w:p>{runs}</w:p></d>'
    assert read(zipped({"[Content_Types].xml": "<a/>", "word/document.xml": document}))[0] == "Seen"


def test_a_file_past_a_limit_gives_its_start_and_says_cut(monkeypatch):
    text, state = read(docx("a " * limits.MAX_CHARACTERS))
    assert (len(text), state) == (limits.MAX_CHARACTERS - 1, "cut")
    monkeypatch.setattr("gmaild.mail.documents.pdf.MAX_PAGES", 2)
    assert read(pdf("One", "Two", "Three")) == ("One\nTwo", "cut")
    assert read(zipped({f"{number}.txt": b"a" for number in range(limits.MAX_MEMBERS + 1)}))[1] == "cut"


def test_a_spreadsheet_gives_its_notes_and_text_boxes():
    notes = "<a>" + "".join(f"<comment><r><t>{text}</t></r></comment>" for text in ("Late", "Paid")) + "</a>"
    more = {"xl/comments1.xml": notes, "xl/drawings/drawing1.xml": "<a><p><r><t>Draft</t></r></p></a>"}
    assert read(workbook(["<c><v>2</v></c>"], **more)) == ("2\nLate\nPaid\nDraft", "read")


def test_a_workbook_gives_its_sheets_names_and_headers_also_inside_a_document():
    more = {
        "xl/workbook.xml": '<a><sheet name="Arrears"/></a>',
        "xl/worksheets/sheet2.xml": '<a><oddHeader>&amp;C&amp;"Arial,Bold"&amp;12Draft &amp;P</oddHeader></a>',
    }
    book = workbook(["<c><v>2</v></c>"], **more)
    assert read(book) == ("2\nArrears\nDraft", "read")
    outer = {"[Content_Types].xml": "<a/>", "word/document.xml": "<d><p><t>See</t></p></d>"}
    assert read(zipped(outer | {"word/embeddings/Sheet.xlsx": book})) == ("See\n2\nArrears\nDraft", "read")
    assert read(zipped(outer | {"word/embeddings/oleObject1.bin": file_types.OLE})) == ("See", "cut")


def test_an_rtf_gives_the_words_in_its_text_boxes_once():
    box = r"{\shp{\*\shpinst\shpleft1{\sp{\sn shapeType}{\sv 202}}{\shptxt Boxed\par}}"
    box += r"{\shprslt{\*\do{\dptxbxtext Boxed}}}}"
    text, state = read(rf"{{\rtf1 Before {box}after}}".encode())
    assert (text.split(), state) == (["Before", "Boxed", "after"], "read")
