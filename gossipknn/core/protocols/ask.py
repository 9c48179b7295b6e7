"""`ask`: show your profile to the most promising peers, and let them say whom to try next.

Each holds about a hundred profiles, and scores them all for the asker. So one profile sent buys a
hundred comparisons, and only the few that clear the asker's bar are followed up.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gossipknn.core.protocols.protocol import Message, PeerId, Protocol, Room

if TYPE_CHECKING:
    from gossipknn.core.protocols.peer import Peer
    from gossipknn.core.settings import Settings

# The purpose of an ask is a sum of these.
FOR_LEADS = 1  # "Whom do you hold that clears my bar?"
FOR_NEAR_MISSES = 2  # "I am short of leads, so send those a little below it too."
FOR_PROFILE = 4  # "Send your profile, however unlike mine."
AT_RANDOM = 8  # "I drew you at random", so the reply says something about everyone.

NEAR_MISS = 0.75  # Of the bar. It only spares bytes: replies are ranked, and the best go first.
LEAD_TRIES = 3  # Asks to a lead before it is taken for dead, or for a lie.
FORGOTTEN_PER_ROUND = 4  # Of the oldest asks, so that nobody is shunned forever.
SETTLED_LOOK_ODDS = 8  # One round in so many, a settled peer looks for anyone that it has missed.
# A search that lasts this long is in a large or noisy network, where finds are far between.
LONG_SEARCH_ROUNDS, LONG_SEARCH_EFFORT = 20, 3
EVIDENCE_WEIGHT = 0.25  # How far one stranger moves `Memory.unrelated`.


@dataclass
class Memory:
    searched: int = 0  # Rounds since it was last settled.
    fruitless: int = 0  # Near misses asked since one last led to a good lead.
    helped: int = 0  # Askers given leads in this round.
    unrelated: float = 0.0  # The share of recent strangers who had nothing in common with it.


def turn(peer: Peer) -> None:
    memory = peer.memory
    memory.helped = 0
    memory.searched = 0 if peer.is_settled else memory.searched + 1
    peer.set_effort(LONG_SEARCH_EFFORT if memory.searched > LONG_SEARCH_ROUNDS else 1)

    purpose = purpose_of_asks(peer)
    follow_leads(peer, purpose)
    if not peer.is_settled or peer.random(SETTLED_LOOK_ODDS) == 0:
        look_around(peer, purpose)
    peer.forget_asks(FORGOTTEN_PER_ROUND)


def follow_leads(peer: Peer, purpose: int) -> None:
    """Ask the best new leads, and again those that have not become neighbors as promised."""
    new_asks_left = max(peer.settings.lead_asks, peer.settings.k // 4)
    for lead in peer.leads:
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
    """Ask a few neighbors, one stranger and, where strangers are no use, some co-raters."""
    for _ in range(peer.checks):
        neighbor = peer.longest_silent()
        if neighbor is not None:
            ask_for_leads(peer, neighbor, purpose)

    stranger = peer.take_stranger()
    if stranger is not None and not peer.holds(stranger):
        # With no one like it, a peer can at least learn what others like.
        is_lonely = peer.quiet_rounds > 0 and len(peer.neighbors) == 0
        ask_for_leads(peer, stranger, purpose | AT_RANDOM | FOR_PROFILE * is_lonely)

    if peer.memory.unrelated > 0.5:
        visits = peer.settings.co_rater_asks
        for _ in range(min(visits, 1) if peer.is_settled else visits):
            peer.seek_co_raters(FOR_LEADS)


def answer(peer: Peer, ask: Message) -> None:
    if ask.similarity > ask.bar or ask.purpose & FOR_PROFILE:
        peer.enclose_profile()
    if peer.memory.helped < peer.settings.busy_after:
        peer.memory.helped += 1
        most = max(peer.settings.leads_per_reply, peer.settings.k // 2)
        peer.enclose_closest(most, ask.bar * (NEAR_MISS if ask.purpose & FOR_NEAR_MISSES else 1))


def learn(peer: Peer, reply: Message) -> None:
    memory, bar, took_near_misses = peer.memory, peer.bar, reply.purpose & FOR_NEAR_MISSES
    if reply.purpose & AT_RANDOM:
        memory.unrelated += EVIDENCE_WEIGHT * (reply.is_unrelated - memory.unrelated)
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
    """A newcomer asks all of its first strangers at once. Later, one new face is enough."""
    is_at_random, offered = introduction.purpose == 0, len(introduction.leads)
    purpose = purpose_of_asks(peer) | AT_RANDOM * is_at_random
    asks_left = offered if is_at_random and len(peer.held) < 2 * offered else 1
    for lead in introduction.leads:
        if asks_left > 0 and not peer.knows(lead.peer) and peer.times_asked(lead.peer) == 0:
            ask_for_leads(peer, lead.peer, purpose)
            asks_left -= 1


def ask_for_leads(peer: Peer, other: PeerId, purpose: int) -> None:
    peer.ask(other, purpose)
    peer.enclose_profile()
    peer.enclose_bar()


def purpose_of_asks(peer: Peer) -> int:
    """Near misses are wanted while the good leads will not last this round and the next."""
    leads, needed = peer.leads, 2 * max(peer.settings.lead_asks, peer.settings.k // 4)
    is_short = len(leads) < needed or leads[needed - 1].similarity <= peer.bar
    return FOR_LEADS | FOR_NEAR_MISSES * (is_short and is_curious(peer))


def is_curious(peer: Peer) -> bool:
    return bool(peer.memory.fruitless < peer.settings.near_miss_asks * peer.effort)


def room(settings: Settings) -> Room:
    asks_per_round = max(settings.lead_asks, settings.k // 4)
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
