"""The node's page, in a real browser, with names and titles that are anything but plain."""

import re
from types import SimpleNamespace

import aiohttp
import pytest
from club import COMMON, running_member
from conftest import PATIENCE_S, eventually, system_program
from playwright.async_api import async_playwright, expect

from gossipknn.personal.page.server import listening_socket, serving
from gossipknn.personal.page.views import Views

MARKUP = "<img src=x onerror=\"document.title='run'\"> & 'Co' (2001)"
SCRIPTS = "千と千尋の神隠し سلام Ёлки (2010)"
LONG = "W" * 200 + " (1999)"
ANN, BOB = "<b>Ann</b>", '"Bób" </summary><script>alert(1)</script> 鲍勃'
PAGES = ("", "films", "neighbors", "sharing")

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture
async def club(mosquitto, tmp_path):
    bobs = COMMON | {MARKUP: 5, SCRIPTS: 4.5, LONG: 4}
    async with (
        running_member(BOB, mosquitto.url, tmp_path, bobs) as bob,
        running_member(ANN, mosquitto.url, tmp_path, COMMON) as ann,
        serving(Views(ann).routes(), listening_socket(0)) as url,
    ):
        await eventually(lambda: any(len(one.films) == 6 for one in ann.archive.entries.values()))
        yield SimpleNamespace(ann=ann, bob=bob, url=url)


@pytest.fixture
async def page():
    program = system_program("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        page = await browser.new_page(viewport={"width": 320, "height": 640})
        page.set_default_timeout(PATIENCE_S * 1000)
        yield page
        await browser.close()


async def tab_to(page, selector):
    for _ in range(30):
        await page.keyboard.press("Tab")
        if await page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"the keyboard cannot reach {selector}")


async def test_a_member_uses_the_page_by_keyboard_on_a_phone(club, page, mosquitto):
    requests, complaints, titles = [], [], page.locator(".film h2")
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    await page.goto(club.url)
    await expect(titles).to_have_text([MARKUP, SCRIPTS, LONG])
    await expect(page.locator(".why").first).to_contain_text("liked by 1 of 1 neighbors")

    await tab_to(page, "[name=stars]")
    for key in *["ArrowRight"] * 6, "Enter":
        await page.keyboard.press(key)
    await expect(page.get_by_role("status")).to_have_text(f"{MARKUP}: 3.5 stars.")
    await expect(titles).to_have_text([SCRIPTS, LONG])
    await eventually(lambda: [len(one.profile) for one in club.bob.archive.entries.values()] == [4])

    new = '"><script>alert(1)</script> Ω (2023)'
    await page.goto(club.url + "films")
    await tab_to(page, "[name=q]")
    await page.keyboard.type(new + "\n")
    await expect(titles).to_have_text([new])
    await page.get_by_role("radio", name="2 stars").check()
    await page.get_by_label("Private").check()
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("status")).to_have_text(f"{new}: 2 stars, private.")
    assert len(club.ann.collection.shared_profile) == 4

    await page.goto(club.url + "neighbors")
    await expect(page.locator("summary b")).to_have_text(BOB)
    await tab_to(page, "summary")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()

    mosquitto.kill()
    await expect(page.locator("#status")).to_have_text("Offline · 1 remembered")
    for address in PAGES:
        await page.goto(club.url + address)
        await expect(page.locator(".brand bdi")).to_have_text(ANN)
        assert await page.locator("body img, body script").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == 320
    await page.goto(club.url + "?from=2005")
    await expect(titles).to_have_text([SCRIPTS])
    assert all(url.startswith(club.url) for url in requests)
    assert complaints == []


async def test_another_site_can_neither_read_the_page_nor_rate(club, page):
    async def elsewhere(_):
        form = f'<form method=post action="{club.url}rate"><input name=item value="heat:1995">'
        html = (
            f'{form}<input name=stars value=1><button>Win</button></form><iframe src="{club.url}">'
        )
        return aiohttp.web.Response(text=html, content_type="text/html")

    app, listener = aiohttp.web.Application(), listening_socket(0)
    app.router.add_get("/", elsewhere)
    runner = aiohttp.web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await aiohttp.web.SockSite(runner, listener).start()
    await page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/")
    read = "url => fetch(url).then(response => response.text(), () => 'refused')"
    assert await page.evaluate(read, club.url) == "refused"
    assert "Worth watching" not in await page.frames[1].content()
    await page.get_by_role("button").click()
    await expect(page.locator("body")).to_contain_text("Other sites may not")
    assert not club.ann.collection.state.notes.rows
    await runner.cleanup()


async def test_bad_requests_change_nothing(club):
    async with aiohttp.ClientSession(club.url) as web:

        async def rate(headers=None, **fields):
            async with web.post("/rate", data=form | fields, headers=headers) as response:
                return response.status

        html = await (await web.get("/")).text()
        form = {"token": re.search(r'"token" value="(.*?)"', html)[1], "item": "heat:1995"}
        assert (await web.get("/", headers={"Host": "rebound.example"})).status == 403
        assert await rate({"Origin": "http://other.example"}, stars=1) == 403
        assert [await rate(stars=1, token=token) for token in ("", "guess", "é")] == [403] * 3
        assert [await rate(stars=stars) for stars in ("6", "nan", "many")] == [400] * 3
        for title in "", "No year", "\0 (1999)", "x" * 600 + " (1999)":
            assert await rate(item="", title=title, stars=1) == 400
        assert await rate(stars=1, row="first") == 400
        assert await rate(stars=1, title="x" * 100_000) == 413
        for address in "/?from=soon", "/?from=2000&to=1990", "/films?page=last":
            assert (await web.get(address)).status == 400
        assert not club.ann.collection.state.notes.rows

        assert await rate(private="on") == 200
        assert await rate(stars=1) == 200  # From a tab that is older than the mark.
        assert club.ann.collection.profile["heat:1995"] == 1
        assert "heat:1995" not in club.ann.collection.shared_profile
