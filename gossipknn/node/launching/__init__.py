"""A whole network on one machine: real host processes over a real broker."""
