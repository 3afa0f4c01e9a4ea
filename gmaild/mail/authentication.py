"""Gmail's verdict on who sent a message. Any sender can write such a header, so only the topmost can prove anything.

A group or a forwarder signs what it relays, and so vouches for a forgery too. The verdict from before it then
lowers the result, and can never raise it.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from gmaild.mail import tokens
from gmaild.mail.addresses import domain_of
from gmaild.mail.headers import Headers
from gmaild.mail.tokens import Token
from gmaild.model import Address, Authentication, Summary

GMAIL = "mx.google.com"
_DOMAIN_IN = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom", "smtp.mail")}
_FORWARDED_ENVELOPE = re.compile(r"\+caf_=|\+SRS=|^SRS[01][=+-]", re.IGNORECASE)
_FORWARDERS_HEADERS = ("x-forwarded-for", "x-forwarded-to", "resent-from", "x-ms-exchange-forwardingloop")
_DMARC_FAILED = re.compile(r"\bdmarc=fail\b", re.IGNORECASE)
_RECEIVED_BY = re.compile(r"(?:^|\s)by\s+([\w.-]+)")


class _Result(NamedTuple):
    method: str
    word: str
    identity: str  # the domain that it speaks for, or an address in it

    @property
    def domain(self) -> str:
        return self.identity.rpartition("@")[2].lower()


def read(headers: Headers, authors: list[Address]) -> Authentication | None:
    topmost, *earlier = headers.all("authentication-results") or [""]
    if not (results := _results(topmost)) or not _came_by_smtp(headers):
        return None
    domain = domain_of(authors[0].address) if len(authors) == 1 else ""  # of several, a reader may be shown another
    verdict = _judge(results, domain)
    originals = [_results(header) for header in headers.all("x-original-authentication-results")]
    has_forwarders_envelope = any(
        _FORWARDED_ENVELOPE.search(one.identity) and _is_aligned(domain, one) for one in results
    )
    if has_forwarders_envelope or any(name in headers for name in _FORWARDERS_HEADERS):
        # The forwarder's own envelope passes SPF, and with it DMARC.
        verdict.verified &= _judge([one for one in results if one.method == "dkim"], domain).verified
        verdict.verified &= not any(map(_DMARC_FAILED.search, earlier))  # in the verdict of any server
        originals += filter(None, map(_results, earlier))
    elif "x-google-group-id" in headers and not originals:
        verdict.verified = False
    for original in (_judge(one, domain) for one in originals):
        verdict.verified &= original.verified
        verdict.dmarc = "fail" if original.dmarc == "fail" else verdict.dmarc
    return verdict


def is_vouched_for_by_a_group(headers: Headers, summary: Summary) -> bool:
    """Says whether a Google Group passes on a verdict that proves the author. Anyone can write such headers too."""
    author = summary.original_from or summary.sender
    if not author or "x-google-group-id" not in headers:
        return False
    originals = [_results(header) for header in headers.all("x-original-authentication-results")]
    return bool(originals) and all(_judge(one, domain_of(author.address)).verified for one in originals)


def _came_by_smtp(headers: Headers) -> bool:
    """Gmail adds no verdict to inserted mail, or inside a Workspace. There, a writer's own would be topmost."""
    above = takewhile(lambda field: field[0].lower() != "authentication-results", headers.fields)
    hops = [tokens.text(tokens.scan(value)) for name, value in above if name.lower() == "received"]
    servers = [server.lower() for hop in hops for server in _RECEIVED_BY.findall(hop)[-1:]]
    return not hops or (servers[-1:] == [GMAIL] and "gmailapi.google.com" not in servers)


def _results(header: str) -> list[_Result]:
    server, *clauses = tokens.split(tokens.scan(header), ";")
    is_gmails = tokens.text(server).lower().split()[:1] == [GMAIL]
    return [result for clause in clauses if (result := _result(clause))] if is_gmails else []


def _judge(results: list[_Result], domain: str) -> Authentication:
    words = {method: [result.word for result in results if result.method == method] for method in _DOMAIN_IN}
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
    return _Result(method, word[0].text.lower()[:20], tokens.text(named[0]) if named else "")


def _is_aligned(author: str, result: _Result) -> bool:
    """The same domain, or one under the other. Siblings would need the list of public suffixes, so they do not
    count."""
    shorter, longer = sorted((author, result.domain), key=len)
    is_child = longer.endswith(f".{shorter}") and (
        result.method != "dmarc" or longer == author
    )  # DMARC may name a parent
    return "." in shorter and (longer == shorter or is_child)
