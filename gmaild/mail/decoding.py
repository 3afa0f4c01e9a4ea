"""Bytes to text, in the charset that the mail names. Nothing is guessed: what does not decode becomes U+FFFD."""

import binascii
import re
from contextlib import suppress
from itertools import groupby

import webencodings

UNDECODED = "\ufffd"
_ASCII = ("us-ascii", "ascii")  # a browser would take these for windows-1252, but mailers mean UTF-8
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
    encoding = (None if charset.lower() in _ASCII else webencodings.lookup(charset)) or webencodings.UTF8
    try:
        return webencodings.decode(content, encoding, errors="strict")[0], True
    except UnicodeError:
        return webencodings.decode(content, encoding)[0], False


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
