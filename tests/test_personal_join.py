"""`gossipknn join`, from the invitation to leaving, in a real browser and over wss://."""

import asyncio
import os
import re
import signal
import zipfile
from types import SimpleNamespace

import pytest
from browser import page, press, running_person, titles_on
from club import COMMON, write_catalog, write_export
from conftest import call_command, eventually
from playwright.async_api import expect
from secure_brokers import access_of, new_network, revoke, websockets

from gossipknn.broker.server import free_port

__all__ = ["page"]

LIKED = ["Jaws (1975)", "Matrix, The (1999)", "Godfather: Part II, The (1974)", "Fargo (1996)"]
CATALOG = [*COMMON, *LIKED, "Emma (1996)", "Emma (1996)", "Big (1988)"]


@pytest.fixture
def club(tmp_path, monkeypatch):
    """Its catalog's server is down: nothing listens at the mirror."""
    monkeypatch.setenv("GOSSIPKNN_MIRROR", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("GOSSIPKNN_DOWNLOADS", str(tmp_path / "downloads"))
    port, films = free_port(), write_catalog(tmp_path / "ml-latest-small", CATALOG)
    folder = new_network(tmp_path / "club", ["ann", "bob"], [port], scheme="wss")
    assert call_command("invite", folder.path, "--catalog", films).returncode == 0
    with websockets(folder, port) as broker:
        yield SimpleNamespace(folder=folder, broker=broker, catalog=films)


def letterboxd_zip(folder):
    ratings = COMMON | {"The Godfather Part II (1974)": 5, "Emma (1996)": 2}
    with zipfile.ZipFile(folder / "letterboxd.zip", "w") as archive:
        archive.write(write_export(folder / "rated.csv", ratings), "ratings.csv")
        archive.writestr("watched.csv", "Date,Name,Year,Letterboxd URI\n2024-01-02,Fargo,1996,f\n")
    return folder / "letterboxd.zip"


@pytest.mark.skipif(os.name == "nt", reason="a process is put to sleep by a signal")
async def test_from_an_invitation_to_films_through_sleep_to_leaving(
    club, page, tmp_path, start_command
):
    async def join():
        options = "--data", tmp_path / "ann", "--port", port, "--no-browser"
        node = start_command("join", club.folder.invitation("ann"), *options)
        while "Your page" not in (line := await asyncio.to_thread(node.stdout.readline)):
            assert line, node.stderr.read()
        return node, re.search(r"http\S+", line)[0]

    def anns():
        return [set(one.profile) for one in bob.collection.state.archive.rows.values()]

    port, status, bobs = free_port(), page.locator("#status"), COMMON | dict.fromkeys(LIKED, 5)
    access = access_of(club.folder, "bob")
    async with running_person("bob", access, tmp_path, bobs, catalog=club.catalog) as bob:
        node, url = await join()
        await page.goto(url)
        await page.get_by_role("link", name="Rate a few films").click()
        await press(page, "The Matrix", "5 stars", "5 stars.")
        await press(page, "The Matrix", "Undo", "As it was.")
        await page.goto(url)
        junk = {"name": "cat.jpg", "mimeType": "image/jpeg", "buffer": b"\xff\xd8\0\1"}
        await page.locator("[type=file]").set_input_files(junk)
        await expect(page.get_by_role("alert")).to_contain_text("cat.jpg")
        await page.locator("[type=file]").set_input_files(letterboxd_zip(tmp_path))
        await page.get_by_role("link", name="1 more film needs a second look").click()
        await page.get_by_role("button", name="Emma").last.click()
        await expect(page.get_by_role("status")).to_have_text("Settled.")
        await page.goto(url + "films")
        await press(page, "Alien", "Private", "Private.")
        await page.get_by_role("link", name="Check and join").click()
        await expect(page.locator("dl")).to_contain_text("your stars for 4 films")
        await expect(page.locator("dl")).to_contain_text("127.0.0.1: bob, its organizer, and")
        assert anns() == []
        await page.get_by_role("button", name="Agree and join").click()
        await expect(titles_on(page)).to_have_text(["Jaws (1975)", "The Matrix (1999)"])
        await eventually(lambda: anns() == [{"1", "3", "6", "9"}])

        node.send_signal(signal.SIGSTOP)
        club.broker.kill()  # As a broker drops a sleeper's line.
        club.broker.start()
        bob.collection.change("10", bob.export.catalog["10"], stars=5)
        await bob.share()
        node.send_signal(signal.SIGCONT)
        await expect(titles_on(page).filter(has_text="Big (1988)")).to_be_visible()
        await expect(status).to_have_text("Online · 1 of 1 here")

        await page.goto(url + "sharing")
        await expect(page.locator("#background")).to_contain_text("could not be fetched")
        await page.get_by_text("Leave…").click()
        await page.get_by_role("button", name="Yes, leave").click()
        await expect(page.locator("h1")).to_have_text("You have left the club")
        await eventually(lambda: anns() == [])
        await page.get_by_role("button", name="Agree and join").click()
        await eventually(anns)

        node.terminate()
        assert await asyncio.to_thread(node.wait) == 0
        await expect(status).to_have_text("Not running")
        await join()  # The same words again, and no question.
        await expect(status).to_contain_text("Online")
        twice, same_url = await join()
        assert (await asyncio.to_thread(twice.wait), same_url) == (0, url)
        await asyncio.to_thread(revoke, club.folder, "ann")
        await expect(page.locator("#notices")).to_contain_text("You are no longer a member")
        await expect(titles_on(page)).to_have_count(0)
