"""What reading one attachment may cost, with everything that is inside it. docs/limits.md states these."""

import time

MAX_CHARACTERS = 500_000
MAX_PAGES = 1000
MAX_UNPACKED_BYTES = 100 << 20
MAX_MEMBERS = 500  # of a zip, or of another file that holds files
MAX_NESTING = 3  # of files in each other
CPU_SECONDS = 5  # then it gives what it has. The sandbox ends a parser that does not


class PastLimit(BaseException):
    """Not an Exception, so that no parser's own handler swallows it."""


class Encrypted(Exception):
    pass


class Allowance:
    def __init__(self, unpacked_bytes: int = MAX_UNPACKED_BYTES) -> None:
        self.bytes_left = unpacked_bytes
        self._deadline = time.process_time() + CPU_SECONDS

    def spend(self, unpacked_bytes: int = 0) -> None:
        self.bytes_left -= unpacked_bytes
        if self.bytes_left < 0 or time.process_time() > self._deadline:
            raise PastLimit


class Output(Allowance):
    """Collects the text."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._room = MAX_CHARACTERS
        self.other_spellings: dict[str, None] = {}  # which a search is to find too

    def write(self, text: str) -> None:
        if text:
            self._pieces.append(text[: self._room])
        self._room -= len(text)
        if self._room < 0:
            raise PastLimit

    def separate(self, separator: str) -> None:
        """Empty paragraphs and cells add nothing."""
        last = self._pieces[-1] if self._pieces else "\n"
        if last in ("\t", " ") and separator != " ":
            self._pieces[-1] = separator
        elif not last.endswith(("\n", separator)):
            self.write(separator)

    @property
    def text(self) -> str:
        return "".join(self._pieces)
