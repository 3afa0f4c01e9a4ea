"""The references name exactly what the code has."""

import json
import re
import tomllib

import click
import jsonschema
import pytest
from msgspec import inspect
from prometheus_client.parser import text_string_to_metric_families

from gmaild import problems
from gmaild.admin.check import load
from gmaild.cli import main
from gmaild.config.secret_keys import marked_keys, plain
from gmaild.delivery.kinds import FULL_CONFIG
from gmaild.mail import query
from gmaild.model import EVENT_TYPES
from gmaild.web import app, openapi
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STANDS_FOR = {
    "DESTINATION": ["webhook", "publish", "archive"],
    "STEP": ["webhook.before", "webhook.after"],
    "FIND": ["webhook.find", "webhook.followup.find"],
}


def rows(page):
    """For each row of a table: the code in its first cell, and its second cell."""
    found = re.findall(r"(?m)^\| (`.+?) \|(.*?)\|", (ROOT / "docs" / page).read_text())
    return [(re.findall(r"`(.+?)`", first), second.strip()) for first, second in found]


def names(page, pattern=""):
    return {name for first, _ in rows(page) for name in first if re.match(pattern, name)}


def blocks(path, language):
    return re.findall(rf"(?s)```{language}\n(.+?)```", path.read_text())


def config_keys(kind):
    while isinstance(kind := plain(kind), inspect.ListType):
        kind = kind.item_type
    if not isinstance(kind, inspect.StructType):
        return [""]
    secrets = [f".{key}_file" for key in marked_keys(kind.cls)]
    return secrets + [f".{field.encode_name}{rest}" for field in kind.fields for rest in config_keys(field.type)]


def described_settings():
    """Yields each key with its default. A star marks a secret, and a word in capitals stands for several tables."""
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("configuration.md", "pubsub.md", "scaling.md"))
    for first, default in re.findall(r"(?m)^\| (`.+?) \|(.*?)\|", pages):
        for table, rest, star in re.findall(r"`(\w+)(\..+?)`(\*?)", first):
            for key in (one + rest for one in STANDS_FOR.get(table, [table])):
                yield key, default.strip()
                yield from [(f"{key}_file", "")] if star else []


def test_every_config_key_is_described():
    assert dict(described_settings()).keys() == {key[1:] for key in config_keys(inspect.type_info(FULL_CONFIG))}


def test_writing_out_a_described_default_changes_nothing(world):
    world.config |= {"sync": {}, "quota": {"costs": {}}, "api": {}, "log": {}}
    world.config["directory"] = [{"admin": "admin@acme.com", "domain": "acme.com"}]
    world.config["publish"] = [{"name": "warehouse", "topic": "projects/acme/topics/events"}]
    world.config["archive"] = [{"name": "files", "url": "file:///srv/mail"}]
    world.config["database"] = [{"name": "reports", "url": "postgresql://127.0.0.1/mail"}]
    world.allow_links(), world.add()
    del world.config["push"]["listen"], world.config["connect"]["listen"]
    followup = {"url": f"{world.google.url}/again", "body": {}}
    world.add_receiver(body={}, remember="{{ response.id }}", followup=followup)
    unwritten = load(world.write_config())
    defaults = [(key, cell[1:-1]) for key, cell in described_settings() if cell.startswith("`")]
    for key, literal in defaults:
        *tables, name = key.split(".")
        table = world.config
        for step in tables if tables != ["shard"] else ():  # [shard] cannot go with [push]
            table = table[step][0] if isinstance(table[step], list) else table[step]
        if table is not world.config:
            table |= tomllib.loads(f"{name} = {literal}")
    assert len(defaults) > 25
    assert load(world.write_config()) == unwritten


def flags_by_command(group, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from flags_by_command(command, f"{name} ")
        else:
            options = (option for option in command.params if isinstance(option, click.Option))
            yield (
                prefix + name,
                {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
                - {"--config", "--shard"},
            )


def test_every_command_is_described_with_its_flags():
    usages = {
        re.match(r"gmaild((?: [a-z-]+)+)", usage)[1].split(" --")[0].strip(): usage for usage in names("commands.md")
    }
    assert {name: set(re.findall(r"--[a-z-]+", usage)) for name, usage in usages.items()} == dict(
        flags_by_command(main)
    )


def test_every_problem_code_is_described():
    assert names("operations.md", "(?!gmaild_)") == set(problems.PUBLIC)


def test_every_route_is_described_with_the_token_it_needs():
    words = {"nothing": "", "any key": "key", "main token": "main"}
    described = {route: needs for first, needs in rows("api.md") for route in first if " /" in route}
    assert described == {f"{route.method} {route.path}": words[route.needs] for route in app.all_routes()}


def test_every_event_type_is_described_and_the_example_is_a_whole_event():
    assert names("events.md") == set(EVENT_TYPES)
    [example] = blocks(ROOT / "docs/events.md", "json")
    components = openapi.document(app.all_routes())["components"]
    jsonschema.validate(json.loads(example), {"$ref": "#/components/schemas/MessageAdded", "components": components})


async def test_every_metric_is_described(world):
    await world.start()
    families = text_string_to_metric_families((await world.get("/metrics")).decode())
    served = {family.name + "_total" * (family.type == "counter") for family in families}
    assert names("operations.md", "gmaild_") == {name for name in served if name.startswith("gmaild_")}


@pytest.mark.parametrize("example", sorted(names("search.md")))
def test_a_search_example_parses(example):
    assert query.parse(example) != query.EVERYTHING


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_recipe_names_its_mailboxes():
    for text in (text for page in PAGES for text in blocks(page, "toml") if "mailbox.failed" not in text):
        for kind in ("webhook", "archive", "database"):
            assert all("mailboxes" in table for table in tomllib.loads(text).get(kind, [])), text
