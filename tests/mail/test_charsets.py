"""Text that names no charset, or whose charset has more letters than its standard."""

import pytest

from gmaild.mail.chosen_files import chosen_files
from gmaild.mail.parse import parse
from tests.mail.test_documents import read
from tests.support.files import pdf, with_files, zipped


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        ("Müller & Söhne;Köln;129,50 €\nCafé Lumière;Orléans", "cp1252"),
        ("¿Cuándo llega el envío, señor?", "cp1252"),
        ("Zażółć gęślą jaźń;Łódź", "cp1250"),
        ("Счёт на оплату;Москва", "cp1251"),
        ("請求書;株式会社山田商事;①東京都", "cp932"),
        ("請求書をお送りします", "iso2022_jp"),
        ("Müller;Köln", "utf-16"),
        ("Müller;Köln", "utf-8-sig"),
    ],
)
def test_a_file_and_a_body_that_name_no_charset_keep_their_letters(text, charset):
    assert read(text.encode(charset), "a.csv") == (text, "read")
    mail = parse(b"Subject: Hi\n\n" + text.encode(charset))
    assert (mail.text, mail.summary.damage) == (text, None)


def test_iso_2022_jp_has_the_characters_that_windows_adds():
    jis = b"\x1b$B-!-j|b\x1b(I1\x1b$B;3ED\x1b(B ok"
    mail = parse(b"Content-Type: text/plain; charset=ISO-2022-JP\n\n" + jis)
    assert mail.text == "①㈱髙ｱ山田 ok"


@pytest.mark.parametrize(
    ("name", "charset"),
    [
        ("Rechnung März.pdf", "utf-8"),
        ("Rechnung März Müller.pdf", "cp850"),
        ("請求書.pdf", "cp932"),
        ("Счёт на оплату.pdf", "cp866"),
    ],
)
def test_a_zips_unmarked_names_keep_their_letters(name, charset):
    raw = name.encode(charset)
    archive = zipped({"x" * len(raw): pdf("Bill")}).replace(b"x" * len(raw), raw)
    assert [file.name for file in chosen_files(with_files({"a.zip": archive}), ["application/pdf"]).files] == [name]
