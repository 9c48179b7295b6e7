"""Reaching a broker, and asking hosts questions through it. Nothing here loads numpy."""
