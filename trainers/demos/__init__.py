"""`--demo`: which recordings each behavior learns from, and how."""
