"""`learn playtest`: how a model stands against random and idle play, where it fails, and what it finds in the game."""
