"""Files, signals, streams, cores, memory, GPUs and imports. Nothing here knows of learning."""
