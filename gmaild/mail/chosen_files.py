"""The files of a message that an archive or an export asks for. It runs in the sandbox."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from gmaild.mail import file_types, parse
from gmaild.mail.documents import containers
from gmaild.mail.documents.limits import MAX_NESTING, Allowance, Encrypted, PastLimit
from gmaild.model import Attachment
from gmaild.sandbox.faults import third_party_parser

UNPACKED_BYTES, UNPACKED_PER_BYTE = 6 << 20, 2  # within what the sandbox lets a reader give


class Chosen(NamedTuple):
    name: str
    place: str  # the attachment's index, and then its number in each file that holds it
    content: bytes


class ChosenFiles(NamedTuple):
    files: list[Chosen]
    shortfall: str | None  # why some that were asked for may be missing


def chosen_files(raw: bytes, types: list[str] | None) -> ChosenFiles:
    """Chooses the files of these media types that a person attached, also inside others. Without `types`, all."""
    mail = parse.parse(raw)
    chooser = _Chooser(types or [], Allowance(UNPACKED_BYTES + UNPACKED_PER_BYTE * len(raw)))
    for file, part in zip(mail.summary.attachments, mail.files, strict=True):
        is_wanted = types is None or (not file.inline and _matches(types, file.content_type, file.detected_type))
        if is_wanted or (file.detected_type in containers.TYPES and not file.inline):
            chooser.add(Chosen(file.save_as, str(file.index), part.content()), file.detected_type or "", is_wanted)
    return ChosenFiles(chooser.chosen, chooser.shortfall if mail.has_all_files else "it has too many parts")


def may_choose(file: Attachment, types: list[str]) -> bool:
    """Goes by the list of attachments alone, which does not show what a file holds."""
    may_hold_one = file.detected_type in (*containers.ONLY_WRAPPERS, *file_types.XML_TYPES)
    return not file.inline and (may_hold_one or _matches(types, file.content_type, file.detected_type))


def _matches(patterns: list[str], *kinds: str | None) -> bool:
    return any(fnmatchcase(kind, pattern.lower()) for kind in kinds if kind for pattern in patterns)


class _Chooser:
    def __init__(self, types: list[str], allowance: Allowance) -> None:
        self._types = types
        self._allowance = allowance
        self.chosen: list[Chosen] = []
        self.shortfall: str | None = None

    def add(self, file: Chosen, kind: str, is_wanted: bool) -> None:
        if is_wanted:
            self.chosen.append(file)
        is_wrapper = kind in containers.ONLY_WRAPPERS
        is_kept_whole = is_wanted and (is_wrapper or self._types in ([], ["*"]))
        if kind not in containers.TYPES or is_kept_whole:
            return
        shortfall = "is damaged or encrypted" if is_wrapper else None  # most PDF and XML files hold nothing
        try:
            with third_party_parser():
                self._add_files_in(file, kind)
                shortfall = None
        except PastLimit:
            shortfall = "is past a limit"
        if shortfall:
            self._note_shortfall(kind, shortfall)

    def _note_shortfall(self, kind: str, what: str) -> None:
        self.shortfall = self.shortfall or f"a {'zip' if kind == file_types.ZIP else 'file'} in it {what}"

    def _add_files_in(self, outer: Chosen, outer_kind: str) -> None:
        for number, inner in enumerate(containers.files_in(outer.content, outer_kind, outer.name, self._allowance)):
            if outer.place.count(".") == MAX_NESTING:
                raise PastLimit
            name = inner.name.replace("\\", "/").rpartition("/")[2]
            try:
                kind = file_types.detect(inner.peek(), name, inner.default_type)
            except Encrypted:
                if _matches([*self._types, file_types.ZIP], file_types.by_name(name)):
                    self._note_shortfall(outer_kind, "is encrypted")
                continue
            if kind in containers.TYPES or _matches(self._types, kind):
                content = inner.load()
                kind = file_types.detect(content, name, kind)  # an Office file is known by its end
                self.add(Chosen(name, f"{outer.place}.{number}", content), kind, _matches(self._types, kind))
