"""Folds text so that search ignores case and accents, and finds words in scripts that have no spaces."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d\ufe00-\ufe0f]+")  # and the invisible marks inside words
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i"}  # accented letters that Unicode does not decompose
_UNSPACED = re.compile(  # Thai and Lao, kana, Han, Hangul
    "[\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+"
)


def fold(text: str) -> str:
    """Each character of an unspaced script becomes a word, so any run of them can be found as a phrase."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    for stroked, plain in _STROKED.items():
        text = text.replace(stroked, plain)
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)


def label_key(name: str) -> str:
    """Gmail's search writes the label "Big Clients/Acme" as big-clients-acme."""
    return re.sub(r"[\s/-]+", "-", unicodedata.normalize("NFC", name).strip().casefold())
