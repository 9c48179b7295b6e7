"""What decoys in a shared profile hide from a snooper, and what they cost in recommendations."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from examples.showing import Array, Result, command_line, panels, show
from gossipknn import Event, InputError, load, simulate
from gossipknn.core.ratings import Ratings
from gossipknn.evaluation.exam import Exam
from gossipknn.evaluation.gossip import peers_of
from gossipknn.evaluation.splits import split_at_random

AMOUNTS = (0, 0.2, 0.4, 0.6, 0.8, 1)
K, ROUNDS = 30, 20
USERS_ASKED = 500
USERS_KNOWN, USERS_GUESSED = 100, 500  # The snooper learns on some, and is marked on others.
MOST_CELLS = 50_000_000  # The snooper works on a dense table of users and items.
PENALTY = 200


def rated(ratings: Ratings) -> Array:
    """(users, items) 1 where there is a rating."""
    table = np.zeros((len(ratings.users), len(ratings.items)), np.float32)
    table[np.repeat(np.arange(len(table)), ratings.lengths), ratings.columns] = 1
    return table


def share_guessed(true: Array, shown: Array) -> float:
    """The snooper has every shown profile, and names as many films as a user has truly rated."""
    # How well each film fits a profile: the ridge regression of that profile on all the others.
    inverse = np.linalg.inv(shown @ shown.T + PENALTY * np.eye(len(shown), dtype=np.float32))
    fits = shown - inverse @ shown / np.diag(inverse)[:, None]
    fame = np.log1p(shown.sum(axis=0))

    def clues(row: int) -> Array:
        fit, size = fits[row], np.full_like(fame, np.log1p(shown[row].sum()))
        return np.stack([shown[row], fit, fame, size, shown[row] * fit, shown[row] * fame], axis=1)

    rows = np.random.default_rng(0).permutation(len(true))
    known, guessed = np.split(rows, [min(USERS_KNOWN, len(rows) // 2)])
    snooper = LogisticRegression(solver="newton-cholesky")
    snooper.fit(np.concatenate([clues(row) for row in known]), true[known].ravel())
    right = wanted = 0
    for row in guessed[:USERS_GUESSED]:
        best = np.argsort(-snooper.decision_function(clues(row)))[: int(true[row].sum())]
        right, wanted = right + int(true[row, best].sum()), wanted + len(best)
    return right / wanted


def run(source: str = "ml-100k", amounts: tuple[float, ...] = AMOUNTS) -> Result:
    ratings = load(source, titles=False).ratings
    if len(ratings.users) * max(len(ratings.items), len(ratings.users)) > MOST_CELLS:
        raise InputError(f"{source} is too large for this example: try ml-100k or ml-1m")
    exam = Exam(split_at_random(ratings, 0.2, seed=0), USERS_ASKED, seed=0)
    true, table = rated(exam.train), []
    for amount in amounts:
        gossip = simulate(exam.train, k=K, rounds=ROUNDS, scenario=Event("noise", amount=amount))
        gossip.fill_samples()
        table.append(
            {
                "Decoys": f"{amount:.0%}",
                "True films guessed": share_guessed(true, rated(gossip.population.shown)),
                "nDCG@10": exam.ndcg_of(peers_of(gossip, exam.train)),
                "Recall of true neighbors": gossip.recall(),
            }
        )

    measures = "nDCG@10", "Recall of true neighbors"
    figure, axes = panels([measures])
    figure.set_size_inches(9, 3.6)
    for measure in measures:
        places = np.array([(row["True films guessed"], row[measure]) for row in table])
        axes[measure].plot(*places.T, "o-", label="with this share of decoys")
        for amount, place in zip(amounts, places, strict=True):
            beside = (-40, -4) if amount == 1 else (4, -12)
            axes[measure].annotate(f"{amount:.0%}", place, beside, textcoords="offset points")
        axes[measure].set(xlabel="share of the true films that a snooper guesses", ylabel=measure)
        axes[measure].set(xlim=(0, 1.1), ylim=(0, 1.1 * places[:, 1].max()))
    axes[measures[0]].set_title("Recommendations")
    axes[measures[1]].set_title("Neighbors")
    axes[measures[0]].legend(frameon=False, loc="lower right")
    return Result(figure, table)


if __name__ == "__main__":
    parser = command_line("privacy", __doc__)
    parser.add_argument("source", nargs="?", default="ml-100k", help="ratings")
    arguments = parser.parse_args()
    try:
        show(run(arguments.source), arguments.out)
    except InputError as error:
        parser.error(str(error))
