"""Our recommender as a method to examine: gossip, and then ask each user's own peer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gossipknn.core.ratings import Ratings
from gossipknn.evaluation.exam import LIST_LENGTH, Answer, Asked, Method
from gossipknn.recommend.advice import Advice
from gossipknn.recommend.crowd import draw_sample
from gossipknn.recommend.panel import Panel
from gossipknn.simulation.measuring import is_over
from gossipknn.simulation.run import Run


def gossiping(run: Run) -> Iterator[int]:
    """Takes a run to its end, and gives the number of each round when it is over."""
    while not is_over(run.rounds, run.scenario):
        yield run.step().round


def peers_of(run: Run, train: Ratings, variety: bool = False) -> Method:
    """The peers of a run on these ratings, as they are whenever they are asked."""
    column_of = {item: column for column, item in enumerate(train.items)}
    sample = draw_sample(train, run.settings, run.seed)

    def answer(row: int, asked: Asked) -> Answer | None:
        if not run.population.alive[row]:
            return None
        held = replace(run.neighborhood(train.users[row]), sample=sample)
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
