"""Running a network: seeing how it does, serving a web back end, and changing its ratings."""
