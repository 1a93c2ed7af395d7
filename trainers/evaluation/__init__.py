"""Scoring policies in a game, with no learning: for `learn eval`, and at intervals of a run."""
