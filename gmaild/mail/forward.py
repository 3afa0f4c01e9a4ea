"""Tells a forward from a reply, and reads whose mail it passes on. That is only ever the sender's word.

Both put an earlier mail under a note. The subject's prefix or a banner usually says which this is. Where neither does,
a reply goes back to the earlier mail's author, and a forward goes to someone else.
"""

import re
from typing import NamedTuple

from gmaild.mail import header_block, reply, subject
from gmaild.mail.header_block import HeaderBlock
from gmaild.mail.headers import MAX_FIELD, Headers, parse_addresses
from gmaild.mail.html import INDENTED
from gmaild.model import Address, Forwarded, Summary

MAX_NOTE_LINES = 300
_BANNER = re.compile(
    r"forwarded|weitergeleitet|transfér|réexpédi|transmis|reenviad|encaminhad|inoltrat|doorgestuurd|videresend"
    r"|vidarebefordr|välitet|edelleenlähet|przekazan|přeposlan|preposlan|továbbított|proslijeđen|redirec[țţ]ionat"
    r"|letilen|переадресован|перенаправлен|переслан|пересылаем|转发|轉寄|転送|전달",
    re.IGNORECASE,
)
_RULE = re.compile(r"[-_=—]{3,}(?:[^-_=—]{1,60}[-_=—]{3,})?")
_ADDRESS = re.compile(r"(?<![\w.+'=-])[\w.+'=-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_MAILTO = re.compile(r"<mailto:[^<>]{0,320}>")
_QUOTED_NAME = re.compile(r"[\"„“«]([^\"„“”«»]{1,100})[\"“”»]\s?[<(]")


class _Earlier(NamedTuple):
    """The first earlier mail that a text holds."""

    author: Address | None
    subject: str | None = None
    has_banner: bool = False
    has_whole_headers: bool = False


def inline(summary: Summary, text: str) -> Forwarded | None:
    prefix = subject.prefix_of(summary.subject)
    earlier = _first_earlier(text.split("\n", MAX_NOTE_LINES + header_block.MAX_LINES), prefix == "reply")
    if earlier is None:
        return Forwarded(None, subject.without_prefix(summary.subject) or None) if prefix == "forward" else None
    people = [summary.sender, *summary.to, *summary.cc]
    goes_elsewhere = earlier.author is not None and not any(
        person and person.address.lower() == earlier.author.address.lower() for person in people
    )
    if prefix == "forward" or earlier.has_banner or (not prefix and earlier.has_whole_headers and goes_elsewhere):
        named = earlier.subject or (subject.without_prefix(summary.subject) if prefix == "forward" else "")
        return Forwarded(earlier.author, named[:MAX_FIELD] or None)
    return None


def attached(headers: Headers) -> Forwarded:
    return Forwarded(next(iter(headers.addresses("from")), None), headers.text("subject") or None)


def as_text(headers: Headers, text: str) -> str:
    """An attached mail, as a mail program would put it inline."""
    head = [f"{name.title()}: {value}" for name in ("from", "date", "subject") if (value := headers.text(name))]
    return "\n".join([*head, "", text]).strip()


def _first_earlier(marked_lines: list[str], is_reply: bool) -> _Earlier | None:
    lines = [line[: 4 * header_block.MAX_LINE].lstrip(f"> \t\ufeff{INDENTED}").rstrip() for line in marked_lines]
    above = ""
    for position, line in enumerate(lines[:MAX_NOTE_LINES]):
        if not line:
            continue
        if ":" not in line and "：" not in line and not marked_lines[position].startswith(">"):  # most lines
            above = line
            continue
        if (rule := _RULE.match(line)) and header_block.FIELD.match(rest := line[rule.end() :]):
            if author := _person(re.split("[:：]", rest, maxsplit=1)[1]):  # Yahoo runs all the headers into one line
                return _Earlier(author, has_banner=bool(_BANNER.search(rule[0])))
        elif (block := header_block.read(lines, position)) and (earlier := _from_block(block, above)):
            return earlier
        wrapped = f"{above} {line}" if position and lines[position - 1] else line
        if line.endswith((":", "：")) and (said := next(filter(reply.is_attribution, (line, wrapped)), None)):
            return _Earlier(_attributed(said) or _attributed(wrapped))
        if marked_lines[position].startswith(">") and (
            is_reply or not (line.endswith((":", "：")) or _RULE.fullmatch(line))
        ):
            return None  # a quote that names no one
        above = line
    return None


def _is_banner(line: str) -> bool:
    is_set_off = line.endswith((":", "：")) or bool(_RULE.fullmatch(line))
    return is_set_off and len(line) < 80 and bool(_BANNER.search(line))


def _from_block(block: HeaderBlock, above: str) -> _Earlier | None:
    if not block.fields[0][1]:  # a line that ends in a colon, and leads in to the block
        return None
    has_banner, author = _is_banner(above), _person(block.author or "")
    is_whole = len(block.fields) >= 4 and block.has_time
    if block.is_of_a_mail(has_banner or bool(_RULE.fullmatch(above))) or (author and (has_banner or is_whole)):
        return _Earlier(author, block.subject, has_banner, is_whole and block.subject is not None)
    return None


def _person(value: str) -> Address | None:
    """From the likes of `Jo <jo@example.org>` and `Jo [mailto:jo@example.org] on behalf of Sales`."""
    value = _MAILTO.sub("", value) if _ADDRESS.search(_MAILTO.sub("", value)) else value
    if not (found := _ADDRESS.search(value)):
        return Address(value.strip()[:MAX_FIELD], "") if value.strip() else None
    name = value[: found.start()].removesuffix("mailto:").strip(" <[(\"'")
    return next(iter(parse_addresses(f'"{name}" <{found[0]}>')), Address("", found[0]))


def _attributed(line: str) -> Address | None:
    """Where such a line's date ends and its name begins depends on the language, unless the name is in quotes."""
    name, address = _QUOTED_NAME.search(line), _ADDRESS.search(line)
    return Address(name[1] if name else "", address[0]) if address else None
