"""A person's page, used as a browser would."""

import html
import re
from http.client import HTTPConnection
from urllib.parse import urlencode

from gossipknn.data.matching import new_film
from simulator.benchmarks.running import PATIENCE_S


class Page:
    def __init__(self, host: str) -> None:
        self._connection = HTTPConnection(host, timeout=PATIENCE_S)
        self._token = re.findall(r'"token" value="(.*?)"', self.get("/films"))[0]

    def get(self, address: str) -> str:
        self._connection.request("GET", address)
        return self._connection.getresponse().read().decode()

    def has_neighbors(self, count: int) -> bool:
        online = re.search(r"Online · (\d+) of", self.get("/status"))
        return online is not None and int(online[1]) >= count

    def films(self, address: str = "/") -> list[tuple[str, str]]:
        """The item and title of each row."""
        fields = r'name="item" value="(.*?)">\s*<input type="hidden" name="title" value="(.*?)"'
        rows = re.findall(fields, self.get(address))
        return [(html.unescape(item), html.unescape(title)) for item, title in rows]

    def rate(self, title: str, stars: float, item: str = "") -> None:
        """With no item, the film is one outside the catalog."""
        item = item or new_film(title)[0]
        form = urlencode({"token": self._token, "item": item, "title": title, "stars": stars})
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        self._connection.request("POST", "/film", form, kind)
        with self._connection.getresponse() as response:
            response.read()
            if response.status != 200:
                raise RuntimeError(f"rating {title} gave the status {response.status}")
