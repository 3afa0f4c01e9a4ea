"""What an address says of its domain, and which spellings Gmail takes for the same."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress

MAX_DOMAIN = 255
GMAIL_DOMAINS = ("gmail.com", "googlemail.com")


def domain_of(address: str) -> str:
    _, at, domain = address.rpartition("@")
    return in_ascii(domain) if at else ""


def in_ascii(address: str) -> str:
    """In lower case, with an international domain as DNS spells it. Python's own codec would turn ß into ss."""
    if address.isascii():
        return address.lower()
    local, at, domain = address.lower().rpartition("@")
    if domain.isascii() or len(domain) > MAX_DOMAIN:
        return address.lower()
    labels = unicodedata.normalize("NFC", domain).split(".")
    return local + at + ".".join(one if one.isascii() else f"xn--{one.encode('punycode').decode()}" for one in labels)


def other_spellings(address: str) -> list[str]:
    """Of its domain, if that is international."""
    written, spellings = address.lower().rpartition("@")[2], [domain := domain_of(address)]
    if "xn--" in domain and len(domain) <= MAX_DOMAIN:
        with suppress(UnicodeError):
            labels = (one[4:].encode().decode("punycode") if one[:4] == "xn--" else one for one in domain.split("."))
            spellings.append(".".join(labels).encode().decode())
    return [one for one in spellings if one and one != written]


def canonical(address: str) -> str:
    """Dots matter in a Workspace, and not at gmail.com."""
    if domain_of(address) not in GMAIL_DOMAINS:
        return in_ascii(address)
    return f"{address.lower().rpartition('@')[0].partition('+')[0].replace('.', '')}@gmail.com"


def own_domains(mailbox: str, others: Iterable[str]) -> frozenset[str]:
    return frozenset({domain_of(mailbox)}.difference(GMAIL_DOMAINS).union(map(in_ascii, others)))
