"""A measure of your own: Dice's coefficient, twice the shared items over the items of both.

gossipknn build ml-100k --metric examples/dice.py:dice --out graph.csv
"""

from gossipknn import Measure

dice = Measure(
    # Every rating counts as 1, so the overlap is the number of shared items, and a size is a count.
    lambda shared, size, other_size: 2 * shared / (size + other_size),
    weight=lambda rating, mean: 1,
    # Optional: the formula solved for the overlap, with which the exact search skips most pairs.
    least_overlap=lambda bar, size, other_size: bar * (size + other_size) / 2,
)
