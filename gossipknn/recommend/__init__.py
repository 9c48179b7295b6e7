"""Recommendations from what one peer knows. `answers` can be imported without numpy."""
