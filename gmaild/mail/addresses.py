"""What an address says of its domain, and which spellings Gmail takes for the same."""

from collections.abc import Iterable

GMAIL_DOMAINS = ("gmail.com", "googlemail.com")


def domain_of(address: str) -> str:
    _, at, domain = address.rpartition("@")
    return domain.lower() if at else ""


def canonical(address: str) -> str:
    """Dots matter in a Workspace, and not at gmail.com."""
    if domain_of(address) not in GMAIL_DOMAINS:
        return address.lower()
    return f"{address.lower().rpartition('@')[0].partition('+')[0].replace('.', '')}@gmail.com"


def own_domains(mailbox: str, others: Iterable[str]) -> frozenset[str]:
    return frozenset({domain_of(mailbox)}.difference(GMAIL_DOMAINS).union(domain.lower() for domain in others))
