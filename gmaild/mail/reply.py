"""What a sender newly wrote. When in doubt a quote stays, since losing the sender's words is far worse.

History is known by its shape: lines that start with ">", a line of date and address that ends in a colon, or a block of
headers. Words of particular languages only settle the cases in which the shape is not enough.
"""

import re

from gmaild.mail import header_block
from gmaild.mail.header_block import ADDRESS, DATE, FIELD, TIME
from gmaild.mail.html import INDENTED
from gmaild.mail.typed_answers import Signs

MAX_LINES = 20_000  # the rest goes with the last of these
MAX_ORIGINAL_LINES = 500  # of a quoted mail in which answers are looked for
MAX_ATTRIBUTION_LINES = 4
MAX_ATTRIBUTION_LENGTH = 400
_QUOTED = re.compile(r" {0,3}>(?!From )")
_WROTE = re.compile(
    r"\b(?:wrote|writes|schrieb|écrit|escribió|escreveu|scritto|schreef|geschreven|skrev|kirjoitti|nap[ií]sa[łl]\w?|pisze"
    r"|napsal\w?|írta|scris|yazdı|menulis|viết|написа\w{1,2}|пишет|пише|έγραψε|כתב|كتب)\b|写道|寫道|작성|書きました|のメール",
    re.IGNORECASE,
)
_RULE = re.compile(r"[\s*]{0,20}[-_=—]{2,}(?:[^-_=—]{1,60}[-_=—]{2,})?[\s*]{0,20}")
_TITLED_RULE = re.compile(r"\s{0,20}-{3,} ?(?:original|reply|forwarded) message ?-{3,}\s{0,20}", re.IGNORECASE)
_NAMES_A_SENDER = re.compile(r"[<(\[] ?[\w.+:-]{1,80}@|\A[\w.+-]{1,80}@\S{1,100}\Z")
_COLONS = (":", "：")
_SENTENCE_ENDS = tuple(".?!。？！")


def newly_written(text: str, signs: Signs, *, is_reply: bool = True) -> str | None:
    """Returns None if nothing is quoted, or nothing else is there."""
    lines = text.split("\n", MAX_LINES)
    kept: list[str] = []
    own_from = position = 0  # own_from: the first of the unquoted lines that lead up to `position`
    has_own_words = has_cut = is_answering = False
    while position < len(lines):
        if _QUOTED.match(lines[position]):
            end = _end_of_quote(lines, position)
            introduction = _introduction(lines[own_from:position], lines[position], is_first=not is_answering)
            is_answering |= introduction is not None or _opens_with_attribution(lines[position:end])
            is_last = _next_filled(lines, end) == len(lines) and not lines[position].startswith(f">{INDENTED}")
            is_shown = introduction is None and _leads_in(lines[own_from:position])
            if (is_answering or (is_last and is_reply)) and not is_shown:
                # Between quotes, the answers that a note points to are the sender's own lines.
                is_sole = not has_cut and _is_signature(lines[end : end + MAX_ATTRIBUTION_LINES])
                note = "\n".join(kept[: len(kept) - (introduction or 0)]) if is_sole else ""
                answered = _newest_in(lines[position:end])
                if signs.show_answers(note, [line.lstrip(f" >{INDENTED}") for line in answered]):
                    kept += answered
                else:
                    del kept[len(kept) - (introduction or 0) :]
                has_cut = True
            else:
                kept += lines[position:end]
            own_from = position = end
        elif lines[position].strip() and has_own_words and _starts_history(lines, position, is_reply):
            original = lines[position : _end_of_original(lines, position)]
            if signs.show_answers("\n".join(kept), original[_length_of_head(original) :]):
                kept += original
            has_cut = True
            break
        else:
            has_own_words |= any(map(str.isalnum, lines[position][:MAX_ATTRIBUTION_LENGTH]))
            kept.append(lines[position])
            position += 1
    while kept and (not kept[-1].strip() or _RULE.fullmatch(kept[-1][:MAX_ATTRIBUTION_LENGTH])):
        kept.pop()
    reply = re.sub(r"\n{3,}", "\n\n", "\n".join(kept).replace(INDENTED, "")).strip()
    return reply if has_cut and reply else None


def is_attribution(text: str) -> bool:
    """Whether this is a line such as "On Monday, Jo <jo@example.org> wrote:"."""
    return text.rstrip().endswith(_COLONS) and len(text) <= MAX_ATTRIBUTION_LENGTH and _evidence(text) > 1


def _is_signature(lines: list[str]) -> bool:
    first = _next_filled(lines, 0)
    return first == len(lines) or lines[first].strip() == "--"


def _newest_in(quote: list[str]) -> list[str]:
    """Takes the older history, and the line that introduces it, off a quote."""
    inner = [line.lstrip(" ").removeprefix(">").lstrip(f" {INDENTED}") for line in quote[:MAX_ORIGINAL_LINES]]
    start = _next_filled(inner, 0) + _opens_with_attribution(quote)
    for position in range(start, len(inner)):
        if _QUOTED.match(inner[position]):
            return quote[start : position - (_introduction(inner[start:position], inner[position], True) or 0)]
        if position > start and inner[position] and _starts_history(inner, position, True):
            return quote[start:position]
    return quote[start:MAX_ORIGINAL_LINES]


def _length_of_head(original: list[str]) -> int:
    """Counts the lines, such as From and Sent, that a mail program has put above a mail."""
    headers_at = _next_filled(original, int(bool(_RULE.fullmatch(original[0]))))
    block = header_block.read(original, headers_at)
    return headers_at + (block.length if block else 1)


def _end_of_original(lines: list[str], position: int) -> int:
    """Finds where the history that begins here gives way to older history."""
    last = min(position + MAX_ORIGINAL_LINES, len(lines))
    later = range(position + _length_of_head(lines[position:last]), last)
    return next((end for end in later if lines[end].strip() and _starts_history(lines, end, True)), last)


def _next_filled(lines: list[str], position: int) -> int:
    while position < len(lines) and not lines[position].strip():
        position += 1
    return position


def _end_of_quote(lines: list[str], position: int) -> int:
    while (following := _next_filled(lines, position + 1)) < len(lines) and _QUOTED.match(lines[following]):
        position = following
    return position + 1


def _evidence(text: str) -> int:
    return sum(bool(sign.search(text)) for sign in (ADDRESS, TIME, DATE, _WROTE))


def _leads_in(before: list[str]) -> bool:
    """Whether the sender's last line, such as "I ran this:", makes what follows a part of their own words."""
    last = next((line.rstrip() for line in reversed(before) if line.strip()), "")
    return last.endswith(_COLONS) and len(last.split()) > 2 and not _WROTE.search(last[-MAX_ATTRIBUTION_LENGTH:])


def _introduction(before: list[str], first_quoted: str, is_first: bool) -> int | None:
    """How many of the lines before a quote say whose it is."""
    end = len(before)
    while end and not before[end - 1].strip():
        end -= 1
    best, most = None, 0
    for start in range(end - 1, max(end - MAX_ATTRIBUTION_LINES, 0) - 1, -1):
        text = " ".join(before[start:end]).strip()
        if not before[start].strip() or len(text) > MAX_ATTRIBUTION_LENGTH:
            break
        if start < end - 1 and not _is_wrapped(before[start], before[start + 1]):
            break
        evidence = _evidence(text)
        is_closed = text.endswith(_COLONS) or (text.endswith("<") and first_quoted.rstrip().endswith(_COLONS))
        if is_closed:
            is_enough = evidence > 1 or bool(_WROTE.search(text) or _NAMES_A_SENDER.search(text))
        else:  # between quotes, such a line is more likely an answer
            is_signed = bool(_WROTE.search(text) or _NAMES_A_SENDER.search(text))
            is_enough = is_first and evidence > 1 and is_signed and not text.endswith(_SENTENCE_ENDS)
        if is_enough and (evidence > most or before[start + 1].startswith("<")):
            best, most = len(before) - start, evidence
    return best


def _is_wrapped(line: str, following: str) -> bool:
    """Whether a mail program may have broken one line here."""
    line = line.rstrip()
    is_full = len(line) + len(following.split(None, 1)[0]) >= 55 and not line.endswith(("?", "!"))
    is_tail = following.startswith("<") or bool(_WROTE.search(following) and len(following.split()) <= 3)
    if is_tail and _evidence(line) and not line.endswith((".", "?", "!")):
        return True
    return line.endswith("<") or (is_full and bool(DATE.search(line) or ADDRESS.search(line)))


def _opens_with_attribution(quote: list[str]) -> bool:
    first = next((line for line in quote[:3] if line.strip(f"> {INDENTED}")), "")[:MAX_ATTRIBUTION_LENGTH].strip()
    return first.endswith(_COLONS) and _evidence(first) > 1


def _starts_history(lines: list[str], position: int, is_reply: bool) -> bool:
    """History that has no marks of its own, and so runs to the end."""
    line = lines[position]
    if len(line) > 2 * MAX_ATTRIBUTION_LENGTH:
        return False
    if _RULE.fullmatch(line):
        following = _next_filled(lines, position + 1)
        is_titled = bool(_TITLED_RULE.fullmatch(line)) or _evidence(line) > 2
        return not _is_marked(lines, following) and (is_titled or _is_header_block(lines, following, is_reply, True))
    if _is_header_block(lines, position, is_reply, False):
        return not _is_marked(lines, position) and not _leads_in(lines[max(position - 3, 0) : position])
    return _is_bare_attribution(lines, position)


def _is_header_block(lines: list[str], position: int, is_reply: bool, is_ruled_off: bool) -> bool:
    """A contact form also writes From and Subject, but it answers nothing, and gives no time."""
    block = header_block.read(lines, position)
    return block is not None and block.is_of_a_mail(is_ruled_off) and (is_reply or block.has_time or block.says_sent)


def _is_marked(lines: list[str], position: int) -> bool:
    """Whether quote marks begin here, or just after some headers. Then answers may stand between them."""
    rest = (line for line in lines[position : position + 12] if line.strip() and not FIELD.match(line))
    return bool(_QUOTED.match(next(rest, "")))


def _is_bare_attribution(lines: list[str], position: int) -> bool:
    if not DATE.search(lines[position]):
        return False
    for end in range(position + 1, min(position + MAX_ATTRIBUTION_LINES + 1, len(lines)) + 1):
        text = " ".join(lines[position:end]).strip()
        if len(text) > MAX_ATTRIBUTION_LENGTH:
            break
        if text.rstrip(" -").endswith(_COLONS) or _WROTE.fullmatch(text.rstrip(" -").rpartition(" ")[2]):
            following = _next_filled(lines, end)
            is_marked = following < len(lines) and _QUOTED.match(lines[following])
            is_sure = _evidence(text) > 2 and bool(_WROTE.search(text) or re.search(r">\s?[:：]\Z", text))
            is_sure &= following == len(lines) or not lines[following].startswith(('"', "“", "«", "„"))
            return is_sure and not is_marked
        if (
            end < len(lines)
            and lines[end].strip()
            and _evidence(text) < 2
            and not _is_wrapped(lines[end - 1], lines[end])
        ):
            break
        if text.endswith((".", "?", "!")) or (end < len(lines) and DATE.search(lines[end][:MAX_ATTRIBUTION_LENGTH])):
            break
    return False
