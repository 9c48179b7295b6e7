"""How hard a peer searches, and when it settles."""

from gossipknn.compute.arrays import Record
from gossipknn.compute.compiling import subroutine
from gossipknn.core.protocols.state import Rules, World

# A search that lasts this long is in a large or noisy network, where finds are far between. The
# peer then asks so many times as many neighbors, and is so many times as slow to give up.
LONG_SEARCH_ROUNDS, LONG_SEARCH_EFFORT = 20, 3


@subroutine
def is_searching(me: Record, rules: Rules) -> bool:
    return bool(me.quiet < rules.settle_after)


@subroutine
def is_curious(me: Record, rules: Rules) -> bool:
    """Whether near misses are still worth an ask."""
    return bool(me.fruitless < rules.near_miss_asks * effort_of(me))


@subroutine
def effort_of(me: Record) -> int:
    return LONG_SEARCH_EFFORT if me.searched == LONG_SEARCH_ROUNDS else 1


@subroutine
def count_round(me: Record, world: World) -> None:
    if not is_searching(me, world.rules):
        me.searched = 0
    elif me.joined:
        me.searched = min(me.searched + 1, LONG_SEARCH_ROUNDS)
        me.quiet += world.round % effort_of(me) == 0
