"""The embedded broker, and the folder that says who belongs to a network."""
