"""When an observer ends a run. The peers themselves never stop."""

from collections.abc import Sequence

from gossipknn.core.host.host import SETTLED_SHARE
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.scenario import Scenario

# Peers seem settled until they notice a fault, so a run goes on for at least this long after one.
ROUNDS_TO_NOTICE = 25
MOST_ROUNDS_TO_SETTLE = 200


def is_over(rounds: Sequence[Round], scenario: Scenario) -> bool:
    if scenario.rounds is not None:
        return len(rounds) >= scenario.rounds
    calm_rounds = len(rounds) - scenario.last_faulty_round
    if calm_rounds < (ROUNDS_TO_NOTICE if scenario.events else 1):
        return False
    return rounds[-1].settled >= SETTLED_SHARE or calm_rounds >= MOST_ROUNDS_TO_SETTLE
