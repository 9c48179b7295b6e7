"""Having a node's kernels ready before it joins, so that no peer or question waits for one."""

from gossipknn.core.host.host import Host
from gossipknn.core.host.warming import load_kernels
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.recommend.recommender import recommend


def warm_up() -> None:
    load_kernels()
    host = Host("a", Settings())
    host.put(Ratings.from_profiles({"peer": {"film": 1}}))
    if alone := host.neighborhood("peer"):
        recommend(alone, {}, 1)
