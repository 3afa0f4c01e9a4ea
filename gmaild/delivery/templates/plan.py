"""All the requests that a webhook's templates make for one event."""

from collections.abc import Iterator
from typing import NamedTuple

from gmaild.delivery.templates.request import Template
from gmaild.mail.content import Wanted


class Main(NamedTuple):
    """A request that opens a ticket or adds to one, and those that look for it in case it has been made already."""

    request: Template
    find: list[Template]


class Plan(NamedTuple):
    name: str
    before: list[Template]
    first: Main
    followup: Main | None
    after: list[Template]
    remember: str | None
    conditions: dict[str, str]  # by their keys in the config
    start_over_on: list[int]
    types: list[str]
    wanted: Wanted
    min_interval: float

    def templates(self) -> Iterator[Template]:
        yield from self.before
        for main in filter(None, (self.first, self.followup)):
            yield from (*main.find, main.request)
        yield from self.after
