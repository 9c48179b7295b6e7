"""Our recommender as a method to examine: gossip, and then ask each user's own peer."""

from collections.abc import Iterator, Mapping

import numpy as np

from gossipknn.core.ratings import Ratings
from gossipknn.evaluation.exam import LIST_LENGTH, Answer, Asked, Method
from gossipknn.recommend.advice import Advice
from gossipknn.recommend.panel import Panel
from gossipknn.simulation.measuring import is_over
from gossipknn.simulation.run import Run


def gossiping(run: Run) -> Iterator[int]:
    """Takes a run to its end, giving the number of each round, and then on to full samples."""
    while not is_over(run.rounds, run.scenario):
        yield run.step().round
    if not run.scenario.rounds:
        run.fill_samples()


def peers_of(run: Run, train: Ratings, variety: bool = False) -> Method:
    """The peers of a run on these ratings, as they are whenever they are asked."""
    column_of = {item: column for column, item in enumerate(train.items)}

    def answer(row: int, asked: Asked) -> Answer | None:
        if not run.population.alive[row]:
            return None
        held = run.neighborhood(train.users[row])
        advice = Advice(Panel(held), variety=variety)
        return answer_from(advice, asked, train, column_of)

    return answer


def answer_from(
    advice: Advice, asked: Asked, train: Ratings, column_of: Mapping[str, int]
) -> Answer:
    panel = advice.panel
    best = np.array([column_of[panel.items[film]] for film in advice.ranking()[:LIST_LENGTH]], int)
    if asked is None or advice.levels is None:
        return Answer(best, None)
    films = np.array([panel.film_of(train.items[column]) for column in asked])
    return Answer(best, np.array(advice.stars(films), np.float32))
