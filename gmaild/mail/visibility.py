"""Judges from inline styles and simple style sheets whether a person would see a piece of HTML.

It knows the usual ways to hide text. It is no browser, so a sender who tries hard can get past it.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

MAX_RULES = 2000
_SHEET = re.compile(r"<style[^<>]{0,200}>([^<]{1,200000})", re.IGNORECASE)
_MEDIA = re.compile(r"@media[^{}]{0,300}\{(?:[^{}]*\{[^{}]*\})*[^{}]*\}")
_RULE = re.compile(r"([^{}]{1,500})\{([^{}]{0,2000})\}")
_COMMENT = re.compile(r"/\*.{0,2000}?\*/", re.DOTALL)
_ZERO = re.compile(r"(?:0*\.?0+|0*\.0\d*)(?:[a-z%]{1,4})?|(?:[01](?:\.\d+)?|\.\d+)p[xt]")
_FAR_OFF = re.compile(r"-\d{3,}")
_WHITE = re.compile(r"white|#f{3}|#(?:f[a-f]){3}|rgba?\((?:25\d,){2}25\d[,)].*")
_CLEAR = re.compile(r"transparent|rgba\(.*,0(?:\.0\d*)?\)")


class Look(NamedTuple):
    """What an element hands down to those inside it."""

    is_gone: bool = False
    is_invisible: bool = False
    is_tiny: bool = False
    colour: str = "black"
    background: str = "white"

    @property
    def shows_text(self) -> bool:
        is_faint = self.colour == self.background or bool(_CLEAR.fullmatch(self.colour))
        return not (self.is_gone or self.is_invisible or self.is_tiny or is_faint)


class Styles:
    def __init__(self, markup: str) -> None:
        sheets = _MEDIA.sub("", _COMMENT.sub("", " ".join(_SHEET.findall(markup))))
        self._by_selector: dict[str, str] = {}
        for selectors, declared in _RULE.findall(sheets)[:MAX_RULES]:
            for selector in selectors.lower().split(","):
                name = re.sub(r"^\w+(?=[.#])", "", selector.strip())
                self._by_selector[name] = f"{self._by_selector.get(name, '')[-2000:]};{declared}"

    def look(self, outer: Look, tag: str, attributes: Mapping[str, str]) -> Look:
        classes = (f".{name}" for name in attributes.get("class", "").lower().split()[:20])
        selectors = (tag, *classes, f"#{attributes.get('id', '').lower()}")
        written = ";".join([*(self._by_selector.get(one, "") for one in selectors), attributes.get("style", "")])
        pairs = (part.partition(":") for part in "".join(_COMMENT.sub("", written).lower().split()).split(";"))
        style = {name: value.removesuffix("!important") for name, _, value in pairs}
        has_no_room = any(_ZERO.fullmatch(style.get(one, "")) for one in ("height", "max-height", "width", "max-width"))
        is_gone = (
            "hidden" in attributes
            or style.get("display") == "none"
            or bool(_ZERO.fullmatch(style.get("opacity", "")))
            or (has_no_room and style.get("overflow") == "hidden")
            or any(_FAR_OFF.match(style.get(one, "")) for one in ("left", "top", "text-indent", "margin-left"))
        )
        backgrounds = ("background-image", "background-color", "background")
        background = next(
            filter(None, (*map(style.get, backgrounds), attributes.get("background"), attributes.get("bgcolor"))), ""
        )
        return Look(
            outer.is_gone or is_gone,
            style["visibility"] != "visible" if "visibility" in style else outer.is_invisible,
            bool(_ZERO.fullmatch(style["font-size"])) if "font-size" in style else outer.is_tiny,
            _colour(style.get("color") or attributes.get("color") or outer.colour),
            outer.background if background in ("", "none", "transparent") else _colour(background),
        )


def _colour(written: str) -> str:
    name = written.lower()[:100]
    return "white" if _WHITE.fullmatch(name) else "black" if name in ("#000", "#000000") else name
