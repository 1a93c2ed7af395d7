"""`learn sweep`: many runs of one game, in search of the best settings."""
