"""Gmail's verdict on who sent a message. Any sender can write such a header, so only the topmost counts."""

from typing import NamedTuple

from gmaild.mail import tokens
from gmaild.mail.addresses import domain_of
from gmaild.mail.tokens import Token
from gmaild.model import Address, Authentication

GMAIL = "mx.google.com"
_DOMAIN_IN = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}


class _Result(NamedTuple):
    method: str
    word: str
    domain: str  # that it speaks for


def read(header: str, authors: list[Address]) -> Authentication | None:
    server, *clauses = tokens.split(tokens.scan(header), ";")
    if tokens.text(server).lower().split()[:1] != [GMAIL]:
        return None
    results = [result for clause in clauses if (result := _result(clause))]
    if not results:
        return None
    words = {method: [result.word for result in results if result.method == method] for method in _DOMAIN_IN}
    domain = domain_of(authors[0].address) if len(authors) == 1 else ""  # of several, a reader may be shown another
    is_proved = any(result.word == "pass" and _is_aligned(domain, result) for result in results)
    return Authentication(
        spf=next(iter(words["spf"]), None),
        dkim="pass" if "pass" in words["dkim"] else next(iter(words["dkim"]), None),
        dmarc=next(reversed(words["dmarc"]), None),  # Gmail writes its own last, after all that it echoes
        verified=is_proved and "fail" not in words["dmarc"],
    )


def _result(clause: list[Token]) -> _Result | None:
    pairs: list[list[Token]] = [[]]
    for token in clause:
        if token.kind in ("space", "comment"):
            pairs.append([])
        else:
            pairs[-1].append(token)
    values = [(pair[0].text.lower(), pair[2:]) for pair in pairs if len(pair) > 2 and pair[1].is_("=")]
    if not values or values[0][0] not in _DOMAIN_IN:
        return None
    (method, word), *properties = values
    named = [value for wanted in _DOMAIN_IN[method] for name, value in properties if name == wanted]
    domain = tokens.text(named[0]).rpartition("@")[2].lower() if named else ""
    return _Result(method, word[0].text.lower()[:20], domain)


def _is_aligned(author: str, result: _Result) -> bool:
    """The same domain, or one under the other. Siblings would need the list of public suffixes, so they do not
    count."""
    shorter, longer = sorted((author, result.domain), key=len)
    return "." in shorter and (longer == shorter or (result.method != "dmarc" and longer.endswith(f".{shorter}")))
