"""Bytes to text, in the charset that the mail names, or else the likeliest. What does not decode becomes U+FFFD."""

import binascii
import codecs
import re
from contextlib import suppress
from itertools import groupby

import webencodings

UNDECODED = "\ufffd"
_ASCII = ("us-ascii", "ascii")  # a browser would take these for windows-1252, but mailers mean UTF-8
_SAVED_BY_PROGRAMS = "utf-8 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 koi8-r"
_EAST_ASIAN = "cp932 euc-jp gb18030 cp949 big5"
IN_ZIPS = "utf-8 cp437 cp850 cp852 cp866"
_PRIORS = {"cp1252": 1.9}  # a few accents fit several code pages, and this one is by far the commonest
_JIS_RUN = re.compile(rb"\x1b(?:\$[@B]((?:[!-~]{2})*+)|\(I([!-_]*+)|\([BJ])")
_ENCODED_WORD = re.compile(r"=\?([^?\s*]{1,40})(?:\*[\w-]{1,20})?\?([bq])\?([^?]*)\?=", re.IGNORECASE)


def utf8(content: bytes) -> str:
    return content.decode(errors="replace").replace("\0", UNDECODED)


def decode(content: bytes, charset: str) -> tuple[str, bool]:
    """The text, and whether all of it decoded. It never holds NUL, which databases and C programs cannot take."""
    text, is_whole = _decode(content, charset)
    return text.replace("\0", UNDECODED), is_whole


def _decode(content: bytes, charset: str) -> tuple[str, bool]:
    if charset.lower().endswith("utf-7"):  # browsers refuse it, and Exchange still sends it
        text = content.decode("utf-7", "replace").encode(errors="replace").decode()
        return text, UNDECODED not in text
    encoding = None if charset.lower() in _ASCII else webencodings.lookup(charset)
    if encoding.name == "iso-2022-jp" if encoding else b"\x1b$B" in content:
        content = _JIS_RUN.sub(_as_cp932, content)
        encoding = webencodings.lookup("shift_jis")
    encoding = encoding or webencodings.Encoding("", codecs.lookup(likeliest_charset(content)))
    try:
        return webencodings.decode(content, encoding, errors="strict")[0], True
    except UnicodeError:
        return webencodings.decode(content, encoding)[0], False


def likeliest_charset(content: bytes, among: str = _SAVED_BY_PROGRAMS) -> str:
    with suppress(UnicodeError):  # nearly all text, which then costs none of chardet's 30 MB
        content.decode()
        return "utf-8"
    import chardet

    candidates = f"{among} {_EAST_ASIAN}".split()
    guesses = chardet.detect_all(content, ignore_threshold=True, compat_names=False, include_encodings=candidates)
    best = max(guesses, key=lambda one: one["confidence"] * _PRIORS.get(one["encoding"] or "", 1))
    return best["encoding"] or "utf-8"


def _as_cp932(run: re.Match[bytes]) -> bytes:
    """Windows puts NEC's and IBM's characters into ISO-2022-JP, and Python knows them only in CP932."""
    pairs = run[1] or b""
    shifted = bytearray(katakana | 0x80 for katakana in run[2] or b"")
    for row, cell in zip(pairs[::2], pairs[1::2], strict=True):
        shifted.append((row + 1) // 2 + (0x70 if row < 0x5F else 0xB0))
        shifted.append(cell + (0x1F + (cell >= 0x60) if row % 2 else 0x7E))
    return bytes(shifted)


def decode_words(value: str) -> str:
    """RFC 2047. Neighbouring words are decoded together, since mailers fold in the middle of a character."""
    if "=?" not in value:
        return value
    pieces: list[tuple[str, bytes]] = []  # each with its charset, which is empty for plain text
    position = 0
    for word in _ENCODED_WORD.finditer(value):
        with suppress(ValueError):
            content = _unpack(word[2], word[3].encode())
            between = value[position : word.start()]
            if between.strip() or not position:
                pieces.append(("", between.encode()))
            pieces.append((word[1].lower(), content))
            position = word.end()
    pieces.append(("", value[position:].encode()))
    runs = groupby(pieces, key=lambda piece: piece[0])
    return "".join(_decode_run([content for _, content in run], charset) for charset, run in runs)


def _unpack(encoding: str, text: bytes) -> bytes:
    return binascii.a2b_qp(text, header=True) if encoding in "qQ" else binascii.a2b_base64(text + b"==")


def _decode_run(contents: list[bytes], charset: str) -> str:
    return decode(b"".join(contents), charset)[0]
