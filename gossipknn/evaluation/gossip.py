"""Our recommender as a method to examine: gossip, and then ask each user's own peer."""

from dataclasses import replace

import numpy as np

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.evaluation.exam import LIST_LENGTH, Answer, Asked, Method
from gossipknn.recommend.advice import Advice
from gossipknn.simulation.run import simulate


def gossip(train: Ratings, settings: Settings, seed: int) -> Method:
    run = simulate(train, settings, seed=seed, measure=False)
    column_of = {item: column for column, item in enumerate(train.items)}

    def answer(row: int, asked: Asked) -> Answer:
        held = run.neighborhood(train.users[row])
        columns = np.array([column_of[item] for item in held.profiles.items], np.int32)
        profiles = replace(held.profiles, items=train.items, columns=columns[held.profiles.columns])
        advice = Advice(replace(held, profiles=profiles))
        best = advice.table.columns[advice.ranking()[:LIST_LENGTH]]
        return Answer(best, None if asked is None else advice.stars(advice.table.films_at(asked)))

    return answer
