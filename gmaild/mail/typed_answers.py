"""Tells whether a sender has typed answers into the mail that they quote."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import dropwhile, pairwise, takewhile

from gmaild.mail.words import fold

MAX_NOTE_LENGTH = 2000
MAX_COMPARED_CHARACTERS = 100_000
MAX_CLOSING_WORDS = 30  # more new words after the last quoted line are a server's disclaimer
_POINTS_TO_ANSWERS = re.compile(
    r"\b(?:answer|repl[iy]|respon|comment|remark|antwort|kommentar|anmerkung|réponse|respuesta|comentario|resposta"
    r"|rispost|antwoord|opmerking)\w{0,6}\b[^.\n]{0,40}\b(?:below|in-?line|unten|ci-dessous|abajo|abaixo|sotto|hieronder)"
    r"|\b(?:in|en|em) (?:red|blue|green|bold|rot|blau|rouge|bleu|rojo|azul|vermelho|rosso|het rood)\b|\bsee in-?line",
    re.IGNORECASE,
)
_ADDED_BY_MAIL_PROGRAMS = re.compile(  # links, the names of pictures, and the numbers of a list
    r"<(?:https?|mailto|tel):[^<>]{0,2000}>?|\[[^\[\]]{0,200}\]|^\W{0,20}\d{1,2}[.)] |https?://\S+", re.MULTILINE
)
_WORD = re.compile(r"[^\W_]+")


class Signs:
    """`marks` are texts that show typing wherever they stand in a quote. `original` is the mail that is answered, as
    the search index has its words, or empty if that is not stored."""

    def __init__(self, marks: Sequence[str] = (), original: str = "") -> None:
        self._marks = marks
        self._original = original

    def show_answers(self, note: str, quote: Sequence[str]) -> bool:
        """Judges the lines of a quote, without its headers and its older history. `note` is what stands above it."""
        text = "\n".join(quote)[:MAX_COMPARED_CHARACTERS]
        differs = self._differs(text)
        if differs or _POINTS_TO_ANSWERS.search(note[:MAX_NOTE_LENGTH]):
            return True
        return differs is None and any(mark in text for mark in self._marks)

    def _differs(self, quote: str) -> bool | None:
        """Returns None if the original is not known, or the quote is of something else."""
        if not self._original:
            return None
        lines = [words for line in _ADDED_BY_MAIL_PROGRAMS.sub("", quote).split("\n") if (words := _words(line))]
        lines = list(dropwhile(self._is_all_new, lines))  # such as a gateway's warning
        closing = list(takewhile(self._is_all_new, reversed(lines)))
        if sum(map(len, closing)) > MAX_CLOSING_WORDS:
            del lines[-len(closing) :]
        return any(not self._known.issuperset(_runs(words)) for words in lines) if lines else None

    def _is_all_new(self, words: list[str]) -> bool:
        runs = _runs(words)
        return 4 * sum(run in self._known for run in runs) < len(runs)

    @cached_property
    def _known(self) -> set[tuple[str, ...]]:
        versions = (_words(self._original), _words(_ADDED_BY_MAIL_PROGRAMS.sub("", self._original)))
        return {run for words in versions for run in (*zip(words), *pairwise(words))}


def _words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    """Lists a line's pairs of neighbours, which are the same however the quote was wrapped."""
    return [*pairwise(words)] or [tuple(words)]
