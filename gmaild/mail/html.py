"""The text that a reader of HTML mail would see."""

import re

from selectolax.lexbor import LexborHTMLParser

MAX_TAGS = 20_000  # parsing is quadratic in the depth of nesting, and this bounds the depth
_UNSEEN = 'head, script, style, template, [hidden], [style*="display:none" i], [style*="display: none" i]'
_BLOCKS = "p, div, br, tr, li, dt, dd, h1, h2, h3, h4, h5, h6, hr, pre, table, blockquote, section, article"
_BREAK = "\ue000"  # a private character, so that these breaks outlast the folding of white space


def to_text(html: str) -> str:
    if html.count("<") > MAX_TAGS:
        html = "<".join(html.split("<", MAX_TAGS)[:-1])
    page = LexborHTMLParser(html)
    for node in reversed(page.css(_UNSEEN)):
        node.remove()
    for node in page.css("td, th"):
        node.insert_after(" ")
    for node in page.css(_BLOCKS):
        node.insert_before(_BREAK)
        node.insert_after(_BREAK)
    text = " ".join(page.body.text().split()) if page.body else ""
    return re.sub(f" ?{_BREAK}[ {_BREAK}]*", "\n", text).strip()
