"""Mailers fold a long header in the middle of a character. The parser decodes each piece alone, and would lose it."""

import base64
import re
from email.errors import HeaderParseError
from email.header import decode_header
from urllib.parse import unquote_to_bytes

import webencodings

_WORD = rb"=\?utf-8\?[bq]\?[!->@-~]{0,998}\?="
_WORDS = re.compile(rb"%b(?:(?:\r?\n)?[ \t]{1,20}%b){1,50}" % (_WORD, _WORD), re.IGNORECASE)
_NAME_PIECE = re.compile(r'name\*([0-9]{1,3})\*="?([^;\s"]*)', re.IGNORECASE)


def join_words(head: bytes) -> bytes:
    """Makes one RFC 2047 word of each run of them."""
    return _WORDS.sub(_as_one_word, head)


def _as_one_word(run: re.Match[bytes]) -> bytes:
    try:
        pieces = decode_header(" ".join(run[0].decode().split()))
    except HeaderParseError:
        return run[0]
    return b"=?utf-8?b?%b?=" % base64.b64encode(b"".join(piece for piece, _ in pieces))


def continued_name(header: str) -> str:
    """A file name that RFC 2231 spreads over several parameters, or nothing."""
    pieces = sorted((int(number), text) for number, text in _NAME_PIECE.findall(header))
    charset, _, rest = "".join(text for _, text in pieces).partition("'")
    encoding = webencodings.lookup(charset) or webencodings.UTF8
    return webencodings.decode(unquote_to_bytes(rest.partition("'")[2]), encoding)[0]
