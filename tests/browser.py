"""A real browser the size of a phone, a person with a page, and ways to read it."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from club import write_export
from conftest import PATIENCE_S, system_program
from playwright.async_api import async_playwright, expect

from gossipknn.core.settings import Settings
from gossipknn.data.personal import load_catalog
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import ExportReader
from gossipknn.personal.membership import host_for
from gossipknn.personal.page.server import listening_socket, serving
from gossipknn.personal.person import Person
from gossipknn.personal.state import opened_state, state_path
from gossipknn.transport.access import Access

WIDTH = 320

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture
async def page():
    program = system_program("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        tabs = await browser.new_context(viewport={"width": WIDTH, "height": 640})
        tabs.set_default_timeout(PATIENCE_S * 1000)
        yield await tabs.new_page()
        await browser.close()


@asynccontextmanager
async def running_person(name, broker, folder, ratings, port=0, agrees=True, catalog=None):
    """With a page at `person.url`. `broker` is a URL or an Access."""
    access = Access((broker,)) if isinstance(broker, str) else broker
    path = state_path(host_for(name, access), folder)
    films = catalog and load_catalog(catalog)
    with opened_state(path) as state:
        collection = Collection(state)
        export = ExportReader(write_export(path.with_suffix(".csv"), ratings), films, collection)
        export.adopt()
        person = Person(name, access, collection, export, catalog)
        if agrees:
            await person.agree(Settings(naming=export.naming))
        running = asyncio.create_task(person.run())
        try:
            async with serving(person, listening_socket(port)) as person.url:
                yield person
        finally:
            person.stop()
            await running


def titles_on(page):
    return page.locator(".film h3")


def row_of(page, title):
    return page.locator("[data-row]").filter(has=page.get_by_role("heading", name=title))


async def press(page, title, button, receipt):
    row = row_of(page, title)
    await row.get_by_role("button", name=button, exact=True).click()
    await expect(row.locator(".receipt span")).to_contain_text(receipt)
