"""Headless Chromium, kept to loopback."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support import PATIENCE, require

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@asynccontextmanager
async def open_page(**options):
    found = map(shutil.which, (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"))
    program = require(next(filter(None, found), None), "Chromium (set CHROMIUM if it is not on the PATH)")
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=[*_QUIET, _LOOPBACK_ONLY])
        page = await browser.new_page(**options)
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        await browser.close()
