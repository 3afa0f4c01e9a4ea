"""Filters that are valid, and probably do not do what was meant."""

from collections.abc import Iterator

from gmaild.mail import query

BLIND_RULE = 'never_store looks for words or files in the body, and sees only headers where content = "headers".'


def of_filter(text: str, *, is_judged_on_arrival: bool) -> Iterator[str]:
    for term in query.terms(query.parse(text)):
        match term:
            case query.Bound("age", ">", _) if is_judged_on_arrival:
                yield "older_than: never matches new mail, because a filter is judged when the mail arrives."
            case query.Words(None, "or", _) if " or " in text:
                yield "A lower-case or is searched for as a word. Write OR to mean either."
