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
    # The one host numbers the items in its own way.
    column_of = {item: column for column, item in enumerate(train.items)}
    host_items = run.neighborhood(train.users[0]).profiles.items
    columns = np.array([column_of.get(item, -1) for item in host_items], np.int32)

    def answer(row: int, asked: Asked) -> Answer:
        held = run.neighborhood(train.users[row])
        profiles = replace(held.profiles, items=train.items, columns=columns[held.profiles.columns])
        advice = Advice(replace(held, profiles=profiles))
        best = advice.table.columns[advice.ranking()[:LIST_LENGTH]]
        return Answer(best, None if asked is None else advice.stars(advice.table.films_at(asked)))

    return answer
