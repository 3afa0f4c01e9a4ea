"""The files of a message that an archive or an export asks for. It runs in the sandbox."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from gmaild.mail import file_types, parse
from gmaild.mail.documents import zips
from gmaild.mail.documents.limits import MAX_NESTING, Allowance, Encrypted, PastLimit
from gmaild.model import Attachment
from gmaild.sandbox.faults import third_party_parser

UNPACKED_BYTES, UNPACKED_PER_BYTE = 6 << 20, 2  # within what the sandbox lets a reader give


class Chosen(NamedTuple):
    name: str
    place: str  # the attachment's index, and then its number in each zip
    content: bytes


class ChosenFiles(NamedTuple):
    files: list[Chosen]
    shortfall: str | None  # why some that were asked for may be missing


def chosen_files(raw: bytes, types: list[str] | None) -> ChosenFiles:
    """With `types`, those of these media types that a person attached, also inside zips. Without, all."""
    mail, chosen = parse.parse(raw), []
    unzipper = _Unzipper(types or [], Allowance(UNPACKED_BYTES + UNPACKED_PER_BYTE * len(raw)))
    for file, part in zip(mail.summary.attachments, mail.files, strict=True):
        if types is None or (not file.inline and _matches(types, file.content_type, file.detected_type)):
            chosen.append(Chosen(file.save_as, str(file.index), part.content()))
        elif file.detected_type == file_types.ZIP:
            chosen += unzipper.matching(part.content(), str(file.index))
    return ChosenFiles(chosen, unzipper.shortfall if mail.has_all_files else "it has too many parts")


def may_choose(file: Attachment, types: list[str]) -> bool:
    """From the list of attachments alone, which does not show what a zip holds."""
    return (
        not file.inline and _matches(types, file.content_type, file.detected_type)
    ) or file.detected_type == file_types.ZIP


def _matches(patterns: list[str], *kinds: str | None) -> bool:
    return any(fnmatchcase(kind, pattern.lower()) for kind in kinds if kind for pattern in patterns)


class _Unzipper:
    def __init__(self, types: list[str], allowance: Allowance) -> None:
        self._types = types
        self._allowance = allowance
        self.shortfall: str | None = None

    def matching(self, content: bytes, place: str) -> list[Chosen]:
        found: list[Chosen] = []
        shortfall: str | None = "a zip in it is damaged"
        try:
            with third_party_parser():
                found.extend(self._members(content, place))
                shortfall = None
        except PastLimit:
            shortfall = "a zip in it is past a limit"
        self.shortfall = self.shortfall or shortfall
        return found

    def _members(self, content: bytes, place: str) -> Iterator[Chosen]:
        if place.count(".") == MAX_NESTING:
            raise PastLimit
        with zips.opened(content) as archive:
            for number, (path, member) in enumerate(zips.members(archive)):
                name = path.replace("\\", "/").rpartition("/")[2]
                try:
                    start = next(zips.chunks(archive, member, Allowance()), b"")
                except Encrypted:
                    if _matches([*self._types, file_types.ZIP], file_types.by_name(name)):
                        self.shortfall = "a zip in it is encrypted"
                    continue
                kind = file_types.detect(start, name, "application/octet-stream")
                if kind == file_types.ZIP or _matches(self._types, kind):
                    whole = zips.unpack(archive, member, self._allowance)
                    kind = file_types.detect(whole, name, kind)  # an Office file is known by its end
                    if _matches(self._types, kind):
                        yield Chosen(name, f"{place}.{number}", whole)
                    elif kind == file_types.ZIP:
                        yield from self._members(whole, f"{place}.{number}")
