import pytest

from tests.support.browser import open_page
from tests.support.firefox import open_firefox
from tests.support.world import TOKEN


@pytest.fixture
async def page(request, tmp_path_factory):
    if getattr(request, "param", None) == "firefox":
        async with open_firefox(tmp_path_factory.mktemp("firefox")) as opened:
            yield opened
        return
    async with open_page() as opened:
        errors, urls = [], []
        opened.on("pageerror", errors.append)
        opened.on("request", lambda request: urls.append(request.url.partition("#")[0]))
        yield opened
        assert (errors, [url for url in urls if TOKEN in url]) == ([], [])
