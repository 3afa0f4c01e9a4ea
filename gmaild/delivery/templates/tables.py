"""The tables in which a webhook's config describes its further requests."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from gmaild.config.secret_keys import SECRET, secret
from gmaild.config.values import HeaderName, HeaderValue, UrlTemplate
from gmaild.delivery.templates.request import Template

Method = Literal["POST", "PUT", "PATCH"]
Body = dict[str, Any] | list[Any]
Status = Annotated[int, Meta(ge=300, le=599)]
MAX_REQUESTS = 20  # in each list


def header_lines(text: str) -> dict[str, str]:
    pairs = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(colon for _, colon, _ in pairs):  # a bare token would be sent as a header's name
        raise ValueError("write each line of the file as `Name: value`, such as `Authorization: Bearer TOKEN`")
    return {name.strip(): value.strip() for name, _, value in pairs}


class Lookup(Struct, kw_only=True):
    """Looks for a request that may have been made already. `keep` gives what that request would have, or null."""

    method: Literal["GET", "POST"] = "GET"
    url: Annotated[UrlTemplate, SECRET]
    body: Body | None = None
    accept: list[Status] = []
    keep: str

    def template(self, prefix: str) -> Template:
        return Template(prefix, self.method, str(self.url), self.body, accept=tuple(self.accept), keep=self.keep)


class Step(Struct, kw_only=True):
    name: Annotated[str, Meta(max_length=50)] | None = None
    method: Literal[Method, "GET"] = "POST"
    url: Annotated[UrlTemplate, SECRET]
    body: Body | None = None
    form: bool = False
    headers: Annotated[dict[HeaderName, HeaderValue], secret(header_lines)] = {}
    when: str | None = None
    for_each: str | None = None
    accept: list[Status] = []
    file: str | None = None
    file_field: str | None = None
    keep: str | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not self.name.isidentifier():
            raise ValueError("name may have only letters, digits and _, so that a template can write replies.NAME")
        if self.file_field and not self.file:
            raise ValueError('file is missing: file_field needs it, such as "{{ item }}"')
        if self.file and self.body is not None and not self.file_field:
            raise ValueError("file_field is missing: a file and a body go together only as a multipart form")
        if self.method == "GET" and (self.body is not None or self.file):
            raise ValueError("a GET has no body and no file")
        if (self.form or self.file_field) and isinstance(self.body, list):
            raise ValueError("the body of a form must be a table")

    def template(self, prefix: str) -> Template:
        settings = {name: getattr(self, name) for name in self.__struct_fields__}
        return Template(prefix, **settings)._replace(url=str(self.url), accept=tuple(self.accept))


class Followup(Struct, kw_only=True):
    method: Method = "POST"
    url: Annotated[UrlTemplate, SECRET]
    body: Body
    start_over_on: list[Status] = field(default_factory=lambda: [404, 410])
    start_over_if: str | None = None
    find: Annotated[list[Lookup], Meta(max_length=MAX_REQUESTS)] = []


def templates_of(key: str, tables: Sequence[Step | Lookup]) -> list[Template]:
    return [table.template(f"{key}[{number}].") for number, table in enumerate(tables)]
