"""Folds text so that search ignores case and accents, and finds words in scripts that have no spaces."""

import re
import unicodedata

MARK = "\ue000"  # begins the words that gmaild itself puts in the index, so `fold` takes it out of mail
_ACCENTS = re.compile(f"[\u0300-\u036f\u00ad\u200b-\u200d\ufe00-\ufe0f{MARK}]+")  # and invisible marks inside words
_PIECE = re.compile(r".{1,64}(?:\s|\Z)|.{1,64}", re.DOTALL)  # normalising takes the square of a run of accents
_ASCII_SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f"
_SPACES = _ASCII_SPACES + "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i"}  # accented letters that Unicode does not decompose
_UNSPACED = re.compile(  # Thai and Lao, kana, Han, Hangul
    "[\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+"
)


def fold(text: str) -> str:
    """Each character of an unspaced script becomes a word, so any run of them can be found as a phrase."""
    if text.isascii():
        return text.lower()
    text = "".join(map(_fold_piece, _PIECE.findall(text)))
    for stroked, plain in _STROKED.items():
        text = text.replace(stroked, plain)
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)


def _fold_piece(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def single_spaced(text: str) -> str:
    """As " ".join(text.split()), which makes an object of every word and so takes twenty times a text's memory."""
    for space in _ASCII_SPACES if text.isascii() else _SPACES:
        if space in text:
            text = text.replace(space, " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.strip()


def label_key(name: str) -> str:
    """Gmail's search writes the label "Big Clients/Acme" as big-clients-acme."""
    return re.sub(r"[\s/-]+", "-", unicodedata.normalize("NFC", name).strip().casefold())
