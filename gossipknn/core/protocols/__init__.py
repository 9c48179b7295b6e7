"""What a peer does on its turn, and with each message."""
