"""One person's node: their ratings, kept safe on their own machine, and their page."""
