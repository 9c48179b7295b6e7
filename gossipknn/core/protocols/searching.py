"""A peer's turn: whom it asks in a round."""

from gossipknn.compute.arrays import NONE
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.dice import draw
from gossipknn.core.addresses import JOIN_KEY
from gossipknn.core.host.meeting import STRANGERS
from gossipknn.core.protocols.effort import count_round, is_curious, is_searching
from gossipknn.core.protocols.holding import bar_of, neighbor_count, position_of
from gossipknn.core.protocols.leads import UNSCORED
from gossipknn.core.protocols.liveness import check_on_held, drop_the_silent, is_wary
from gossipknn.core.protocols.sending import ask, ask_stranger, take_stranger, times_asked, visit
from gossipknn.core.protocols.state import Peer, Tables, World, peer_at
from gossipknn.core.wire.messages import AT_RANDOM, WANTS_LEADS, WANTS_LIST, Outbox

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
        if me.id == NONE or me.is_paused:
            continue
        me.busy = 0
        me.open_visits = min(me.open_visits, rules.co_rater_asks + 1)
        drop_the_silent(peer, world, trust_silence)
        searching = is_searching(me, rules)
        looking = searching or rules.greedy or draw(me, SETTLED_LOOK_ODDS) == 0
        count_round(me, world)

        neighbor_flags = WANTS_LIST if rules.greedy else WANTS_LEADS
        check_on_held(peer, world, outbox, neighbor_flags if looking else 0)
        _follow_leads(peer, world, outbox, searching)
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
def _follow_leads(peer: Peer, world: World, outbox: Outbox, searching: bool) -> None:
    """Ask the best new leads, and again those that have not become neighbors as promised."""
    me, leads = peer.me, peer.leads
    bar = bar_of(peer, world.rules.width)
    asks = kept = 0
    for at in range(me.lead_count):
        lead = leads[at]
        is_near_miss, is_co_rater = lead.similarity <= bar, lead.similarity == UNSCORED
        if is_near_miss and not (searching and is_curious(me, world.rules)):
            break
        tries, is_promised = times_asked(peer, lead.peer), not (is_near_miss or is_co_rater)
        if tries >= (LEAD_TRIES if is_promised else 1):
            continue
        if not is_near_miss and position_of(peer, lead.peer) != NONE:
            continue
        is_due = tries > 0 or is_co_rater or asks < world.rules.lead_asks
        if is_due:
            ask(peer, world, outbox, lead.peer, WANTS_LEADS)
            asks += tries == 0 and not is_co_rater
            me.fruitless += is_near_miss
        if is_promised or not is_due:
            leads[kept] = lead
            kept += 1
    me.lead_count = kept


@subroutine
def _ask_strangers(peer: Peer, world: World, outbox: Outbox) -> bool:
    """Returns whether it knew of any."""
    if world.rules.greedy:
        return _fetch_strangers(peer, world, outbox)
    stranger = take_stranger(peer)
    if stranger != NONE and position_of(peer, stranger) == NONE:
        # Trading itself away is what keeps a live peer among others' strangers.
        ask_stranger(peer, world, outbox, stranger).swap = peer.me.id
    return stranger != NONE


@subroutine
def _fetch_strangers(peer: Peer, world: World, outbox: Outbox) -> bool:
    """Greedy's k random peers, each fetched once. Its asks for lists trade them for others."""
    anyone = False
    for stranger in peer.strangers:
        is_new = stranger != NONE and times_asked(peer, stranger) == 0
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
def _rejoin_odds(peer: Peer, world: World) -> int:
    short_of_neighbors = neighbor_count(peer, world.rules.width) < world.rules.width
    knows_few = peer.me.held_count < world.rules.width
    lonely = knows_few or (short_of_neighbors and is_wary(peer.me, world.round))
    return LONELY_REJOIN_ODDS if lonely else REJOIN_ODDS
