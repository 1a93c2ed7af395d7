"""Learns. The `learn` command and the library that it runs on."""

__version__ = "0.1.0"
