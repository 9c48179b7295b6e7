"""`ask`: show your profile to the most promising peers, and let them say whom to try next.

Each holds about a hundred profiles, and scores them for the asker. So one profile sent buys
dozens of comparisons, and only the few that clear the asker's bar are followed up.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gossipknn.core.protocols.protocol import Message, PeerId, Protocol, Room

if TYPE_CHECKING:
    from gossipknn.core.protocols.peer import Peer
    from gossipknn.core.protocols.state import Numbers
    from gossipknn.core.settings import Settings

# The purpose of an ask is a sum of these.
FOR_LEADS = 1  # "Whom do you hold that clears my bar?"
FOR_NEAR_MISSES = 2  # "I am short of leads, so send those a little below it too."
FOR_PROFILE = 4  # "I have found nobody, so send your profile, however unlike mine."
AT_RANDOM = 8  # "I drew you at random", so the reply says something about everyone.
AS_CO_RATER = 16  # "We met over an item", so the reply shows whether such meetings pay.
TO_BE_FOUND = 32  # Of a visit: "Remember me. I will ask nobody."

NEAR_MISS = 0.75  # Of the bar. It only spares bytes: replies are ranked, and the best go first.
LEAD_TRIES = 3  # Asks to a lead before it is taken for dead, or for a lie.
FORGOTTEN_PER_ROUND = 4  # Of the oldest asks, so that nobody is shunned forever.
LOOK_ODDS = 8  # A peer that is settled, or has plenty of leads, looks around one round in so many.
BRISK_AFTER_ROUNDS = 9  # A peer that is still searching then follows twice as many leads a round.
# A peer that still finds neighbors after so many rounds is in a large or noisy network, where finds
# are far between. Its effort rises by 1 with each.
LONG_SEARCH_ROUNDS, VERY_LONG_SEARCH_ROUNDS = 13, 20
LULL_ROUNDS = 2  # With no find. A search that has been easy then begins to wind down.

EVIDENCE_WEIGHT = 0.25  # How far one stranger moves `Memory.unrelated`.
FIRST_TRIAL_ROUND = 4  # Of meeting points. Before it, anyone would clear the bar.
FEW_RATINGS = 32  # With fewer, one item in common can make a neighbor.
UNSCORED = 2.0**126  # A co-rater's place among the leads. It may be anyone, so it goes first.
CO_RATER_CREDIT = 6  # Co-raters that one who became a neighbor pays for.
# A peer announces all its items within so many rounds, but no more than so many in one.
ROUNDS_TO_ANNOUNCE, MOST_ANNOUNCED = 4, 2_000


@dataclass
class Memory:
    searched: int = 0  # Rounds since it was last settled.
    fruitless: int = 0  # Near misses asked since one last led to a good lead.
    helped: int = 0  # Askers given leads in this round.
    unrelated: float = 0.0  # The share of recent strangers who had nothing in common with it.
    credit: int = 0  # Co-raters that it will try before it gives them up.
    is_sparse: bool = False  # It has needed meeting points, or met one who has found nobody.
    announced: int = 0  # Items.


def turn(peer: Peer) -> None:
    memory = peer.memory
    memory.helped = 0
    memory.searched = 0 if peer.is_settled else memory.searched + 1
    last_find = memory.searched - peer.quiet_rounds
    peer.set_effort(1 + (last_find > LONG_SEARCH_ROUNDS) + (last_find > VERY_LONG_SEARCH_ROUNDS))

    purpose = purpose_of_asks(peer)
    has_plenty = peer.bar > 0 and has_good_leads(peer, usual_lead_asks(peer.settings))
    follow_leads(peer, purpose)
    if not (peer.is_settled or has_plenty) or peer.random(LOOK_ODDS) == 0:
        look_around(peer, purpose)
        visit_meeting_points(peer, purpose)
    if memory.is_sparse and peer.settings.co_rater_asks > 0:
        announce(peer)
    peer.forget_asks(FORGOTTEN_PER_ROUND)


def follow_leads(peer: Peer, purpose: int) -> None:
    """Ask the best new leads, and again those that have not become neighbors as promised."""
    new_asks_left = lead_asks(peer)
    for lead in peer.leads:
        if lead.similarity == UNSCORED:
            ask_for_leads(peer, lead.peer, purpose | AS_CO_RATER)
            peer.drop_lead(lead.peer)
            continue
        tries, is_near_miss = peer.times_asked(lead.peer), lead.similarity <= peer.bar
        if is_near_miss:
            is_spent = tries > 0 or peer.is_settled or not is_curious(peer)
        else:
            is_spent = tries >= LEAD_TRIES or peer.holds(lead.peer)

        if is_spent:
            peer.drop_lead(lead.peer)
        elif tries > 0 or new_asks_left > 0:
            ask_for_leads(peer, lead.peer, purpose)
            new_asks_left -= tries == 0
            if is_near_miss:
                peer.memory.fruitless += 1
                peer.drop_lead(lead.peer)


def look_around(peer: Peer, purpose: int) -> None:
    """Ask a few neighbors, and one stranger."""
    is_winding_down = thoroughness(peer) == 1 and peer.quiet_rounds >= LULL_ROUNDS
    for _ in range(peer.checks // 2 if is_winding_down else peer.checks):
        neighbor = peer.longest_silent()
        if neighbor is not None:
            ask_for_leads(peer, neighbor, purpose)

    stranger = peer.take_stranger()
    if stranger is not None and not peer.holds(stranger):
        # With no one like it, a peer can at least learn what others like.
        is_lonely = peer.quiet_rounds > 0 and len(peer.neighbors) == 0
        ask_for_leads(peer, stranger, purpose | AT_RANDOM | FOR_PROFILE * is_lonely)


def visit_meeting_points(peer: Peer, purpose: int) -> None:
    """Often if strangers are no use or co-raters have paid. Or else once, as a trial."""
    memory, visits = peer.memory, 0
    if memory.unrelated > 0.5 or memory.credit > 0:
        memory.is_sparse = True
        visits = 1 if peer.is_settled else peer.settings.co_rater_asks
    elif memory.searched >= FIRST_TRIAL_ROUND:
        is_short_of_leads = purpose & FOR_NEAR_MISSES or peer.quiet_rounds > 0
        has_hope = peer.quiet_rounds < LULL_ROUNDS or peer.rating_count < FEW_RATINGS
        visits = 1 if is_short_of_leads and has_hope else 0
    for _ in range(min(visits, peer.settings.co_rater_asks)):
        peer.seek_co_raters(AS_CO_RATER)


def announce(peer: Peer) -> None:
    """The only other rater of a rare item can find this peer nowhere but at its meeting point."""
    share = min(peer.rating_count // ROUNDS_TO_ANNOUNCE + 1, MOST_ANNOUNCED)
    for _ in range(min(peer.rating_count - peer.memory.announced, share)):
        peer.seek_co_raters(TO_BE_FOUND)
        peer.memory.announced += 1


def answer(peer: Peer, ask: Message) -> None:
    settings = peer.settings
    peer.memory.is_sparse |= ask.purpose & FOR_PROFILE != 0
    if ask.similarity > ask.bar or ask.purpose & FOR_PROFILE:
        peer.enclose_profile()
    if peer.memory.helped < settings.busy_after:
        peer.memory.helped += 1
        most = max(settings.leads_per_reply, settings.k // 8)
        above = ask.bar * (NEAR_MISS if ask.purpose & FOR_NEAR_MISSES else 1)
        among = settings.places + settings.visitors * thoroughness(peer) // 2
        peer.enclose_closest(most, above, among)


def learn(peer: Peer, reply: Message) -> None:
    memory, bar, took_near_misses = peer.memory, peer.bar, reply.purpose & FOR_NEAR_MISSES
    if reply.purpose & AT_RANDOM:
        memory.unrelated += EVIDENCE_WEIGHT * (reply.is_unrelated - memory.unrelated)
    if reply.purpose & AS_CO_RATER:
        memory.credit = CO_RATER_CREDIT if reply.similarity > bar else max(memory.credit - 1, 0)
    for lead in reply.leads:
        if peer.knows(lead.peer):
            continue
        # One that was asked while it was below the bar deserves another ask now that it is not.
        is_good = lead.similarity > bar
        if is_good or (took_near_misses and peer.times_asked(lead.peer) == 0):
            peer.note_lead(lead.peer, lead.similarity)
        if is_good and took_near_misses:
            memory.fruitless = 0


def meet(peer: Peer, introduction: Message) -> None:
    """With room to fill, a peer asks all who are offered. Later, one new face is enough."""
    if introduction.purpose == TO_BE_FOUND:
        return
    is_at_random, offered = introduction.purpose == 0, len(introduction.leads)
    purpose = purpose_of_asks(peer) | (AT_RANDOM if is_at_random else AS_CO_RATER)
    has_room = len(peer.held) < 2 * offered if is_at_random else peer.bar == 0
    asks_left = offered if has_room else 1
    for lead in introduction.leads:
        if asks_left > 0 and not peer.knows(lead.peer) and peer.times_asked(lead.peer) == 0:
            asks_left -= 1
            if has_room or is_at_random:
                ask_for_leads(peer, lead.peer, purpose)
            else:  # With the next turn's asks, as a peer answers many for little more than one.
                peer.note_lead(lead.peer, UNSCORED)


def ask_for_leads(peer: Peer, other: PeerId, purpose: int) -> None:
    peer.ask(other, purpose)
    peer.enclose_profile()
    peer.enclose_bar()


def purpose_of_asks(peer: Peer) -> int:
    """Near misses are wanted while the good leads will not last this round and the next."""
    is_short = not has_good_leads(peer, 2 * lead_asks(peer))
    return FOR_LEADS | FOR_NEAR_MISSES * (is_short and is_curious(peer))


def has_good_leads(peer: Peer, count: int) -> bool:
    return len(peer.leads) >= count and peer.leads[count - 1].similarity > peer.bar


def usual_lead_asks(settings: Numbers | Settings) -> int:
    return max(settings.lead_asks, settings.k // 4)


def lead_asks(peer: Peer) -> int:
    usual = usual_lead_asks(peer.settings)
    return 2 * usual if peer.memory.searched > BRISK_AFTER_ROUNDS else usual


def is_curious(peer: Peer) -> bool:
    return bool(peer.memory.fruitless < peer.settings.near_miss_asks * thoroughness(peer) ** 2)


def thoroughness(peer: Peer) -> int:
    """From 1 to 3. Where meeting points are needed, finds are far between from the start."""
    return max(peer.effort, 2 if peer.memory.is_sparse else 1)


def room(settings: Settings) -> Room:
    asks_per_round = usual_lead_asks(settings)
    return Room(leads=6 * asks_per_round, asked=24 * asks_per_round)


ask = Protocol(
    turn,
    answer=answer,
    learn=learn,
    meet=meet,
    memory=Memory,
    room=room,
    description="A peer shows its profile to its most promising contacts. They score the profiles"
    " that they hold against it, and name the few that are worth contacting next.",
)
