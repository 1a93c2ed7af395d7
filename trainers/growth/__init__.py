"""Going on from an earlier version of a behavior: its networks grow to the game as it is now, and its experience
is kept as far as it still holds."""
