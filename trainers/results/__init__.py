"""What a run leaves: its folder, checkpoints, models and statistics."""
