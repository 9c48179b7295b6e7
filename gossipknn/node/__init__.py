"""A live host: the core, driven by the clock and a broker."""
