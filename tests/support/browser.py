"""Headless browsers, kept to loopback."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support import PATIENCE, require
from tests.support.world import TOKEN

PHONE = {"width": 390, "height": 760}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@asynccontextmanager
async def open_browser():
    found = map(shutil.which, (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"))
    program = require(next(filter(None, found), None), "Chromium (set CHROMIUM if it is not on the PATH)")
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=[*_QUIET, _LOOPBACK_ONLY])
        yield browser
        await browser.close()


@asynccontextmanager
async def open_page(browser, **options):
    """In a context of its own, which shares no storage with another."""
    async with await browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield await context.new_page()


async def visit(page, world, view=None, token=TOKEN):
    await page.goto(f"{world.api_url}/#token={token}")
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    if view:
        await page.get_by_role("link", name=view, exact=True).click()
