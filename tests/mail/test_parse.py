"""MIME in, a Mail out, whatever was sent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmaild.mail import html
from gmaild.mail.headers import MAX_LISTED
from gmaild.mail.mime import MAX_PARTS
from gmaild.mail.parse import parse
from gmaild.mail.words import single_spaced
from tests.support import mail


def multipart(kind, *parts):
    boundary = kind.encode()
    body = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts)
    return b"Subject: s\r\nContent-Type: multipart/%b; boundary=%b\r\n\r\n%b--%b--" % (
        boundary,
        boundary,
        body,
        boundary,
    )


def test_headers_give_addresses_threading_and_the_kind_of_mail():
    headers = {
        "Cc": "Büro <b@x.org>, c@x.org",
        "Message_ID": "<3@x>",
        "In_Reply_To": "<2@x>",
        "References": "<1@x> <2@x>",
    }
    summary = parse(mail(**headers)).summary
    assert [(one.name, one.address) for one in summary.cc] == [("Büro", "b@x.org"), ("", "c@x.org")]
    assert (summary.message_id, summary.in_reply_to, summary.references) == ("<3@x>", "<2@x>", ["<1@x>", "<2@x>"])
    assert (summary.auto_reply, summary.list_mail, summary.damage) == (False, False, None)
    assert parse(mail(Auto_Submitted="auto-replied")).summary.auto_reply
    assert parse(mail(List_Id="<news.x.org>")).summary.list_mail


def test_text_and_html_are_found_however_deep_and_beside_an_empty_part():
    both = multipart("alternative", b"\r\nplain", b"Content-Type: text/html\r\n\r\n<b>rich</b>")
    found = parse(multipart("mixed", multipart("related", both, b"Content-Type: image/png\r\n\r\n")))
    assert (found.text.strip(), found.html.strip()) == ("plain", "<b>rich</b>")


@pytest.mark.parametrize("charset", ["iso-2022-jp", "shift_jis", "gbk", "utf-16"])
def test_a_charset_is_decoded_once(charset):
    assert (
        parse(f"Content-Type: text/plain; charset={charset}\r\n\r\n".encode() + "日本".encode(charset)).text == "日本"
    )


def test_quoted_printable_is_decoded_once():
    raw = b"Content-Transfer-Encoding: quoted-printable\r\n\r\nhttps://x.example/?id=3D247164"
    assert parse(raw).text.strip() == "https://x.example/?id=247164"


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        (b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n!!!A", "bad_encoding"),
        (b"Content-Type: text/plain; charset=iso-2022-kr\r\n\r\ntext", "bad_encoding"),
        (b"Content-Type: text/plain; charset=utf-8\r\n\r\n\xff", "bad_encoding"),
        ('Content-Disposition: attachment; filename="=?koi8-ré?Q?a?=.pdf"\r\n\r\nx'.encode(), None),
        (b"Content-Type: multipart/mixed; boundary=never\r\n\r\nx", "bad_structure"),
    ],
)
def test_one_bad_part_does_not_spoil_the_rest(part, damage):
    found = parse(multipart("mixed", part, b"\r\nstill here"))
    assert (found.summary.subject, "still here" in found.text, found.summary.damage) == ("s", True, damage)


def test_mail_past_a_limit_gives_what_could_be_read():
    wide = parse(multipart("mixed", b"\r\nfirst", *[b"Content-Type: a/b\r\n\r\n"] * (MAX_PARTS + 1)))
    assert (wide.text.strip(), len(wide.files), wide.summary.damage) == ("first", MAX_LISTED, "too_complex")
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d.\r\n\r\n--%d.\r\n" % (n, n) for n in range(3000))
    deep = parse(b"Subject: deep\r\n" + nested).summary
    assert (deep.subject, deep.damage) == ("deep", "too_complex")
    assert parse(b"\r\n" + b"a" * (5 << 20)).summary.damage == "too_large"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<head><title>T</title><style>p{}</style></head><p>One<p>Two &amp; <b>th</b>ree", "One\nTwo & three"),
        ("<table><tr><td>a<td>b<tr><td>c</table>", "a b\nc"),
        ('<div><span style="DISPLAY: none">preview<i>x</div>shown<img hidden>too', "showntoo"),
        ("<!--[if mso]>old<![endif]--><![odd]>text<script>a<b</script>", "text"),
        ("<a " + " ".join(f"a{n}" for n in range(50_000)) + ">link</a>", "link"),
        ("<div>" + "".join(f"<b a{n}>" for n in range(9000)) + "</div>" + "<p>x" * 9000, "\n".join("x" * 9000)),
        ("ends in a tag <a <a <a", "ends in a tag"),
    ],
    ids=range(7),
)
def test_html_gives_the_text_that_a_reader_sees(markup, text):
    assert html.read(markup).text == text


@pytest.mark.parametrize("before", ['<a href="https://a.example">x', "<div hidden>", "<b>" * 900, "<pre>", "<!--", ""])
def test_one_mail_leaves_nothing_in_the_html_parser_for_the_next(before):
    html.read(before)
    assert html.read("<p>one\ntwo<p>three") == ([("", "one two"), ("", "three")], [], True, [])


@pytest.mark.parametrize(("breaks", "blank"), [(1, 0), (2, 1), (3, 2), (4, 2), (10**6, 2)])
def test_preformatted_text_keeps_two_blank_lines_at_most(breaks, blank):
    lines = html.read("<pre>a" + " \n" * breaks + " b").lines
    assert [line for _, line in lines] == ["a", *[""] * blank, "b"]


@given(st.text(st.sampled_from([*filter(str.isspace, map(chr, range(0x10000))), *"   aé"])))
def test_every_kind_of_space_is_made_single(text):
    assert single_spaced(text) == " ".join(text.split())


@given(st.lists(st.tuples(st.integers(0, 700), st.binary(max_size=6)), max_size=6))
def test_damaged_mail_never_raises(edits):
    raw = bytearray(mail("Grüße", html="<p>x", files={"é.pdf": b"x"}))
    for place, replacement in edits:
        raw[place : place + 3] = replacement
    found = parse(bytes(raw))
    assert len(found.files) == len(found.summary.attachments)


@pytest.mark.parametrize(
    "words", [b"=?UTF-8?B?0KHR?=\r\n =?UTF-8?B?h9GR0YI=?=", b"=?utf-8?q?=D0=A1=D1?= =?UTF-8?B?h9GR0YI=?="]
)
def test_a_character_that_is_split_between_encoded_words_is_whole(words):
    summary = parse(b"Subject: Re: %b 7\r\nFrom: %b <a@x.org>\r\n\r\n" % (words, words)).summary
    assert (summary.subject, summary.sender.name) == ("Re: Счёт 7", "Счёт")


def test_a_character_that_is_split_between_the_pieces_of_a_file_name_is_whole():
    head = b"Content-Disposition: attachment;\r\n filename*0*=UTF-8''%D0%A1%D1;\r\n filename*1*=%87%D1%91%D1%82.pdf"
    assert parse(multipart("mixed", head + b"\r\n\r\nx")).summary.attachments[0].filename == "Счёт.pdf"
