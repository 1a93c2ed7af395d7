"""Talks to games. Imports neither torch nor `trainers`."""
