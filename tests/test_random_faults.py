"""Any mix of faults from one seed: check every round, heal, and require convergence.

A failure names its seed. $GOSSIPKNN_FAULT_SEEDS=500 tries more of them.
"""

import os
import random

import pytest
from invariants import Watch

from gossipknn.core.settings import METRICS, Settings
from gossipknn.data.generate import generate
from gossipknn.simulation.run import Run
from gossipknn.simulation.scenario import Event, Fault, Scenario

FAULTY_ROUNDS, HEALING_ROUNDS = 30, 60
# Under these, peers rightly hold profiles that no live peer has.
UNWATCHED = (Fault.NOISE, Fault.OFFLINE)
ONE_OFF = (Fault.CRASH, Fault.LEAVE, Fault.JOIN, Fault.RESTART)


def random_event(dice):
    fault, at = dice.choice(list(Fault)), dice.randint(1, FAULTY_ROUNDS)
    rounds = 1 if fault in ONE_OFF else dice.randint(1, FAULTY_ROUNDS + 1 - at)
    most = 0.2 if fault in (Fault.CHURN, Fault.CHANGE) else 0.9
    return Event(fault, round(dice.uniform(0, most), 2), at, rounds)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GOSSIPKNN_FAULT_SEEDS", 5))))
def test_the_graph_heals_after_any_mix_of_faults(seed):
    dice = random.Random(seed)
    events = tuple(random_event(dice) for _ in range(dice.randint(2, 8)))
    scenario = Scenario(absent=dice.choice([0, 0.5]), events=events)
    settings = Settings(k=dice.randint(3, 12), metric=dice.choice(list(METRICS)), visitors=16)
    ratings = generate(dice.randint(40, 150), ratings_per_user=15, seed=seed).ratings
    run = Run(ratings, settings, seed=seed, hosts=dice.randint(1, 4), scenario=scenario)
    step = run.step if any(event.fault in UNWATCHED for event in events) else Watch(run).step

    *_, healed = (step() for _ in range(FAULTY_ROUNDS + HEALING_ROUNDS))

    story = f"seed {seed}: {'; '.join(map(str, events))}"
    assert not healed.alive or healed.recall >= 0.95, story
    assert healed.dead_neighbors == 0, story
