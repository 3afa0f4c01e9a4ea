"""The services that gmaild knows. Each is a file here, in the language of the config file, and none has any code."""

import tomllib
from importlib import resources
from typing import Any

import msgspec

from gmaild.delivery.templates.request import each_string

_FOLDER = resources.files(__package__)
NAMES = sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir() if file.name.endswith(".toml"))


class Service(msgspec.Struct):
    """`url`, `header` and `project` are examples of what it needs. `project` is null if it has none."""

    name: str
    title: str
    url: str
    header: str
    project: str | None = None


def about(name: str) -> Service:
    return Service(name, **tomllib.loads(_whole_file(name))["about"])


def text_of(name: str) -> str:
    """Returns the block that a user can paste."""
    return _whole_file(name).partition("\n[about]")[0]


def _whole_file(name: str) -> str:
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def table_of(name: str, url: str, project: str | None) -> Any:
    """Returns a service's webhook for one site. Raises ValueError if the settings do not suit it."""
    if name not in NAMES:
        raise ValueError(f"service: expected one of {', '.join(NAMES)}")
    if "{" in url or "?" in url or "/api/v" in url or "/rest/api" in url:
        raise ValueError("with a service, url is the root of the site, such as https://acme.zendesk.com")
    document = tomllib.loads(_whole_file(name))
    if bool(document["about"].get("project")) != bool(project):
        raise ValueError(
            f"{name} has no projects: take project out" if project else f"project is missing: {name} needs it"
        )
    root = document.get("roots", {}).get(url.rstrip("/"), url.rstrip("/"))  # of the API, for the site that people see

    def filled(place: str, text: str) -> str:
        return text.replace("PROJECT", project or "").replace("https://SITE", root)

    return each_string("", document["webhook"][0], filled)
