"""What a host accepts. Each limit is well above real use, and docs/wire.md states them."""

MAX_K = 1_000
MAX_NAME_LENGTH = 512  # Characters in the id of a user or an item.
MAX_PROFILE_RATINGS = 100_000  # The busiest MovieLens user has about 33,000.
MAX_RATING = 1e15  # In magnitude; sums of squares then stay far from overflow.

MAX_SAMPLE_PROFILES, MAX_SAMPLE_RATINGS = 30_000, 10_000_000

MAX_ENVELOPE_BYTES = 1_000_000  # Under the 1 MiB that brokers commonly allow.
MAX_UNPACKED_BYTES = 8_000_000
MAX_ENVELOPE_MESSAGES = 20_000
MAX_MENTIONED = 65_535  # Peers that one envelope's leads and swaps name.
MAX_ITEM_NUMBER = 999_999_999  # An item id that is a greater number travels as text.

# From any one sender. A host sends another about 50 packets a second at the most.
MAX_PACKETS_PER_S = 500
BYTES_PER_PACKET = 200_000  # Unpacked. Each so many count as one more packet.
BURST_S = 5.0  # A sender may be ahead of its rate by this much.
