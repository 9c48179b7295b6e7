"""The kernels that do most of a host's work, beside plain Python."""

import numpy as np
import pytest

from gossipknn import simulate
from gossipknn.compute.arrays import NONE
from gossipknn.compute.intrinsics import ITEM_BITS, LANES
from gossipknn.core.measures.scoring import Batches, Scorer
from gossipknn.core.protocols.leads import add_closest
from gossipknn.core.protocols.state import SEARCH
from gossipknn.core.ratings import Ratings
from gossipknn.core.wire.messages import LEAD, REPLY, Mail, Tray, bare_mail, new_outbox
from gossipknn.data.generate import generate

COARSE = [0.5, 3, 5], [31.5], [-31.5, 31.5, 0]
FINE = [32], [32, 1], [0.25, 4], [1e6, -0.1]


@pytest.mark.parametrize("scales", [COARSE, COARSE + FINE], ids=["coarse", "mixed"])
def test_profiles_of_any_length_and_scale_score_as_the_measure_says(scales):
    random = np.random.default_rng(0)
    ratings = Ratings.from_profiles(
        {
            f"{length} {scale}": {
                str(item): random.choice(scale) for item in random.permutation(70)[:length]
            }
            for length in (*range(1, 18), 70)
            for scale in scales
        }
    )
    scorer, users = Scorer("cosine", ratings.items), len(ratings.users)
    shelf = scorer.shelf_of(ratings)
    assert shelf.profiles["is_coarse"].all() == (scales == COARSE)
    # The coarse come first, so that some batches have only those as subjects.
    order = np.argsort(~shelf.profiles["is_coarse"], kind="stable").astype(np.int32)
    subjects = np.append(order, np.full(-users % LANES, NONE, np.int32)).reshape(-1, LANES)
    others = np.tile(np.arange(users, dtype=np.int32), len(subjects))
    scores = scorer.score(shelf, Batches(subjects, np.arange(len(subjects) + 1) * users, others))

    found = np.hstack(np.split(scores.similarities, len(subjects)))[:, :users]
    profiles = [ratings.profile(row) for row in range(users)]
    expected = [[scorer.measure(profiles[row], other) for row in order] for other in profiles]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_item_whose_number_cannot_be_packed_is_scored_in_full():
    ratings = Ratings.from_profiles({"low": {"a": 4}, "high": {"b": 4}})
    ratings.columns[:] = 2**ITEM_BITS - 1, 2**ITEM_BITS
    shelf = Scorer("cosine", ratings.items).shelf_of(ratings)
    assert shelf.profiles["is_coarse"].tolist() == [True, False]


@pytest.mark.parametrize(("metric", "bar"), [("cosine", 0.2), ("centered", -1)])
def test_an_asker_gets_the_closest_held_peers_above_its_bar_but_not_itself(metric, bar):
    [host] = simulate(generate(120).ratings, k=5, metric=metric, rounds=5).hosts
    me, held = host.swarm.tables.me[:120], host.swarm.tables.held
    scorer, shelf, random = host.store.scorer, host.store.shelf, np.random.default_rng(0)
    rows, askers = np.sort(random.integers(6, size=90)), me[random.integers(120, size=90)]
    searches, outbox = np.zeros(90, SEARCH), new_outbox(90, 90 * 80)
    searches["row"], searches["subject"], searches["bar"] = rows, askers["profile"], bar
    searches["message"], searches["most"] = range(90), random.choice([1, 4, 80], 90)
    searches["among"] = held.shape[1]
    outbox.messages[:] = bare_mail(REPLY, me["id"][rows], askers["id"]).messages
    outbox.messages["leads_at"], outbox.used.messages = 80 * np.arange(90), 90

    add_closest(me, held, host.round, searches, outbox, scorer, shelf)

    for search, asker, message in zip(searches, askers, outbox.messages, strict=True):
        entries = held[search.row, : me[search.row].held_count]
        entries = entries[entries["peer"] != asker.id]
        [scores] = scorer.against(shelf, np.array([asker.profile]), entries["profile"][None])
        leads = outbox.leads[message.leads_at :][: message.lead_count]
        best = np.sort(scores[scores > bar])[::-1][: search.most]
        np.testing.assert_allclose(leads["similarity"], best, rtol=1e-4)
        by_peer = dict(zip(entries["peer"], scores, strict=True))
        assert [by_peer.pop(lead.peer) for lead in leads] == list(leads["similarity"])


def test_a_tray_keeps_each_message_with_its_leads_as_it_grows():
    tray, sent = Tray(), []
    for sizes in [1, 0, 3, 40, 2, 900], [5, 5_000]:
        for size in sizes:
            messages = bare_mail(REPLY, 0, len(sent) + np.arange(size)).messages
            messages["lead_count"], messages["leads_at"] = 1, np.arange(size)[::-1]
            leads = np.zeros(size, LEAD)
            leads["peer"] = messages["recipient"][::-1]
            tray.add(Mail(messages, leads))
            sent += messages["recipient"].tolist()
        messages, leads = tray.empty()
        assert (
            messages["recipient"].tolist() == leads["peer"][messages["leads_at"]].tolist() == sent
        )
        assert not tray
        sent = []
