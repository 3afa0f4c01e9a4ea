"""Starting Chromium takes longer than most of these tests, so they share one, and with it one event loop."""

import pytest_asyncio

from tests.support.browser import open_browser, open_page
from tests.support.firefox import open_firefox
from tests.support.service import Service
from tests.support.world import TOKEN, World


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with open_browser() as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="session")
async def world(tmp_path):
    async with World(tmp_path) as made:
        yield made


@pytest_asyncio.fixture(loop_scope="session")
async def service():
    async with Service() as made:
        yield made


@pytest_asyncio.fixture(loop_scope="session")
async def page(request, browser, tmp_path_factory):
    if getattr(request, "param", None) == "firefox":
        async with open_firefox(tmp_path_factory.mktemp("firefox")) as opened:
            yield opened
        return
    async with open_page(browser) as opened:
        errors, urls = [], []
        opened.on("pageerror", errors.append)
        opened.on("request", lambda request: urls.append(request.url.partition("#")[0]))
        yield opened
        assert errors == []
        assert [url for url in urls if TOKEN in url] == []
