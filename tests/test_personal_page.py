"""The node's page, in a real browser, with names and titles that are anything but plain."""

import re
from types import SimpleNamespace

import aiohttp
import pytest
from browser import WIDTH, page, press, row_of, running_person, titles_on
from club import COMMON, write_catalog
from conftest import eventually
from playwright.async_api import expect

from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Film
from gossipknn.personal.likeness import likenesses
from gossipknn.personal.page.server import listening_socket
from gossipknn.personal.state import Preferences

__all__ = ["page"]

MARKUP = "<img src=x onerror=\"document.title='run'\"> & 'Co' (2001)"
SCRIPTS = "千と千尋の神隠し سلام Ёлки (2010)"
LONG = "W" * 200 + " (1999)"
ANN, BOB = "<b>Ann</b>", '"Bób" </summary><script>alert(1)</script> 鲍勃'
BOBS = COMMON | {MARKUP: 5, SCRIPTS: 5, LONG: 5, "Cats (2019)": 1}
PAGES = ("", "tonight", "films", "films?q=a", "export", "neighbors", "sharing")


def holds(person, count):
    """Whether they have another's profile of so many films, with its titles."""
    kept = person.collection.state.archive.rows.values()
    return any(len(one.profile) == len(one.films) == count for one in kept)


@pytest.fixture
async def club(mosquitto, tmp_path):
    async with (
        running_person(BOB, mosquitto.url, tmp_path, BOBS) as bob,
        running_person(ANN, mosquitto.url, tmp_path, COMMON) as ann,
    ):
        await eventually(lambda: holds(ann, len(BOBS)))
        yield SimpleNamespace(ann=ann, bob=bob, url=ann.url)


async def tab_to(page, selector):
    for _ in range(30):
        await page.keyboard.press("Tab")
        if await page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"the keyboard cannot reach {selector}")


async def test_a_member_uses_the_page_by_keyboard_on_a_phone(club, page, mosquitto):
    requests, complaints, titles, said = [], [], titles_on(page), page.get_by_role("status")
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    await page.goto(club.url)
    await expect(titles).to_have_text([MARKUP, LONG, SCRIPTS])
    await expect(page.locator(".why").first).to_contain_text(f"{BOB} gave it 5 stars")
    star = await page.locator(".star").first.bounding_box()
    assert min(star["width"], star["height"]) >= 39

    await tab_to(page, ".star")
    for key in "ArrowRight", "ArrowRight", "Enter":
        await page.keyboard.press(key)
    await expect(said).to_have_text("3 stars.")
    for key in *["ArrowRight"] * 3, "Enter":
        await page.keyboard.press(key)
    await expect(said).to_have_text("3.5 stars.")
    await eventually(lambda: holds(club.bob, 4))

    new = '"><script>alert(1)</script> Ω (2023)'
    await page.goto(club.url + "films")
    await tab_to(page, "[name=q]")
    await page.keyboard.type(new + "\n")
    await expect(titles).to_have_text([new])
    await press(page, new, "Private", "Private.")
    await press(page, new, "1 star", "1 star.")
    assert (len(club.ann.collection.profile), len(club.ann.collection.shared_profile)) == (5, 4)

    await page.goto(club.url + "neighbors")
    await expect(page.locator(".neighbor bdi")).to_have_text(BOB)
    await tab_to(page, ".neighbor")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()

    mosquitto.kill()
    await expect(page.locator("#status")).to_have_text("Offline")
    await expect(page.locator("#notices")).to_contain_text("server is not answering")
    for address in page.url.removeprefix(club.url), *PAGES:
        await page.goto(club.url + address)
        await expect(page.locator(".brand bdi")).to_have_text(ANN)
        assert await page.locator("body img, body script").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == WIDTH, address
    await page.goto(club.url + "?from=2005")
    await expect(titles).to_have_text([SCRIPTS])
    await page.get_by_role("link", name="Clear").click()
    await expect(titles).to_have_text([LONG, SCRIPTS])
    assert all(url.startswith(club.url) for url in requests)
    assert complaints == []


async def test_each_click_saves_what_it_shows_and_can_be_undone(page, mosquitto, tmp_path):
    start = ANN, mosquitto.url, tmp_path, COMMON
    async with running_person(*start, agrees=False) as ann:
        await page.goto(ann.url + "films")
        remove = row_of(page, "Alien").get_by_role("button", name="Remove")
        box = await remove.bounding_box()
        await remove.dblclick()
        await expect(page.get_by_role("status")).to_have_text("Rating removed.")
        await expect(page.locator("[aria-current=true]")).to_have_text("Rated 2")
        await page.mouse.click(box["x"] + 9, box["y"] + 9)
        await press(page, "Up", "2 stars", "2 stars.")
        assert ann.collection.profile == {"heat:1995": 4, "up:2009": 2}
        await press(page, "Alien", "Undo", "As it was.")
        assert ann.collection.profile["alien:1979"] == 5

    await press(page, "Heat", "1 star", "Not saved: gossipknn is not running")
    await page.route("**/status", lambda route: route.abort())  # Now it is an old tab.
    async with running_person(*start, port=int(ann.url[:-1].split(":")[2]), agrees=False) as ann:
        heat = ann.collection.films["heat:1995"]
        ann.collection.change("heat:1995", heat, stars=2, is_private=True)
        await press(page, "Heat", "4 stars", "4 stars.")
        assert ann.collection.profile == {"heat:1995": 4, "alien:1979": 5, "up:2009": 2}
        assert "heat:1995" not in ann.collection.shared_profile


async def test_lists_are_private_and_keep_up_without_losing_what_is_typed(club, page, tmp_path):
    await page.goto(club.url)
    await press(page, MARKUP, "Seen it", "Marked as seen.")
    await press(page, SCRIPTS, "Watchlist", "On your watchlist.")
    await press(page, LONG, "Not interested", "Not interested.")
    await page.get_by_label("From").fill("19")
    cats = COMMON | {"Jaws (1975)": 5, "Cats (2019)": 1, "Up (2009)": 1}
    async with running_person("cat", club.ann.access.urls[0], tmp_path, cats):
        await expect(titles_on(page)).to_have_text([MARKUP, LONG, SCRIPTS, "Jaws (1975)"])
        await expect(page.locator("#status")).to_have_text("Online · 2 of 2 here")
    await page.keyboard.type("x\n")
    await expect(page.get_by_role("alert")).to_contain_text("“19x” is not a year")
    await expect(page.get_by_label("From")).to_have_value("19x")
    await page.get_by_role("link", name="Clear").click()
    await expect(titles_on(page)).to_have_text(["Jaws (1975)"])
    assert holds(club.bob, len(COMMON))

    await page.goto(club.url + "tonight")
    await page.get_by_label(BOB).check()
    await expect(titles_on(page)).to_have_text(["Jaws (1975)"])
    await expect(page.locator(".verdicts bdi")).to_have_text(["You", BOB])
    await page.get_by_label(BOB).uncheck()
    await page.get_by_label("cat", exact=True).check()
    await expect(page.locator(".verdicts bdi")).to_have_text(["You", "cat"])
    await expect(titles_on(page)).to_have_text([SCRIPTS])


async def test_news_that_comes_while_a_list_is_worked_out_is_not_missed(club, page, monkeypatch):
    async def overtaken():
        monkeypatch.undo()
        view = await club.ann.member.own_view()
        club.bob.collection.change("jaws:1975", Film("Jaws (1975)", 1975), stars=5)
        await club.bob.share()
        await eventually(lambda: holds(club.ann, len(BOBS) + 1))
        return view

    monkeypatch.setattr(club.ann.member, "own_view", overtaken)
    await page.goto(club.url)
    await expect(row_of(page, "Jaws")).to_be_visible()


async def test_another_site_can_neither_read_the_page_nor_rate(page, tmp_path, mosquitto):
    async def elsewhere(_):
        form = f'<form method=post action="{ann.url}film"><input name=item value="heat:1995">'
        html = (
            f'{form}<input name=stars value=1><button>Win</button></form><iframe src="{ann.url}">'
        )
        return aiohttp.web.Response(text=html, content_type="text/html")

    app, listener = aiohttp.web.Application(), listening_socket(0)
    app.router.add_get("/", elsewhere)
    runner = aiohttp.web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await aiohttp.web.SockSite(runner, listener).start()
    async with running_person(ANN, mosquitto.url, tmp_path, COMMON, agrees=False) as ann:
        await page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        read = "url => fetch(url).then(response => response.text(), () => 'refused')"
        assert await page.evaluate(read, ann.url) == "refused"
        assert "Welcome" not in await page.frames[1].content()
        await page.get_by_role("button").click()
        await expect(page.locator("body")).to_contain_text("Other sites may not")
        assert not ann.collection.state.notes.rows
    await runner.cleanup()


async def test_bad_requests_change_nothing(mosquitto, tmp_path):
    async with (
        running_person(ANN, mosquitto.url, tmp_path, COMMON, agrees=False) as ann,
        aiohttp.ClientSession(ann.url) as web,
    ):

        async def post(address="/film", headers=None, **fields):
            async with web.post(address, data=form | fields, headers=headers) as response:
                return response.status

        html = await (await web.get("/")).text()
        form = dict(re.findall(r'"(token|shown)" value="(.*?)"', html))
        form |= {"item": "heat:1995", "title": "Heat (1995)"}
        assert (await web.get("/", headers={"Host": "rebound.example"})).status == 403
        assert await post(headers={"Origin": "http://other.example"}, stars=1) == 403
        for address in "/film", "/join", "/leave", "/export", "/held", "/choice", "/preferences":
            assert [await post(address, token=token) for token in ("", "guess", "é")] == [403] * 3
        assert [await post(stars=stars) for stars in ("6", "nan", "many")] == [400] * 3
        for title in "", "No year", "\0 (1999)", "x" * 600 + " (1999)", "Jaws (1975)":
            assert await post(title=title, stars=1) == 400
        assert await post(shelf="attic") == await post("/choice", key="x") == 400
        assert await post("/export", export="no file") == 400
        assert await post(stars=1, title="x" * 300_000) == 413
        for address in "/films?page=last", "/films?page=99&shelf=x", "/export?rows=x":
            assert (await web.get(address)).status == 200
        assert not ann.collection.state.notes.rows

        assert await post(item="jaws:1975", title="Jaws (1975)", stars=5) == 200
        assert await post("/join") == 400  # That yes was to three films.
        assert ann.collection.state.membership is None


async def test_a_member_is_told_of_a_slip_and_decides_on_held_films(page, mosquitto, tmp_path):
    ratings = COMMON | {"Jaws (1975)": 45, "Fargo (1996)": 4, "Big (1988)": 3}
    async with running_person(ANN, mosquitto.url, tmp_path, ratings, agrees=False) as ann:
        ann.collection.keep_private(["Heat"])
        await page.goto(ann.url)
        await expect(page.locator("#notices")).to_contain_text("1 rating in your export is off")
        ann.collection.change("jaws:1975", ann.collection.films["jaws:1975"], stars=4.5)
        await expect(page.locator("#notices")).to_be_empty()
        ann.collection.change("jaws:1975", ann.collection.films["jaws:1975"], stars=None)
        rows = b"title,year,rating\nHeat!!,1996,4\nCasino,1995,3\nUp,2009,3\n"
        file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": rows}
        await page.locator("[type=file]").set_input_files(file)
        await page.get_by_role("link", name="Decide").click()
        await expect(titles_on(page)).to_have_count(2)
        assert set(ann.collection.shared_profile) == {"up:2009"}
        await press(page, "Heat!!", "Keep private", "Private.")
        await page.get_by_role("button", name="Share the rest").click()
        await expect(titles_on(page)).to_have_count(0)
        assert set(ann.collection.shared_profile) == {"up:2009", "casino:1995"}


async def html_of(person, address="", **form):
    async with aiohttp.ClientSession(person.url) as web:
        form = form and form | {"token": person.collection.state.token}
        async with web.request("POST" if form else "GET", address, data=form or None) as response:
            return await response.text()


async def items_on(person, address=""):
    return re.findall(r'data-row="(.*?)"', await html_of(person, address))


async def test_a_member_with_no_film_in_common_gets_films_offline(mosquitto, tmp_path):
    start = ANN, mosquitto.url, tmp_path, {"Fargo (1996)": 4}
    async with running_person(BOB, mosquitto.url, tmp_path, COMMON), running_person(*start) as ann:
        await eventually(lambda: holds(ann, len(COMMON)))
    mosquitto.kill()
    async with running_person(*start) as ann:
        assert "alien:1979" in await items_on(ann)
        assert "and none of yours" in await html_of(ann, "neighbors")


async def test_a_catalog_is_searched_and_its_public_ratings_have_a_switch(mosquitto, tmp_path):
    films = write_catalog(tmp_path / "films", [f"Saga {n}, The (2000)" for n in range(1, 46)])
    liked = ((user, 1 + (user + step) % 45) for user in range(60) for step in range(12 + user % 9))
    rows = "".join(f"{user},{item},{4 + item % 2}\n" for user, item in liked)
    (films / "ratings.csv").write_text("userId,movieId,rating\n" + rows)
    (films / "README").write_text("For clubs.")
    own = {"The Saga 44 (2000)": 5, "The Saga 45 (2000)": 5}
    async with running_person(ANN, mosquitto.url, tmp_path, own, catalog=films) as ann:
        assert "45 films found, 2 of them yours" in await html_of(ann, "films?q=saga")
        pages = [await items_on(ann, f"films?q=saga&page={number}") for number in (1, 2, 3)]
        assert (pages[0][:2], len({*pages[0], *pages[1], *pages[2]})) == (["44", "45"], 45)
        assert "<bdi>The Saga 44<" in await html_of(ann, "films")

        usual = await eventually(lambda: items_on(ann))
        assert "Their terms, and how to turn them off" in await html_of(ann)
        assert "Their terms are in README" in await html_of(ann, "sharing")
        assert 'aria-checked="true"' in await html_of(ann, "preferences", variety="yes")
        assert await items_on(ann) != usual
        await html_of(ann, "preferences", background="")
        assert await items_on(ann) == []
    async with running_person(ANN, mosquitto.url, tmp_path, own, catalog=films) as ann:
        assert ann.preferences == Preferences(variety=True, background=False)


def test_likeness_goes_by_stars_and_not_by_films_in_common():
    own = {str(film): stars for film, stars in enumerate([5, 4.5, 4, 4, 3, 2, 1, 0.5] * 3)}
    others = {
        "Very alike": {item: 2 * own[item] for item in list(own)[:10]},  # Out of 10.
        "Different": {item: max(stars - 2, 0.5) for item, stars in own.items()} | {"0": 5},
        "Opposite": {item: 5.5 - stars for item, stars in own.items()},
        "Too soon to tell": {"0": 5, "another": 1},
    }
    found = {one.address: one for one in likenesses(Ratings.from_profiles({"": own} | others))}
    assert [found[name].verdict for name in others] == list(others)
    assert len(found["Opposite"].disagreements) == 18
