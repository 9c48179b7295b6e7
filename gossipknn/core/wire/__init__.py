"""What peers say to each other, and the envelopes that carry it between hosts."""
