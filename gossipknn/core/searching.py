"""A peer's turn: whom it asks in a round."""

from gossipknn.core.addresses import JOIN_KEY
from gossipknn.core.arrays import NONE
from gossipknn.core.dice import draw
from gossipknn.core.holding import bar_of, neighbor_count, position_of
from gossipknn.core.kernel import kernel, subroutine
from gossipknn.core.liveness import check_on_held, drop_the_silent, is_wary
from gossipknn.core.meeting import STRANGERS
from gossipknn.core.messages import AT_RANDOM, WANTS_LEADS, WANTS_LIST, Outbox
from gossipknn.core.sending import ask, ask_stranger, take_stranger, visit
from gossipknn.core.state import Peer, Tables, World, peer_at

# One round in this many, a settled peer looks around, in case it has missed someone.
SETTLED_LOOK_ODDS = 8
# One round in this many, any peer visits the join point. That is what heals a split network.
REJOIN_ODDS, LONELY_REJOIN_ODDS = 64, 4
# Asks to a lead before it is taken for dead, or for a lie.
LEAD_TRIES = 3
# Places in the ring of asked peers that are blanked each round, so that no one is shunned forever.
FORGOTTEN_PER_ROUND = 4


def most_messages_per_turn(tables: Tables, world: World) -> int:
    known = tables.held, tables.leads, tables.strangers
    return sum(int(table.shape[1]) for table in known) + world.rules.co_rater_asks + 1


@kernel
def take_turns(
    tables: Tables, world: World, outbox: Outbox, start: int, stop: int, trust_silence: bool
) -> None:
    rules = world.rules
    for row in range(start, stop):
        peer = peer_at(tables, row)
        me = peer.me
        if me.id == NONE:
            continue
        me.busy = 0
        me.open_visits = min(me.open_visits, rules.co_rater_asks + 1)
        drop_the_silent(peer, world, trust_silence)
        searching = me.quiet < rules.settle_after
        looking = searching or rules.greedy or draw(me, SETTLED_LOOK_ODDS) == 0
        me.quiet += me.joined and searching

        neighbor_flags = WANTS_LIST if rules.greedy else WANTS_LEADS
        check_on_held(peer, world, outbox, neighbor_flags if looking else 0)
        _follow_leads(peer, world, outbox)
        exploring = rules.always_explores or me.held_count < rules.width
        out_of_strangers = looking and exploring and not _ask_strangers(peer, world, outbox)
        if looking and me.unrelated > 0.5:
            _seek_co_raters(peer, world, outbox, searching)
        lost = out_of_strangers or not me.joined
        if lost or (exploring and draw(me, _rejoin_odds(peer, world)) == 0):
            # Greedy starts from k random neighbors. With fewer it ends in a worse graph.
            for _ in range(1 + (rules.width // STRANGERS if rules.greedy and not me.joined else 0)):
                visit(me, world, outbox, JOIN_KEY, AT_RANDOM)
        if not rules.greedy:
            for _ in range(FORGOTTEN_PER_ROUND):
                peer.asked[me.asked_at] = NONE
                me.asked_at = (me.asked_at + 1) % len(peer.asked)


@subroutine
def _follow_leads(peer: Peer, world: World, outbox: Outbox) -> None:
    """Ask the best new leads, and again those that have not become neighbors as promised."""
    me, leads = peer.me, peer.leads
    bar = bar_of(peer, world.rules.width)
    asks = kept = 0
    for at in range(me.lead_count):
        if leads[at].similarity <= bar:
            break
        tries = _times_asked(peer, leads[at].peer)
        if tries >= LEAD_TRIES or position_of(peer, leads[at].peer) != NONE:
            continue
        if tries or asks < world.rules.lead_asks:
            ask(peer, world, outbox, leads[at].peer, WANTS_LEADS)
            asks += tries == 0
        leads[kept] = leads[at]
        kept += 1
    me.lead_count = kept


@subroutine
def _ask_strangers(peer: Peer, world: World, outbox: Outbox) -> bool:
    """Returns whether the view had anyone in it."""
    if world.rules.greedy:
        return _fetch_strangers(peer, world, outbox)
    stranger = take_stranger(peer)
    if stranger != NONE and position_of(peer, stranger) == NONE:
        # Trading itself away is what keeps a live peer in others' views.
        ask_stranger(peer, world, outbox, stranger).swap = peer.me.id
    return stranger != NONE


@subroutine
def _fetch_strangers(peer: Peer, world: World, outbox: Outbox) -> bool:
    """Greedy's k random peers, each fetched once. Its asks for lists trade the view for another."""
    anyone = False
    for stranger in peer.strangers:
        is_new = stranger != NONE and _times_asked(peer, stranger) == 0
        if is_new and position_of(peer, stranger) == NONE:
            ask_stranger(peer, world, outbox, stranger).swap = peer.me.id
        anyone |= stranger != NONE
    return anyone


@subroutine
def _seek_co_raters(peer: Peer, world: World, outbox: Outbox, searching: bool) -> None:
    me = peer.me
    own = world.shelf.profiles[me.profile]
    visits = world.rules.co_rater_asks if searching else min(world.rules.co_rater_asks, 1)
    for _ in range(visits if own.length else 0):
        me.item_at = (me.item_at + 1) % own.length
        visit(me, world, outbox, world.item_keys[world.shelf.items[own.start + me.item_at]], 0)


@subroutine
def _times_asked(peer: Peer, peer_id: int) -> int:
    times = 0
    for at in range(len(peer.asked)):
        times += peer.asked[at] == peer_id
    return times


@subroutine
def _rejoin_odds(peer: Peer, world: World) -> int:
    short_of_neighbors = neighbor_count(peer, world.rules.width) < world.rules.width
    knows_few = peer.me.held_count < world.rules.width
    lonely = knows_few or (short_of_neighbors and is_wary(peer.me, world.round))
    return LONELY_REJOIN_ODDS if lonely else REJOIN_ODDS
