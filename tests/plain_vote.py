"""The textbook recommender, to compare ours with."""

from collections import defaultdict

from gossipknn.core.neighborhood import Neighborhood


def weighted_vote(neighborhood: Neighborhood) -> dict[str, float]:
    """Each unrated film's sum, over the neighbors, of similarity times rating. Best first."""
    own = neighborhood.profiles.profile(0)
    scores: defaultdict[str, float] = defaultdict(float)
    for row in range(1, 1 + neighborhood.neighbor_count):
        for item, rating in neighborhood.profiles.profile(row).items():
            if item not in own:
                scores[item] += float(neighborhood.similarities[row]) * rating
    return dict(sorted(scores.items(), key=lambda scored: (-scored[1], scored[0])))
