"""A person's page, used as a browser would."""

import html
import re
from http.client import HTTPConnection
from urllib.parse import urlencode

from simulator.benchmarks.running import PATIENCE_S


class Page:
    def __init__(self, host: str) -> None:
        self._connection = HTTPConnection(host, timeout=PATIENCE_S)
        self._token = re.findall(r'"token" value="(.*?)"', self.get("/films"))[0]

    def get(self, address: str) -> str:
        self._connection.request("GET", address)
        return self._connection.getresponse().read().decode()

    def has_neighbors(self, count: int) -> bool:
        return f" {count} neighbors" in self.get("/status")

    def explained_titles(self) -> list[str]:
        rows = self.get("/").split('<li class="film"')[1:]
        titles = (re.findall("<bdi>(.*?)</bdi>", row)[0] for row in rows if "because of" in row)
        return list(map(html.unescape, titles))

    def rate(self, title: str, stars: float) -> None:
        form = urlencode({"token": self._token, "title": title, "stars": stars})
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        self._connection.request("POST", "/rate", form, kind)
        with self._connection.getresponse() as response:
            response.read()
            if response.status != 303:
                raise RuntimeError(f"rating {title} gave the status {response.status}")
