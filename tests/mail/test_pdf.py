"""A PDF gives all the words that a person sees on it, and says so when some are only a picture."""

import pytest

from tests.mail.test_documents import read
from tests.support.files import pdf, raw_pdf, with_files

STAMP = "BT /F 10 Tf 40 20 Td (Scanned) Tj ET"
PICTURE = ("/Subtype/Image/Width 1/Height 1/BitsPerComponent 8/ColorSpace/DeviceGray", "x")
FONT = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
LOOK = (f"/Subtype/Form/BBox[0 0 200 20]{FONT}", "BT /F 10 Tf 2 5 Td (Approved) Tj ET")


@pytest.mark.parametrize(
    ("note", "text"),
    [
        ("/Subtype/Stamp/AP<</N 5 0 R>>", "Approved"),
        ("/Subtype/FreeText/Contents(Approved)/AP<</N 5 0 R>>", "Approved"),
        ("/Subtype/Text/Contents(Call first)", "Call first"),
        ("/Subtype/Text/F 2/Contents(Hidden)", ""),
    ],
)
def test_what_is_typed_or_stamped_on_a_page_is_read_once(note, text):
    found, state = read(raw_pdf(STAMP, f"/Annots[<</Rect[100 700 300 720]{note}>>]", more=[LOOK]))
    assert (found.replace("Scanned", "").strip(), state) == (text, "read")


@pytest.mark.parametrize(
    ("drawn", "found"),
    [
        ("q 595 0 0 842 0 0 cm /I Do Q", ("", "empty")),
        (f"q 595 0 0 842 0 0 cm /I Do Q {STAMP}", ("Scanned", "cut")),
        (f"q 50 0 0 50 0 700 cm /I Do Q {STAMP}", ("Scanned", "read")),
    ],
)
def test_a_scan_is_not_called_read(drawn, found):
    assert read(raw_pdf(drawn, more=[PICTURE])) == found


def test_a_page_that_will_not_load_spoils_no_other_and_a_blank_one_is_no_fault():
    assert read(pdf("One", "Two", "Three").replace(b"Kids[3 0 R", b"Kids[99 0 R")) == ("Two\nThree", "cut")
    assert read(pdf("One", "", "Three")) == ("One\nThree", "read")


async def test_a_word_that_is_broken_at_a_hyphen_is_found_in_both_forms(world):
    box = world.add()
    await world.start()
    sent = box.deliver(with_files({"a.pdf": pdf("For invoice INV-\n2024/001 some-\nthing is well-\nknown")}))
    await world.advance(5)
    assert "INV-2024/001 something" in (await world.message(box, sent, "/attachments/0/text"))["text"]
    assert [await world.found(words) for words in ("INV-2024/001", "something", "well-known")] == [[sent]] * 3
