"""How much of a message gmaild has not read, and so which terms of a query cannot be judged on it."""

from enum import IntEnum

from gmaild.model import Content, Summary


class Unparsed(IntEnum):
    """Each level includes those before it. The numbers are stored, so they never change."""

    NOTHING = 0
    TEXT = 1  # some of its words
    PARTS = 2  # some of its MIME parts, which may be files
    HEADERS = 3
    EVERYTHING = 4  # Gmail has not handed it over, so even its labels and its size are unknown

    @classmethod
    def of(cls, summary: Summary, content: Content = "full") -> "Unparsed":
        return cls.EVERYTHING if content == "unavailable" else cls[(summary.unparsed or "nothing").upper()]

    def note_in(self, summary: Summary) -> None:
        if self > Unparsed.of(summary):
            summary.unparsed = (None, "text", "parts", "headers")[self]
