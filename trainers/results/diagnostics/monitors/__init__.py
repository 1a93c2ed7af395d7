"""Measures a behavior from its trajectories, into the journal."""
