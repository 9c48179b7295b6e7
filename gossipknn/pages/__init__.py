"""What every HTML report shares: a page that needs no other file, and plots to put on it."""
