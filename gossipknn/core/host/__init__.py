"""Many peers behind one connection: their names, profiles and mail."""
